import type { Device } from '../gpu/device.ts';

/** WebGPU's default limits, which every device has. */
export const WEBGPU = {
  name: 'WebGPU',
  // Only the shapes of tiles follow this. No kernel relies on threads running in step.
  warp: 32,
  threads: 256,
  threadsInZ: 256,
  sharedBytes: 16 * 1024,
  staticSharedBytes: 16 * 1024,
  residentSharedBytes: 32 * 1024,
  localBytes: 8 * 1024,
  asyncCopyBytes: Infinity,
  storageBindings: 8,
} as const satisfies Device & Record<string, unknown>;
