import { env as commonEnv, type Env } from 'onnxruntime-common';

/** How far one compilation has come. */
export interface Progress {
  /** The model's path or URL, or `model.onnx` if it was given as bytes. */
  readonly model: string;
  /** Each `reading` is followed by a `done`, also when it fails or finds that it must wait for a run. */
  readonly phase: 'reading' | 'compiling' | 'emitting' | 'done';
  /** Counts of kernels. With control flow the total grows as the parts are reached. */
  readonly done: number;
  readonly total: number;
}

/** The settings that ONNX Runtime does not have. A session reads them when it is created. */
export interface TopiSettings {
  /** Whether compiled models are kept; or where, as a folder in Node and the name of a cache in a browser. */
  cache: boolean | string;
  /** The cache drops old models to stay near this size. */
  cacheBytes: number;
  onProgress?: (progress: Progress) => void;
}

export type TopiEnv = Env & { readonly topi: TopiSettings };

export const env: TopiEnv = Object.assign(commonEnv, { topi: { cache: true, cacheBytes: 2 ** 32 } });
