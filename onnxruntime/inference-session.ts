import type { InferenceSessionFactory, InferenceSession as Ort, Tensor } from 'onnxruntime-common';
import { quote, TopiError } from '../support/errors.ts';
import { viewOf } from '../support/given-files.ts';
import { Builder } from './builder.ts';
import { type Description, metadataOf } from './description.ts';
import { copiedFile } from './files.ts';
import { checkRunOptions, settingsFrom } from './options.ts';
import type { Platform } from './platform.ts';
import { inputsIn, isTensor, outputTensor } from './tensors.ts';
import { Versions } from './versions.ts';

/** The outputs that a run gives, each with the tensor that the caller has set aside for it, if any. */
type Fetches = readonly (readonly [string, Tensor | null])[];

/** What `run`'s second argument fetches. Nothing if it is the options, as it is unless it names an output. */
function fetchesIn(given: unknown, outputs: readonly string[]): Fetches | undefined {
  if (isTensor(given) || (Array.isArray(given) && given.length === 0))
    throw new TopiError('usage', 'fetches must be a list of one or more outputs, or an object with their names');
  if (Array.isArray(given)) return given.map((name) => [name, null]);
  const entries = Object.entries(given ?? {}).filter(([, into]) => into === null || isTensor(into));
  return entries.some(([name]) => outputs.includes(name)) ? (entries as Fetches) : undefined;
}

function checkFetches(fetches: Fetches, { outputs }: Description): void {
  const listed = (names: readonly { name: string }[]): string => names.map(({ name }) => quote(name)).join(', ');
  for (const [name] of fetches) {
    const output = outputs.find((each) => each.name === name);
    if (!output)
      throw new TopiError('input', `there is no output ${quote(name)}; the model's outputs are ${listed(outputs)}`);
    if (!output.isUnsupported) continue;
    const kind = output.type ? `has the type ${output.type}, which is not supported` : 'is not a tensor';
    const others = listed(outputs.filter(({ isUnsupported }) => !isUnsupported));
    throw new TopiError(
      'unsupported',
      `the output ${quote(name)} ${kind}; fetch the others, with run(feeds, [${others}])`,
    );
  }
}

/** A model's threads would keep its memory for good, and users of onnxruntime-node often leave sessions to the collector. */
const abandoned = new FinalizationRegistry<Versions>((versions) => void versions.release());

class Session implements Ort {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Ort.ValueMetadata[];
  readonly outputMetadata: readonly Ort.ValueMetadata[];
  readonly #description: Description;
  #versions: Versions | undefined;

  constructor(description: Description, versions: Versions) {
    this.inputNames = description.inputs.map(({ name }) => name);
    this.outputNames = description.outputs.map(({ name }) => name);
    this.inputMetadata = description.inputs.map(metadataOf);
    this.outputMetadata = description.outputs.map(metadataOf);
    this.#description = description;
    this.#versions = versions;
    abandoned.register(this, versions, this);
  }

  async run(
    feeds: Ort.FeedsType,
    second?: Ort.FetchesType | Ort.RunOptions,
    third?: Ort.RunOptions,
  ): Promise<Ort.ReturnType> {
    if (!this.#versions) throw new TopiError('usage', 'the session has been released; create it again');
    const asked = fetchesIn(second, this.outputNames);
    checkRunOptions(asked ? third : (second as Ort.RunOptions));
    const fetches: Fetches = asked ?? this.outputNames.map((name) => [name, null]);
    checkFetches(fetches, this.#description);
    const outputs = await this.#versions.run(inputsIn(feeds, this.#description));
    return Object.fromEntries(fetches.map(([name, into]) => [name, outputTensor(name, outputs[name], into)]));
  }

  async release(): Promise<void> {
    const versions = this.#versions;
    this.#versions = undefined;
    abandoned.unregister(this);
    await versions?.release();
  }

  // As in onnxruntime-node, these two do nothing.
  startProfiling(): void {}
  endProfiling(): void {}
}

/** The part of `bytes` that `create`'s offset and length choose. */
function partOf(bytes: Uint8Array, offset: number, length: number = bytes.length - offset): Uint8Array {
  const isInside =
    [offset, length].every(Number.isInteger) && offset >= 0 && length > 0 && offset + length <= bytes.length;
  if (isInside) return bytes.subarray(offset, offset + length);
  throw new TopiError('usage', `${length} bytes from the offset ${offset} do not lie in a buffer of ${bytes.length}`);
}

/** `InferenceSession` for one platform. */
export const sessionFactory = (platform: Platform): InferenceSessionFactory =>
  class InferenceSession extends Session {
    static async create(model: unknown, ...rest: unknown[]): Promise<Ort> {
      const [offset, length] = rest.filter((argument) => typeof argument === 'number');
      const options = rest.find((argument) => argument !== undefined && typeof argument !== 'number');
      const settings = settingsFrom(options as Ort.SessionOptions | undefined);
      const bytes = viewOf(model);
      if (!bytes && typeof model !== 'string' && !(model instanceof URL))
        throw new TopiError('usage', 'InferenceSession.create takes the path of a model, its URL or its bytes');
      const file = bytes
        ? copiedFile('model.onnx', offset === undefined ? bytes : partOf(bytes, offset, length))
        : await platform.open(model as string | URL);
      const builder = await Builder.open(file, settings, platform);
      const versions = new Versions(builder);
      await versions.prepare();
      return new InferenceSession(builder.description, versions);
    }
  };
