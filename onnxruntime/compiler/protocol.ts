// The messages between a session and the worker that compiles for it.

import type { WasmManifest, WebGpuManifest } from '../../runtime/manifest.ts';
import type { ErrorCode } from '../../support/errors.ts';
import type { Files } from '../cache/cache.ts';
import type { Description } from '../description.ts';
import type { Progress } from '../env.ts';
import type { Question, Specialisation } from '../specialisation.ts';

export interface Order {
  readonly known: Specialisation;
  /** Whether each variant that is wanted has relaxed SIMD. */
  readonly relaxed: readonly boolean[];
  /** Asks for WebGPU. A model that it cannot take is still compiled to wasm. */
  readonly isForGpu: boolean;
}

export interface Job {
  readonly model: Uint8Array;
  /** Without an order the model is only described. The data files are in the order of its description. */
  readonly order?: Order;
  readonly dataFiles: readonly Uint8Array[];
}

export type Build = WasmManifest | WebGpuManifest;
export type Outcome = Build | Question;

export interface Compiled {
  readonly outcome: Outcome;
  readonly files: Files;
}

export type Step = Omit<Progress, 'model'>;

/** A job has any number of steps and warnings, and then a result or a failure. One without a code is the compiler's fault. */
export type Reply =
  | { readonly kind: 'step'; readonly step: Step }
  | { readonly kind: 'warning'; readonly message: string }
  | { readonly kind: 'result'; readonly result: Description | Compiled }
  | { readonly kind: 'failure'; readonly message: string; readonly code?: ErrorCode; readonly stack?: string };
