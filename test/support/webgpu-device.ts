let gpu = null;

/** An adapter of Dawn's, or null if there is no driver. Each gives one device. */
export async function requestAdapter() {
  gpu ??= (await import('webgpu')).create(['disable-dawn-features=timestamp_quantization']);
  return gpu.requestAdapter();
}

/** A device with the default limits, and with no optional feature or with all those that we use and it has. */
export async function newDevice({ hasFeatures = false } = {}) {
  const adapter = await requestAdapter();
  if (!adapter) throw new Error('WebGPU has no adapter; docs/webgpu.md says how to install a software driver');
  const wanted = hasFeatures ? ['shader-f16', 'subgroups', 'timestamp-query'] : [];
  return adapter.requestDevice({ requiredFeatures: wanted.filter((feature) => adapter.features.has(feature)) });
}

export const deviceName = ({ hasFeatures = false } = {}) =>
  `WebGPU ${hasFeatures ? 'with' : 'without'} optional features`;

const devices = new Map();

/** Loads a build on one of two devices that all callers share. */
export async function loadOnDevice(artifact, variant) {
  if (!devices.has(deviceName(variant))) devices.set(deviceName(variant), newDevice(variant));
  return artifact.load({ device: await devices.get(deviceName(variant)) });
}

/** A real device, some of whose members are replaced. */
export const watched = (real, replaced) =>
  new Proxy(real, {
    get: (_, key) => replaced[key] ?? (typeof real[key] === 'function' ? real[key].bind(real) : real[key]),
  });
