import type { TensorValue } from '../../ir/dtype.ts';
import type { Tensors } from '../../runtime/model.ts';
import type { Jax, JaxArray } from '../training/jax.ts';
import type { OrtTensor } from '../wasm/peers.ts';
import type { Runner } from '../wasm/race.ts';

// scripts/bench-webgpu.mjs puts the peers beside the page, so the little that is used of them is declared here.

const importPeer = <T>(file: string): Promise<T> => import(new URL(file, import.meta.url).href);

const mapValues = <A, B>(object: Readonly<Record<string, A>>, change: (value: A) => B): Record<string, B> =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));

interface Ort {
  readonly Tensor: new (type: string, data: unknown, dims: readonly number[]) => OrtTensor;
  readonly InferenceSession: {
    create(
      bytes: Uint8Array,
      options: object,
    ): Promise<{ run(feeds: object): Promise<Record<string, OrtTensor>>; release(): Promise<void> }>;
  };
}

export async function onnxRuntime(bytes: Uint8Array, inputs: Tensors): Promise<Runner> {
  const ort = await importPeer<Ort>('ort.webgpu.bundle.min.mjs');
  const session = await ort.InferenceSession.create(bytes, { executionProviders: ['webgpu'], logSeverityLevel: 3 });
  const feeds = mapValues(inputs, ({ dtype, data, shape }) => new ort.Tensor(dtype, data, shape));
  const run = async (): Promise<Tensors> =>
    mapValues(await session.run(feeds), ({ type, dims, data }) => ({ dtype: type, shape: dims, data }) as TensorValue);
  return { run, outputs: run, dispose: () => session.release() };
}

export type JaxProgram = (jax: Jax, operands: Readonly<Record<string, JaxArray>>) => JaxArray;

const product: JaxProgram = ({ numpy }, { a, b }) => numpy.matmul(a, b);

const convolution: JaxProgram = ({ numpy, lax }, { x, w, bias }) => {
  const sums = lax.convGeneralDilated(x, w, [1, 1], 'SAME', { featureGroupCount: x.shape[1] / w.shape[1] });
  return numpy.clip(sums.add(bias.reshape([-1, 1, 1])), 0, 6);
};

/** For the kernels of these names. */
export const JAX_PROGRAMS: Readonly<Record<string, JaxProgram>> = {
  'matmul-512': product,
  'matmul-1024': product,
  'matmul-odd': product,
  'dense-one-row': ({ numpy }, { x, w }) => numpy.matmul(x, w),
  'dense-gelu': ({ numpy, nn }, { x, w, bias }) => nn.gelu(numpy.matmul(x, w).add(bias), { approximate: false }),
  'conv-3x3': convolution,
  'conv-depthwise': convolution,
  attention: ({ numpy, nn }, { q, k, v }) =>
    numpy.matmul(nn.softmax(numpy.matmul(q, k.transpose([0, 2, 1])).mul(0.125), -1), v),
  softmax: ({ nn }, { x }) => nn.softmax(x, -1),
  'add-layer-norm': ({ nn }, { x, skip, gamma, beta }) =>
    nn.standardize(x.add(skip), -1, { epsilon: 1e-5 }).mul(gamma).add(beta),
};

/** The program under `jit`. Its weights stay on the device. */
export async function jaxJs(program: JaxProgram, inputs: Tensors, weights: Tensors, output: string): Promise<Runner> {
  const jax = await importPeer<Jax>('jax.js');
  await jax.init('webgpu');
  jax.defaultDevice('webgpu');
  const upload = (tensors: Tensors): Record<string, JaxArray> =>
    mapValues(tensors, ({ data, shape }) => jax.numpy.array(data, { shape }));
  const [held, compiled] = [upload(weights), jax.jit((operands: Record<string, JaxArray>) => program(jax, operands))];
  const run = async (): Promise<Tensors> => {
    const result = compiled({ ...mapValues(held, ({ ref }) => ref), ...upload(inputs) });
    return { [output]: { dtype: 'float32', shape: result.shape, data: await result.data() } };
  };
  const dispose = async (): Promise<void> => {
    for (const array of Object.values(held)) array.dispose();
  };
  return { run, outputs: run, dispose };
}
