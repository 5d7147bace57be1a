import type { TargetName } from '../target/backends.ts';

export type Format = 'script' | 'json' | 'tc' | 'onnx';

const FORMATS: ReadonlyMap<string, Format> = new Map([
  ['ts', 'script'],
  ['js', 'script'],
  ['mjs', 'script'],
  ['json', 'json'],
  ['tc', 'tc'],
  ['onnx', 'onnx'],
]);

export const formatOf = (name: string): Format | undefined => FORMATS.get(name.split('.').at(-1)?.toLowerCase() ?? '');

export const TARGET_TITLES: Readonly<Record<TargetName, string>> = {
  wasm: 'WebAssembly',
  cuda: 'CUDA',
  webgpu: 'WebGPU',
};

/** What the user has written or opened, and how to build it. */
export interface UserProgram {
  /** A file's name, whose extension gives the format. */
  readonly name: string;
  /** An ONNX model has none, and is among the `files`. */
  readonly text?: string;
  /** What was opened with it, such as weights. */
  readonly files?: readonly File[];
  readonly target: TargetName;
  readonly fuse: boolean;
}
