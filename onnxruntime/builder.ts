import { compilerDigest } from '#compiler-digest';
import type { TensorValue } from '../ir/dtype.ts';
import { asBytes, readerOf } from '../runtime/files.ts';
import { WEIGHTS_FILE } from '../runtime/manifest.ts';
import type { Model, Tensors } from '../runtime/model.ts';
import { hasRelaxedSimd, miscomputes } from '../runtime/wasm/features.ts';
import { threadLimit } from '../runtime/wasm/host.ts';
import { loadWasm } from '../runtime/wasm/load.ts';
import { workerScript } from '../runtime/wasm/team.ts';
import { sharedDevice } from '../runtime/webgpu/device.ts';
import { loadWebGpu } from '../runtime/webgpu/load.ts';
import { quote, TopiError } from '../support/errors.ts';
import { type BuildFiles, Cache } from './cache/cache.ts';
import type { Build, Outcome } from './compiler/protocol.ts';
import { type Description, withOverrides } from './description.ts';
import { openDataFiles } from './external-data.ts';
import type { ModelFile } from './files.ts';
import type { Settings } from './options.ts';
import type { Platform } from './platform.ts';
import { MAX_KNOWN_ELEMENTS, type Question, type Specialisation } from './specialisation.ts';

/** One version of a model, ready to run. */
export interface Loaded {
  /** Takes a value for each of the model's inputs. */
  run(values: readonly TensorValue[]): Promise<Record<string, TensorValue>>;
  dispose(): Promise<void>;
}

/** Each model has workers of its own, which one with fewer bytes of weights seldom repays. */
const LEAST_THREADED_BYTES = 2 ** 20;

/** As in onnxruntime-web: half of the cores, and at most four. */
const usualThreads = ({ weightBytes }: Build): number =>
  weightBytes < LEAST_THREADED_BYTES ? 1 : Math.min(4, Math.ceil(threadLimit().most / 2));

/** Which kinds of SIMD this engine could load, so that no other is compiled. */
function simdKinds(mayRelax: boolean): boolean[] {
  if (!mayRelax || !hasRelaxedSimd()) return [false];
  return miscomputes({ relaxedDot: true }) ? [false, true] : [true];
}

/** Whether the session runs on WebGPU. Throws if it must, and cannot. */
async function usesGpu({ webGpu, warn }: Settings, { moduleUrl }: Platform): Promise<boolean> {
  try {
    return webGpu !== undefined && Boolean(await sharedDevice(moduleUrl));
  } catch (error) {
    if (webGpu === 'required') throw error;
    warn(`the model runs as WebAssembly on the CPU, since ${(error as Error).message.split(';')[0]}`);
    return false;
  }
}

interface Parts {
  readonly isForGpu: boolean;
  readonly platform: Platform;
  readonly settings: Settings;
  readonly cache: Cache;
  readonly model: ModelFile;
  readonly dataFiles: readonly ModelFile[];
}

/** Gets the versions of one model: from the cache, or else from the compiler. */
export class Builder {
  readonly name: string;
  readonly description: Description;
  readonly #parts: Parts;
  #randomRuns = 0n;

  private constructor(description: Description, parts: Parts) {
    this.name = parts.model.name;
    this.description = description;
    this.#parts = parts;
  }

  static async open(model: ModelFile, settings: Settings, platform: Platform): Promise<Builder> {
    const { cache: place, cacheBytes, overrides } = settings;
    const isForGpu = await usesGpu(settings, platform);
    const store = place ? platform.storeAt(place === true ? undefined : place, cacheBytes) : undefined;
    const cache = new Cache(store, settings.warn);
    const key = await cache.keyOf(async () => [compilerDigest, await model.digest()]);
    let description = (await cache.read<Description>(key))?.record;
    if (!description) {
      description = await platform.compiler.describe(model, settings);
      await cache.write(key, description);
    }
    const dataFiles = await openDataFiles(description.dataFiles, model, settings, platform.open);
    return new Builder(withOverrides(description, overrides), {
      platform,
      settings,
      cache,
      model,
      dataFiles,
      isForGpu,
    });
  }

  warn(message: string): void {
    this.#parts.settings.warn(`${this.name}: ${message}`);
  }

  async forgetFiles(): Promise<void> {
    const { model, dataFiles } = this.#parts;
    await Promise.all([model, ...dataFiles].map((file) => file.forget()));
  }

  /** The version for `known`, or what else must be known. */
  async build(known: Specialisation): Promise<Loaded | Question> {
    const { platform, settings, cache, model, dataFiles, isForGpu } = this.#parts;
    const relaxed = simdKinds(settings.relaxed);
    const digests = (): Promise<string[]> => Promise.all([model, ...dataFiles].map((file) => file.digest()));
    const key = await cache.keyOf(async () => [compilerDigest, await digests(), known, relaxed, isForGpu]);
    const cached = await cache.read<Outcome>(key);
    try {
      if (cached) return await this.#use(cached.record, cached.files);
    } catch (error) {
      // The loader has found a file missing or damaged, unless it says otherwise.
      if (error instanceof TopiError && error.code !== 'artifact') throw error;
    }
    const { outcome, files } = await platform.compiler.compile(
      model,
      dataFiles,
      { known, relaxed, isForGpu },
      settings,
    );
    const [used] = await Promise.all([
      this.#use(outcome, {
        module: async (file) => files.get(file)?.[0] as BufferSource,
        weights: readerOf(files.get(WEIGHTS_FILE) ?? []),
      }),
      cache.write(key, outcome, files),
    ]);
    return used;
  }

  async #use(outcome: Outcome, files: BuildFiles): Promise<Loaded | Question> {
    if ('refusal' in outcome) return this.#explained(outcome);
    const model = await this.#load(outcome, files);
    const names = this.description.inputs.map(({ name }) => name);
    const counter = outcome.states?.find(({ countsRuns }) => countsRuns)?.input;
    const ports = outcome.inputs.map(({ name }) => [name, names.indexOf(name)] as const);
    const inputsFrom = (values: readonly TensorValue[]): Tensors =>
      Object.fromEntries(ports.map(([name, at], i) => [name, i === counter ? this.#nextCount() : values[at]]));
    return { run: (values) => model.run(inputsFrom(values)), dispose: () => model.dispose() };
  }

  /** Random operators draw by the count of runs. A version that kept its own would repeat the draws of the others. */
  #nextCount(): TensorValue {
    return { dtype: 'int64', shape: [], data: BigInt64Array.of(this.#randomRuns++) };
  }

  async #load(build: Build, files: BuildFiles): Promise<Model> {
    if (build.target === 'webgpu') {
      const read = async (file: string): Promise<Uint8Array> => {
        if (file !== WEIGHTS_FILE) return asBytes(await files.module(file), file);
        const bytes = new Uint8Array(build.weightBytes);
        return bytes.subarray(0, await files.weights([bytes]));
      };
      return loadWebGpu(build, read, this.#parts.platform.moduleUrl);
    }
    const { threads, relaxed } = this.#parts.settings;
    const options = { threads: threads || usualThreads(build), relaxed };
    const model = await loadWasm(build, { ...files, workerScript: workerScript() }, options);
    if (model.threads < threads) this.warn(`it runs on fewer than ${threads} threads: ${model.threadsReason}`);
    return model;
  }

  #explained(question: Question): Question {
    const inputs = question.values?.map(quote).join(' and ');
    const limit = `. A session compiles for the values of ${inputs} only if each is an input of at most ${MAX_KNOWN_ELEMENTS} elements`;
    return inputs ? { ...question, refusal: question.refusal + limit } : question;
  }
}
