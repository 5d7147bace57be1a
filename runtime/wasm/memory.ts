import { TopiError } from '../../ir/errors.ts';
import { checkRequirements } from '../inputs.ts';
import type { WasmProgram } from '../manifest.ts';
import { checkMemoryLimit, layOut, WEIGHTS_ADDRESS } from './layout.ts';

const PAGE_BYTES = 65536;
const MAX_PAGES = 65536;

function allocating<T>(bytes: number, action: () => T): T {
  checkMemoryLimit(bytes);
  try {
    return action();
  } catch (cause) {
    const message = `the model needs ${Math.ceil(bytes / 2 ** 20)} MiB of memory, which this engine will not give`;
    throw new TopiError('environment', message, { cause });
  }
}

/**
 * A memory with room for the weights, and for all else if no size is left to the run. V8 counts a memory that grows
 * as a second one of the full size, and answers that with a full garbage collection.
 */
export function createMemory(program: WasmProgram, threads: number, shared: boolean): WebAssembly.Memory {
  const bytes =
    program.symbols.length === 0
      ? layOut(program, checkRequirements(program, new Map()), threads).bytes
      : WEIGHTS_ADDRESS + program.weightBytes;
  const initial = Math.ceil(bytes / PAGE_BYTES);
  return allocating(
    bytes,
    () => new WebAssembly.Memory(shared ? { initial, maximum: MAX_PAGES, shared } : { initial }),
  );
}

/** Makes `memory` hold at least `bytes`. Growing invalidates all views of it. */
export function reserve(memory: WebAssembly.Memory, bytes: number): void {
  const missing = bytes - memory.buffer.byteLength;
  if (missing > 0) allocating(bytes, () => memory.grow(Math.ceil(missing / PAGE_BYTES)));
}
