import type { TensorValue } from '../../ir/dtype.ts';
import type { Tensors } from '../../runtime/model.ts';
import { requirePeer } from '../wasm/peers.ts';
import type { Library, TrainedModel } from './models.ts';
import { ADAM, type Step } from './ours.ts';

// TensorFlow.js on its wasm back end. Images are NHWC and filters HWIO.

interface TfTensor {
  readonly shape: number[];
  dataSync(): Float32Array;
}
type Name =
  'add' | 'sub' | 'mul' | 'neg' | 'square' | 'rsqrt' | 'sigmoid' | 'relu' | 'sum' | 'mean' | 'softmax' | 'logSoftmax';
type Layers = 'tensor' | 'variable' | 'reshape' | 'transpose' | 'matMul' | 'conv2d' | 'conv2dTranspose' | 'maxPool';

type Tf = Record<Name | Layers, (...operands: unknown[]) => TfTensor> & {
  readonly train: {
    adam(...settings: number[]): { minimize(loss: () => TfTensor, returnsLoss: true, weights: TfTensor[]): TfTensor };
  };
  setBackend(name: string): Promise<boolean>;
  tidy<T>(action: () => T): T;
  customGrad(
    f: (a: TfTensor, b: TfTensor, save: (kept: TfTensor[]) => void) => object,
  ): (a: TfTensor, b: TfTensor) => TfTensor;
};

/** The back end has no kernel for the gradient of filters, so it is given as a convolution that sums over the batch. */
const convolutionIn = (tf: Tf): ((x: TfTensor, filters: TfTensor) => TfTensor) =>
  tf.customGrad((x, filters, save) => {
    save([x, filters]);
    const ofFilters = (g: TfTensor, x: TfTensor): TfTensor =>
      tf.transpose(tf.conv2d(tf.transpose(x, [3, 1, 2, 0]), tf.transpose(g, [1, 2, 0, 3]), 1, 1), [1, 2, 0, 3]);
    const gradFunc = (g: TfTensor, [x, filters]: TfTensor[]): TfTensor[] => [
      tf.conv2dTranspose(g, filters, x.shape, 1, 'same'),
      ofFilters(g, x),
    ];
    return { value: tf.conv2d(x, filters, 1, 'same'), gradFunc };
  });

const libraryOf = (tf: Tf): Library<TfTensor> => ({
  add: tf.add,
  matmul: tf.matMul,
  reshape: tf.reshape,
  transpose: tf.transpose,
  relu: tf.relu,
  gelu: (x) =>
    tf.mul(x, tf.sigmoid(tf.mul(tf.add(x, tf.mul(tf.mul(tf.square(x), x), 0.044715)), 2 * Math.sqrt(2 / Math.PI)))),
  convolve: (x, filters, bias) => tf.add(convolutionIn(tf)(x, filters), bias),
  pool: (x) => tf.maxPool(x, 2, 2, 'valid'),
  flatten: (x) => tf.reshape(tf.transpose(x, [0, 3, 1, 2]), [x.shape[0], -1]),
  layerNorm: (x, gamma, beta) => {
    const centred = tf.sub(x, tf.mean(x, -1, true));
    return tf.add(tf.mul(tf.mul(centred, tf.rsqrt(tf.add(tf.mean(tf.square(centred), -1, true), 1e-5))), gamma), beta);
  },
  attention: (q, k, v) => tf.matMul(tf.softmax(tf.mul(tf.matMul(q, k, false, true), q.shape[3] ** -0.5)), v),
  crossEntropy: (scores, labels) => tf.neg(tf.mean(tf.sum(tf.mul(tf.logSoftmax(scores), labels), 1))),
  meanSquaredError: (x, target) => tf.mean(tf.square(tf.sub(x, target))),
});

export async function tfjsTraining(model: TrainedModel, batch: Tensors, initial: Tensors): Promise<Step> {
  const tf = requirePeer<Tf>('@tensorflow/tfjs-core');
  requirePeer('@tensorflow/tfjs-layers'); // which registers the gradients
  requirePeer('@tensorflow/tfjs-backend-wasm');
  await tf.setBackend('wasm');
  const upload = (
    tensors: Tensors,
    order: number[],
    finish = (x: TfTensor): TfTensor => x,
  ): Record<string, TfTensor> => {
    const one = ({ data, shape }: TensorValue): TfTensor =>
      shape.length === 4 ? tf.transpose(tf.tensor(data, shape), order) : tf.tensor(data, shape);
    return Object.fromEntries(Object.entries(tensors).map(([name, value]) => [name, finish(one(value))]));
  };
  const weights = upload(initial, [2, 3, 1, 0], (x) => tf.variable(x));
  const adam = tf.train.adam(ADAM.rate, ADAM.beta1, ADAM.beta2, ADAM.epsilon);
  const loss = (): TfTensor => model.loss(libraryOf(tf), { ...weights, ...upload(batch, [0, 2, 3, 1]) });
  return async () => tf.tidy(() => adam.minimize(loss, true, Object.values(weights)).dataSync()[0]);
}
