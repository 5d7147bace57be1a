import { quote, TopiError } from '../../support/errors.ts';
import { MAX_WORKGROUPS } from '../manifest.ts';
import { argumentsLayoutFor, type Commands } from './commands.ts';
import { COMPUTE_STAGE, catchErrors } from './device.ts';

export interface Pipeline {
  readonly pipeline: GPUComputePipeline;
  /** Of group 0. */
  readonly layout: GPUBindGroupLayout;
}

/** The optional features that kernels may use, each with the text that a module then starts with. */
export type Features = ReadonlyMap<string, string>;

const ALTERNATIVES = /^ *\/\/ #if ([\w-]+)\n(.*?)^ *\/\/ #else\n(.*?)^ *\/\/ #end$/gms;

/** Keeps one arm of each `// #if feature`, `// #else`, `// #end`. */
function forFeatures(source: string, features: Features): string {
  const used = new Set<string>();
  const chosen = source.replace(ALTERNATIVES, (_, feature: string, withIt: string, without: string) => {
    if (!features.has(feature)) return without;
    used.add(feature);
    return withIt;
  });
  const starts = [...used].flatMap((feature) => (features.get(feature) as string).split('\n'));
  // Directives come before all declarations.
  const isDirective = (line: string): number => Number(line.startsWith('enable'));
  return [...starts.sort((a, b) => isDirective(b) - isDirective(a)), chosen].join('\n');
}

/** Compiles a module in the background. `writes` tells for each binding of group 0 whether it is written. */
export async function compilePipeline(
  device: GPUDevice,
  name: string,
  source: string,
  writes: readonly boolean[],
  features: Features = new Map(),
): Promise<Pipeline> {
  const checkErrors = catchErrors(device);
  const module = device.createShaderModule({ label: name, code: forFeatures(source, features) });
  const layout = device.createBindGroupLayout({
    entries: writes.map((isWritten, binding) => ({
      binding,
      visibility: COMPUTE_STAGE,
      buffer: { type: isWritten ? 'storage' : 'read-only-storage' },
    })),
  });
  const both = device.createPipelineLayout({ bindGroupLayouts: [layout, argumentsLayoutFor(device)] });
  const compiled = device.createComputePipelineAsync({ label: name, layout: both, compute: { module } });
  const [checked, made] = await Promise.allSettled([checkErrors(), compiled]);
  if (checked.status === 'rejected') throw checked.reason;
  if (made.status === 'fulfilled') return { pipeline: made.value, layout };
  throw new TopiError(
    'environment',
    `the WebGPU device cannot compile the kernel ${quote(name)}: ${made.reason?.message}`,
  );
}

/** The dispatch for `count` workgroups that find their number from their position. */
export const foldedGrid = (count: number): number[] => [
  Math.min(count, MAX_WORKGROUPS),
  Math.ceil(count / MAX_WORKGROUPS),
  1,
];

const PROBE = `@group(0) @binding(0) var<storage, read_write> strays: atomic<u32>;
@compute @workgroup_size(256) fn main(@builtin(local_invocation_index) thread: u32) {
  for (var distance = 1u; distance < SUBGROUP; distance *= 2u) {
    if (subgroupShuffleXor(thread, distance) != (thread ^ distance)) { atomicAdd(&strays, 1u); }
  }
}`;

const probed = new WeakMap<GPUDevice, boolean>();

/** Whether subgroups are runs of neighbouring threads. That is usual, but WebGPU does not promise it. */
async function areRuns(commands: Commands, start: string): Promise<boolean> {
  const { device } = commands;
  if (!probed.has(device)) {
    const { pipeline, layout } = await compilePipeline(device, 'probe', `${start}\n${PROBE}`, [true]);
    const buffer = commands.create(4);
    commands.dispatch(pipeline, commands.bind(layout, [{ buffer }]), [0], [1, 1, 1]);
    commands.destroy(buffer);
    const [strays] = await commands.finish([[buffer, 4]]);
    probed.set(device, !strays.some(Boolean));
  }
  return probed.get(device) as boolean;
}

const PACKED_DOT = 'packed_4x8_integer_dot_product';

/** A device does not tell which extensions of the language it has, except by compiling them. */
function hasExtension(device: GPUDevice, extension: string): Promise<boolean> {
  const checkErrors = catchErrors(device);
  device.createShaderModule({ code: `requires ${extension};` });
  return checkErrors().then(
    () => true,
    () => false,
  );
}

/** The features of the device that `source` asks about. Every subgroup has at least `SUBGROUP` threads. */
export async function featuresFor(commands: Commands, source: string): Promise<Features> {
  const { features, adapterInfo } = commands.device;
  const isAsked = (feature: string): boolean => source.includes(`// #if ${feature}\n`);
  const isWanted = (feature: string): boolean => features.has(feature) && isAsked(feature);
  const found = new Map<string, string>();
  if (isWanted('shader-f16')) found.set('shader-f16', 'enable f16;');
  const least = adapterInfo?.subgroupMinSize;
  const start = `enable subgroups;\nconst SUBGROUP = ${least}u;`;
  if (isWanted('subgroups') && least && (await areRuns(commands, start))) found.set('subgroups', start);
  if (isAsked(PACKED_DOT) && (await hasExtension(commands.device, PACKED_DOT))) found.set(PACKED_DOT, '');
  return found;
}
