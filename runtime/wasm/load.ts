import { checksumOf } from '../../support/checksum.ts';
import { TopiError } from '../../support/errors.ts';
import { asBytes, damaged, type FileReader, readerAt, readerOf, readWhole } from '../files.ts';
import { checkLoadOptions } from '../inputs.ts';
import { STAMP_SECTION, type VariantInfo, type WasmPackage, WEIGHTS_FILE } from '../manifest.ts';
import type { WasmLoadOptions, WasmModel } from '../model.ts';
import type { Engine } from './engine.ts';
import { hasRelaxedSimd, miscomputes } from './features.ts';
import { compileModule, instantiateModule, threadLimit } from './host.ts';
import { importsFor, type KernelFunction } from './imports.ts';
import { Machine } from './machine.ts';
import { createMemory } from './memory.ts';
import { startPool } from './pool.ts';
import { StreamingMachine } from './streaming-machine.ts';
import { checkWeights, readWeights, textOf } from './weights.ts';

/** Where a build's files come from. */
export interface WasmFiles {
  readonly module: (file: string) => Promise<BufferSource>;
  readonly weights: FileReader;
  readonly workerScript: string;
}

/** Files on a disk or a server. `locate` is called only for those that `load` was not given. */
export function filesAt(locate: (file: string) => URL, workerScript: string): WasmFiles {
  const urlOf = (file: string): URL => {
    try {
      return locate(file);
    } catch (cause) {
      // An AudioWorklet has no URL, and in workerd a module has no address.
      const advice = file === WEIGHTS_FILE ? 'its bytes as the option weights' : 'the options module and weights';
      throw new TopiError('environment', `this host cannot fetch ${file}; give load ${advice}`, { cause });
    }
  };
  return {
    module: (file) => readWhole(urlOf(file)),
    weights: (parts) => readerAt(urlOf(WEIGHTS_FILE))(parts),
    workerScript,
  };
}

function chooseVariant({ variants }: WasmPackage, threads: boolean, mayRelax: boolean): VariantInfo {
  const relaxed = mayRelax && hasRelaxedSimd();
  const merit = (variant: VariantInfo): number => 2 * Number(variant.threads === threads) + Number(variant.relaxed);
  const usable = variants.filter((variant) => !variant.relaxed || (relaxed && !miscomputes(variant)));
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

/** Compiles one of `variants` from its file, which must be whole. */
async function compileVariant(
  bytes: Uint8Array,
  variants: readonly VariantInfo[],
  what: string,
): Promise<WebAssembly.Module> {
  // Taken first, since the caller may reuse its bytes while the engine compiles.
  const actual = checksumOf(bytes);
  const module = await compile(bytes as BufferSource, what);
  const { checksum = actual } = identify(module, variants, what);
  if (checksum !== actual) throw damaged(what);
  return module;
}

const isCompiled = (given: unknown): boolean => Object.prototype.toString.call(given) === '[object WebAssembly.Module]';

/** A variant and its memory. Where the engine refuses shared memory, that is the variant for one thread, if there is one. */
function allocate(
  build: WasmPackage,
  threads: number,
  wanted: VariantInfo,
  single: VariantInfo,
): { readonly variant: VariantInfo; readonly memory: WebAssembly.Memory } {
  try {
    return { variant: wanted, memory: createMemory(build, threads, wanted.threads) };
  } catch (error) {
    if (!wanted.threads || single.threads) throw error;
    return { variant: single, memory: createMemory(build, 1, false) };
  }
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

  const given =
    !options.module || isCompiled(options.module)
      ? options.module
      : await compileVariant(asBytes(options.module as ArrayBuffer, 'module'), build.variants, 'the given module');
  const variantFor = (isThreaded: boolean): VariantInfo =>
    given ? identify(given, build.variants, 'the given module') : chooseVariant(build, isThreaded, relaxed);
  const wanted = variantFor(threads > 1);
  // A host that must be given a compiled module may not compile the probe. No such host has the fault.
  if (given && globalThis.process?.versions?.v8 && miscomputes(wanted))
    throw new TopiError(
      'environment',
      `this engine computes ${wanted.file} wrongly; give model.wasm, or use Node 22 or later`,
    );
  if (threads > 1 && !wanted.threads) [threads, reason] = [1, `${wanted.file} is built for one thread`];
  const { variant, memory } = allocate(build, threads, wanted, wanted.threads ? variantFor(false) : wanted);
  if (variant !== wanted) [threads, reason] = [1, 'this engine will not give the shared memory that threads need'];

  const start = async (): Promise<Engine & { readonly exports: WebAssembly.Exports }> => {
    const { file } = variant;
    const module = given ?? (await compileVariant(asBytes(await files.module(file), 'module'), [variant], file));
    const { exports } = await instantiateModule(module, importsFor(memory));
    const names = build.functions.map(({ name }) => name);
    const kernels = names.map((name) => exports[name] as KernelFunction);
    const alone = { memory, kernels, exports };
    if (threads === 1) return alone;
    try {
      return { ...alone, pool: await startPool(files.workerScript, { module, memory, names, threads }, kernels) };
    } catch (error) {
      reason = `a worker could not start: ${(error as Error).message}`;
      return alone;
    }
  };
  const weights = options.weights ? readerOf([asBytes(options.weights, 'weights')]) : files.weights;
  const starting = start();
  // Reading from a disk holds this thread. One turn later the workers have been asked for, and start meanwhile.
  const workersAsked = threads > 1 ? new Promise((resolve) => setTimeout(resolve)) : Promise.resolve();
  try {
    const [engine] = await Promise.all([starting, workersAsked.then(() => readWeights(build, weights, memory))]);
    checkWeights(build, engine.exports, memory);
    return new (build.body ? StreamingMachine : Machine)(build, { ...engine, threadsReason: reason });
  } catch (error) {
    await starting.then(({ pool }) => pool?.stop());
    throw error;
  }
}
