import { quote, TopiError } from '../support/errors.ts';
import { suggestion } from '../support/spelling.ts';
import type { Backend } from './backend.ts';
import { cudaBackend } from './cuda/backend.ts';
import { wasmBackend } from './wasm/backend.ts';
import { webGpuBackend } from './webgpu/backend.ts';

export const BACKENDS = {
  wasm: wasmBackend,
  cuda: cudaBackend,
  webgpu: webGpuBackend,
};

export type TargetName = keyof typeof BACKENDS;
export const TARGETS = Object.keys(BACKENDS) as TargetName[];
export const DEFAULT_TARGET = 'wasm';

export function backendOf(target: TargetName = DEFAULT_TARGET): Backend {
  if (TARGETS.includes(target)) return BACKENDS[target];
  throw new TopiError('usage', `there is no target ${quote(target)}${suggestion(String(target), TARGETS)}`);
}

/** The target that `option` belongs to, if `target` does not heed it. */
export function otherOwnerOf(option: string, target: TargetName): TargetName | undefined {
  const owners = TARGETS.filter((name) => BACKENDS[name].options.includes(option));
  return owners.includes(target) ? undefined : owners[0];
}
