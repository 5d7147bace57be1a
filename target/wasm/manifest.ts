import type { Program } from '../../ir/program.ts';
import type { WasmProgram } from '../../runtime/manifest.ts';
import { describeProgram } from '../program-writer.ts';
import type { WasmCode } from './abi.ts';

export const wasmProgram = (program: Program, { functions }: WasmCode): WasmProgram =>
  describeProgram(program, functions, (kernel, fn, { write }) => ({
    name: fn.exportName,
    sizes: kernel.sizes.map(write),
    tasks: write(fn.tasks),
    scratchBytes: write(fn.scratchBytes),
  }));
