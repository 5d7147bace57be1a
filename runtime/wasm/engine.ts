import { faultError, TopiError } from '../../support/errors.ts';
import type { KernelFunction } from './imports.ts';
import type { Pool } from './pool.ts';

/** V8 never swaps a running function for its optimised version, so a kernel's first run enters it this often. */
const FIRST_RUN_PIECES = 32;

/** An instantiated module, with the weights in its memory. */
export interface Engine {
  readonly memory: WebAssembly.Memory;
  readonly kernels: readonly KernelFunction[];
  pool?: Pool;
  /** Why it has fewer threads than were asked for, if it has. */
  threadsReason?: string;
}

export interface KernelCall {
  readonly function: number;
  readonly argsAddress: number;
  readonly tasks: number;
}

/** Thread `t` has its scratch at `scratchAddress + t * scratchStride`. */
export interface Scratch {
  readonly scratchAddress: number;
  readonly scratchStride: number;
}

/** Runs all the tasks of a call. `isFirst` is for code that has not run yet, and `isNew` for sizes that have not. */
export function callKernel(engine: Engine, call: KernelCall, scratch: Scratch, isFirst: boolean, isNew: boolean): void {
  const { scratchAddress, scratchStride } = scratch;
  const { pool } = engine;
  const { argsAddress, tasks } = call;
  if (pool && tasks > 1) {
    if (pool.leader.lead(call.function, argsAddress, tasks, scratchAddress | 0, scratchStride, isNew)) return;
    engine.pool = undefined;
    engine.threadsReason = 'a thread failed in an earlier run';
    void pool.stop();
    const message = 'a thread failed during the run; further runs of this model use one thread';
    throw new TopiError('environment', message, { cause: pool.leader.thrown });
  }
  const kernel = engine.kernels[call.function];
  const step = isFirst ? Math.ceil(tasks / FIRST_RUN_PIECES) : tasks;
  for (let begin = 0; begin < tasks; begin += step) {
    kernel(argsAddress, scratchAddress | 0, begin, Math.min(begin + step, tasks));
  }
}

/** The error for a fault. The first two words of memory are its number and the address of its record; see target/wasm/abi.ts. */
export function faultIn({ buffer }: WebAssembly.Memory, faults: readonly string[]): TopiError {
  const [number, address] = new Uint32Array(buffer, 0, 2);
  if (address === 0) return faultError(faults[number - 1]);
  const record = new DataView(buffer, address, 16);
  const index = record.getInt32(4, true) ? record.getBigInt64(8, true) : record.getBigUint64(8, true);
  return faultError(faults[record.getInt32(0, true) - 1], index);
}
