import { TopiError } from '../../ir/errors.ts';
import { checkLoadOptions } from '../inputs.ts';
import { STAMP_SECTION, type VariantInfo, type WasmPackage, WEIGHTS_FILE } from '../manifest.ts';
import type { WasmLoadOptions, WasmModel } from '../model.ts';
import {
  compileModule,
  type FileReader,
  instantiateModule,
  readerAt,
  readerOf,
  readWhole,
  threadLimit,
} from './host.ts';
import { importsFor, type RoutineFunction } from './imports.ts';
import { WEIGHTS_ADDRESS } from './layout.ts';
import { type Engine, Machine } from './machine.ts';
import { createMemory } from './memory.ts';
import { startPool } from './pool.ts';

/** Where a build's files come from. */
export interface WasmFiles {
  readonly module: (file: string) => Promise<BufferSource>;
  readonly weights: FileReader;
  readonly workerScript: string;
}

/** Files on a disk or a server. `locate` is called only for those that `load` was not given. */
export function filesAt(locate: (file: string) => URL, workerScript: string): WasmFiles {
  const urlOf = (file: string): URL => {
    if (typeof URL !== 'undefined') return locate(file);
    throw new TopiError('environment', `this host cannot fetch ${file}; give load the options module and weights`);
  };
  return {
    module: (file) => readWhole(urlOf(file)),
    weights: (parts) => readerAt(urlOf(WEIGHTS_FILE))(parts),
    workerScript,
  };
}

// biome-ignore format: one section of the module a line
const RELAXED_PROBE = [
  0, 97, 115, 109, 1, 0, 0, 0,
  1, 6, 1, 96, 1, 123, 1, 123, // (v128) => v128
  3, 2, 1, 0,
  10, 13, 1, 11, 0, 32, 0, 32, 0, 32, 0, 253, 133, 2, 11, // f32x4.relaxed_madd(x, x, x)
];

/** Whether this engine has relaxed SIMD. */
export const hasRelaxedSimd = (): boolean => WebAssembly.validate(new Uint8Array(RELAXED_PROBE));

const textOf = (bytes: Uint8Array): string => String.fromCharCode(...bytes);

function asBytes(given: ArrayBuffer | ArrayBufferView, option: string): Uint8Array {
  if (ArrayBuffer.isView(given)) return new Uint8Array(given.buffer, given.byteOffset, given.byteLength);
  if (typeof given?.byteLength === 'number') return new Uint8Array(given);
  throw new TopiError('usage', `the option ${option} must hold a file's bytes, as an ArrayBuffer or a typed array`);
}

function chooseVariant({ variants }: WasmPackage, threads: boolean, mayRelax: boolean): VariantInfo {
  const relaxed = mayRelax && hasRelaxedSimd();
  const merit = (variant: VariantInfo): number => 2 * Number(variant.threads === threads) + Number(variant.relaxed);
  const usable = variants.filter((variant) => relaxed || !variant.relaxed);
  if (usable.length === 0) throw new TopiError('environment', 'this build needs relaxed SIMD');
  return usable.reduce((best, variant) => (merit(variant) > merit(best) ? variant : best));
}

async function compile(bytes: BufferSource, what: string): Promise<WebAssembly.Module> {
  try {
    return await compileModule(bytes);
  } catch (cause) {
    const problem = `cannot compile ${what}: it is damaged, or needs a feature that this host lacks or forbids`;
    throw new TopiError('artifact', `${problem} (${(cause as Error).message})`, { cause });
  }
}

/** The variant that `module` is. */
function identify(module: WebAssembly.Module, variants: readonly VariantInfo[], what: string): VariantInfo {
  const stamps = WebAssembly.Module.customSections(module, STAMP_SECTION).map((data) => textOf(new Uint8Array(data)));
  const variant = variants.find(({ stamp }) => stamps.includes(stamp));
  if (!variant)
    throw new TopiError('artifact', `${what} belongs to another build; use the files of one build together`);
  return variant;
}

async function compileGiven(given: NonNullable<WasmLoadOptions['module']>, what: string): Promise<WebAssembly.Module> {
  const isCompiled = Object.prototype.toString.call(given) === '[object WebAssembly.Module]';
  return isCompiled ? given : compile(asBytes(given as ArrayBuffer, 'module') as BufferSource, what);
}

async function readWeights(build: WasmPackage, read: FileReader, memory: WebAssembly.Memory): Promise<void> {
  if (build.weightBytes === 0) return;
  const stamp = new Uint8Array(build.weightsStamp.length);
  const length = await read([new Uint8Array(memory.buffer, WEIGHTS_ADDRESS, build.weightBytes), stamp]);
  const wanted = build.weightBytes + stamp.length;
  if (length === wanted && textOf(stamp) === build.weightsStamp) return;
  const problem = `${length < wanted ? 'is truncated or ' : ''}belongs to another build`;
  const detail = length === wanted ? '' : `: it has ${length} bytes, not ${wanted}`;
  throw new TopiError('artifact', `${WEIGHTS_FILE} ${problem}${detail}; use the files of one build together`);
}

/** Loads a build: picks the variant that suits this engine, reads the weights and starts the threads. */
export async function loadWasm(
  build: WasmPackage,
  files: WasmFiles,
  options: WasmLoadOptions = {},
): Promise<WasmModel> {
  checkLoadOptions(options);
  const { threads: asked = 1, relaxed = true } = options;
  if (!Number.isInteger(asked) || asked < 1) {
    throw new TopiError('usage', `threads must be a whole number of at least 1, not ${asked}`);
  }
  const limit = asked > 1 ? threadLimit() : { most: 1, reason: undefined };
  let threads = Math.min(asked, limit.most);
  let reason = threads < asked ? limit.reason : undefined;

  const given = options.module && (await compileGiven(options.module, 'the given module'));
  const variant = given
    ? identify(given, build.variants, 'the given module')
    : chooseVariant(build, threads > 1, relaxed);
  if (threads > 1 && !variant.threads) [threads, reason] = [1, `${variant.file} is built for one thread`];

  const memory = createMemory(build, threads, variant.threads);
  const start = async (): Promise<Engine> => {
    const module = given ?? (await compile(await files.module(variant.file), variant.file));
    identify(module, [variant], variant.file);
    const { exports } = await instantiateModule(module, importsFor(memory));
    const names = build.functions.map(({ name }) => name);
    const kernels = names.map((name) => exports[name] as RoutineFunction);
    if (threads === 1) return { memory, kernels };
    try {
      return {
        memory,
        kernels,
        pool: await startPool(files.workerScript, { module, memory, names, threads }, kernels),
      };
    } catch (error) {
      reason = `a worker could not start: ${(error as Error).message}`;
      return { memory, kernels };
    }
  };
  const weights = options.weights ? readerOf([asBytes(options.weights, 'weights')]) : files.weights;
  const starting = start();
  // Reading from a disk holds this thread. One turn later the workers have been asked for, and start meanwhile.
  const workersAsked = threads > 1 ? new Promise((resolve) => setTimeout(resolve)) : Promise.resolve();
  try {
    const [engine] = await Promise.all([starting, workersAsked.then(() => readWeights(build, weights, memory))]);
    return new Machine(build, engine, reason);
  } catch (error) {
    await starting.then(({ pool }) => pool?.stop());
    throw error;
  }
}
