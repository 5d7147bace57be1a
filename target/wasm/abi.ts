import type { Expr } from '../../ir/expr.ts';
import type { Kernel } from '../../ir/program.ts';

// What a module and the runtime agree on.
//
// A module imports its memory as `env.memory` (at least one page; shared, with a maximum of 65,536 pages, in the
// threaded variants) and may import `float64` functions from `math`. It has no data and no globals of its own.
// Each kernel is an export `(args, scratch, begin, end) => void` that runs the tasks `[begin, end)`. Different
// tasks may run at once. `args` points at 32-bit words: the address of each parameter, then each of its `sizes`.
// `scratch` points at memory that only this thread uses. A module with weights also exports their checksum's loop.
//
// The first fault of a call writes its position in the program's `faults`, plus one, to the word at address 0, and the
// kernel carries on. Threads may race for that word, so each also fills in a record at the start of its own scratch,
// and writes the record's address to the next word: that number again, 1 if the index is signed, and its 64 bits.
// Vector loads may read up to 256 bytes before or after a buffer, so no buffer lies that near an end of the memory.
// Buffers and scratch start at multiples of 64 bytes.

export interface WasmFunction {
  readonly exportName: string;
  /** How many tasks a call has. */
  readonly tasks: Expr;
  readonly scratchBytes: Expr;
}

export interface WasmVariant {
  /** Uses relaxed SIMD, for fused multiply-add. */
  readonly relaxed: boolean;
  /** Set if it also uses the relaxed dot product of bytes. */
  readonly relaxedDot?: true;
  /** Imports a shared memory. */
  readonly threads: boolean;
  readonly bytes: Uint8Array;
}

export interface WasmCode {
  /** They differ only as their flags say, and share everything else here. */
  readonly variants: readonly WasmVariant[];
  readonly functions: ReadonlyMap<Kernel, WasmFunction>;
}
