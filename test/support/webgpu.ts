import { build } from '../../node/api.ts';
import { expectAgreement, remembered } from './agreement.ts';
import { describeIf } from './installed.ts';
import { loadOnDevice, requestAdapter } from './webgpu-device.ts';

const hasAdapter = (await requestAdapter()) !== null;

/** `describe`, for tests that run on WebGPU. */
export const describeWithWebGpu = (title, body) => describeIf(hasAdapter, 'a driver for WebGPU', title, body);

export const buildWebGpu = (graph, options) => build(graph, { target: 'webgpu', ...options });

export const BOTH_DEVICES = [{ hasFeatures: false }, { hasFeatures: true }];

/** `expectAgreement` on each of `devices`. Gives the artifact. */
export async function expectRightOnWebGpu(graph, { devices = [{}], dims, runs, truth, tolerance, ...options } = {}) {
  const [artifact, known] = [await buildWebGpu(graph, options), remembered(graph, { dims, runs, truth })];
  for (const device of devices)
    await expectAgreement(await loadOnDevice(artifact, device), graph, { ...known, tolerance });
  return artifact;
}
