import { createRequire } from 'node:module';
import type { TensorValue } from '../../ir/dtype.ts';
import type { Tensors } from '../../runtime/model.ts';
import type { Runner } from './race.ts';

// The peers are installed by bench/package.json alone, so the little that is used of them is declared here.

const require = createRequire(new URL('../../../bench/package.json', import.meta.url));

export const requirePeer = <T>(name: string): T => require(name);

export interface OrtTensor {
  readonly type: string;
  readonly dims: readonly number[];
  readonly data: unknown;
}

interface Ort {
  readonly env: { logLevel: string; wasm: { numThreads: number } };
  readonly Tensor: new (type: string, data: unknown, dims: readonly number[]) => OrtTensor;
  readonly InferenceSession: {
    create(
      model: Uint8Array | string,
      options: object,
    ): Promise<{
      run(feeds: Record<string, OrtTensor>): Promise<Record<string, OrtTensor>>;
      release(): Promise<void>;
    }>;
  };
}

/** An ONNX model, and the files beside it that hold its weights. */
export interface OnnxModel {
  readonly bytes: Uint8Array;
  readonly path?: string;
  readonly externalData?: readonly { readonly path: string; readonly data: Uint8Array }[];
}

const mapValues = <A, B>(record: Readonly<Record<string, A>>, f: (value: A, name: string) => B): Record<string, B> =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, f(value, name)]));

/** A session of ONNX Runtime, and its class of tensors. */
export async function openSession(
  build: 'web' | 'node',
  model: OnnxModel,
  threads: number,
): Promise<{ ort: Ort; session: Awaited<ReturnType<Ort['InferenceSession']['create']>> }> {
  // The two builds register their back ends in a package that they share, where the last would replace the first.
  for (const path of Object.keys(require.cache)) if (path.includes('onnxruntime-common')) delete require.cache[path];
  const ort: Ort = require(`onnxruntime-${build}`);
  ort.env.logLevel = 'error';
  ort.env.wasm.numThreads = threads;
  const session = await (build === 'web'
    ? ort.InferenceSession.create(model.bytes, { logSeverityLevel: 3, externalData: model.externalData })
    : ort.InferenceSession.create(model.path ?? model.bytes, { logSeverityLevel: 3, intraOpNumThreads: threads }));
  return { ort, session };
}

export async function onnxRuntime(
  build: 'web' | 'node',
  model: OnnxModel,
  inputs: Tensors,
  threads: number,
): Promise<Runner> {
  const { ort, session } = await openSession(build, model, threads);
  const feeds = mapValues(inputs, ({ dtype, data, shape }) => new ort.Tensor(dtype, data, shape));
  const run = (): Promise<Record<string, OrtTensor>> => session.run(feeds);
  return {
    run,
    outputs: async () =>
      mapValues(await run(), ({ type, dims, data }) => ({ dtype: type, shape: dims, data }) as TensorValue),
    dispose: () => session.release(),
  };
}

interface TfTensor {
  readonly shape: number[];
  dataSync(): Float32Array;
  dispose(): void;
}
type TfOperators<Name extends string> = Record<Name, (...operands: unknown[]) => TfTensor>;
type Arithmetic = 'add' | 'sub' | 'mul' | 'div' | 'square' | 'sqrt' | 'rsqrt' | 'exp' | 'tanh' | 'erf';

type Tf = TfOperators<Arithmetic | 'tensor' | 'transpose' | 'matMul' | 'softmax' | 'sum' | 'mean' | 'cumsum'> & {
  readonly fused: TfOperators<'matMul' | 'conv2d' | 'depthwiseConv2d'>;
  setBackend(name: string): Promise<boolean>;
  tidy<T>(action: () => T): T;
};

export interface TfjsProgram {
  readonly run: (tf: Tf, tensors: Readonly<Record<string, TfTensor>>) => TfTensor[];
  /** tfjs wants channels last. These permutations, into its layouts and back, are not timed. */
  readonly layouts?: Readonly<Record<string, readonly number[]>>;
  readonly outputLayout?: readonly number[];
}

/** tfjs's wasm backend, which has one thread in Node. */
export async function tfjs(
  program: TfjsProgram,
  inputs: Tensors,
  weights: Tensors,
  outputNames: readonly string[],
): Promise<Runner> {
  const tf: Tf = require('@tensorflow/tfjs-core');
  require('@tensorflow/tfjs-backend-wasm');
  await tf.setBackend('wasm');
  const upload = ({ data, shape }: TensorValue): TfTensor => tf.tensor(data, shape);
  // Outside `tidy`, which would search the data, element by element, for tensors to keep.
  const download = (tensor: TfTensor): TensorValue => {
    const value: TensorValue = { dtype: 'float32', shape: tensor.shape, data: tensor.dataSync() };
    tensor.dispose();
    return value;
  };
  const permuted = (value: TensorValue, order?: readonly number[]): TensorValue =>
    order ? download(tf.tidy(() => tf.transpose(upload(value), order))) : value;
  const inLayout = (tensors: Tensors): Tensors =>
    mapValues(tensors, (value, name) => permuted(value, program.layouts?.[name]));

  const floats = Object.fromEntries(Object.entries(weights).filter(([, { dtype }]) => dtype === 'float32'));
  const [given, resident] = [inLayout(inputs), mapValues(inLayout(floats), upload)];
  const run = async (): Promise<TensorValue[]> =>
    tf.tidy(() => program.run(tf, { ...resident, ...mapValues(given, upload) })).map(download);
  return {
    run,
    outputs: async () =>
      Object.fromEntries((await run()).map((value, i) => [outputNames[i], permuted(value, program.outputLayout)])),
    dispose: async () => {
      for (const tensor of Object.values(resident)) tensor.dispose();
    },
  };
}
