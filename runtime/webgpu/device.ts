import { TopiError } from '../../support/errors.ts';
import { isNode } from '../files.ts';

/** WebGPU's flags. Node has no globals for them. */
export const USAGE = { mapRead: 1, copyFrom: 4, copyTo: 8, uniform: 64, storage: 128, queryResolve: 512 } as const;
export const COMPUTE_STAGE = 4;
export const MAP_READ = 1;

const FEATURES: readonly GPUFeatureName[] = ['shader-f16', 'subgroups', 'timestamp-query'];

/** Dawn's devices must not outlive the object that they came from. */
let dawn: GPU | undefined;
let shared: Promise<GPUDevice> | undefined;

function findGpu(moduleUrl: string | undefined): GPU {
  if (globalThis.navigator?.gpu) return navigator.gpu;
  if (!isNode() || moduleUrl === undefined)
    throw new TopiError(
      'environment',
      'this host has no WebGPU; a browser offers it only to pages from https or localhost',
    );
  try {
    const require = process.getBuiltinModule('node:module').createRequire(moduleUrl);
    // Left to itself, Dawn rounds timestamps to more than most kernels take.
    dawn ??= require('webgpu').create(['disable-dawn-features=timestamp_quantization']) as GPU;
    return dawn;
  } catch (cause) {
    const problem = `Node has WebGPU only through the package webgpu (${(cause as Error).message.split('\n')[0]})`;
    throw new TopiError('environment', `${problem}; install it, or give load a device`, { cause });
  }
}

async function requestDevice(gpu: GPU): Promise<GPUDevice> {
  const adapter = await gpu.requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter)
    throw new TopiError(
      'environment',
      'WebGPU has no adapter here: there is no GPU or no driver for it; build for wasm instead',
    );
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const requiredFeatures = FEATURES.filter((feature) => adapter.features.has(feature));
  return adapter
    .requestDevice({ requiredFeatures, requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } })
    .catch((cause) => {
      throw new TopiError('environment', `the WebGPU adapter gives no device: ${cause.message}`, { cause });
    });
}

/** The device of the models that were given none. It is asked for again once it has been lost. */
export function sharedDevice(moduleUrl: string | undefined): Promise<GPUDevice> {
  if (!shared) {
    const forget = (): void => {
      shared = undefined;
    };
    shared = requestDevice(findGpu(moduleUrl));
    shared.then(({ lost }) => lost).then(forget, forget);
  }
  return shared;
}

const losses = new WeakMap<GPUDevice, { info?: GPUDeviceLostInfo }>();

/** Throws if `device` is known to be lost. WebGPU itself would go on without a word. */
export function checkNotLost(device: GPUDevice): void {
  const loss = losses.get(device) ?? {};
  if (!losses.has(device)) {
    losses.set(device, loss);
    void device.lost.then((info) => Object.assign(loss, { info }));
  }
  if (loss.info)
    throw new TopiError(
      'environment',
      `the WebGPU device was lost (${loss.info.message || loss.info.reason}); load the model again`,
    );
}

const SCOPES: readonly GPUErrorFilter[] = ['validation', 'internal', 'out-of-memory'];

/**
 * Catches the errors of what is done on `device` until the returned function is called, which throws the first of them.
 * Nothing may be awaited in between, since others may use the device.
 */
export function catchErrors(device: GPUDevice): () => Promise<void> {
  checkNotLost(device);
  for (const scope of SCOPES) device.pushErrorScope(scope);
  return async () => {
    const [memory, ...others] = await Promise.all(SCOPES.map(() => device.popErrorScope()));
    checkNotLost(device);
    if (memory) throw new TopiError('limit', `the WebGPU device has too little memory: ${memory.message.trim()}`);
    const error = others.find(Boolean);
    if (error) throw new TopiError('environment', `the WebGPU device refused the work: ${error.message.trim()}`);
  };
}
