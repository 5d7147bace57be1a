import type { Pass } from '../../schedule/pass.ts';
import { dropOptionalGuards } from '../../schedule/passes/guards.ts';
import type { Target } from '../../schedule/target.ts';
import { capabilityOf, DEFAULT_ARCH } from './arch.ts';
import { checkLaunch } from './passes/check-launch.ts';
import { doubleBuffer } from './passes/double-buffer.ts';
import { packVectors } from './passes/pack-vectors.ts';
import { placeBarriers } from './passes/place-barriers.ts';
import { fallbackRule } from './rules/fallback.ts';

const PASSES: readonly Pass[] = [
  dropOptionalGuards,
  doubleBuffer,
  checkLaunch, // after double-buffer, which doubles shared memory
  placeBarriers, // before pack-vectors, while each access is still one formula
  packVectors,
];

/** The CUDA target, for GPUs of the architecture `arch` and later. */
export function cudaTargetFor(arch: string): Target {
  capabilityOf(arch);
  return {
    rules: [fallbackRule],
    passes: PASSES,
    gpu: true,
    channelsLast: false,
    packsAhead: false,
    limits: { buffers: 256, rowBytes: 32 * 1024, parallelism: { rows: 64, work: 1 << 16 } },
  };
}

export const cudaTarget: Target = cudaTargetFor(DEFAULT_ARCH);
