import { te, topi } from '../../index.ts';

/** The operations that the models are written in, so that each library runs the same ones. Images are in its own layout. */
export interface Library<T> {
  add(a: T, b: T): T;
  matmul(a: T, b: T): T;
  reshape(x: T, shape: number[]): T;
  transpose(x: T, axes: number[]): T;
  relu(x: T): T;
  gelu(x: T): T;
  /** 3 × 3 with a padding of 1, then a bias. */
  convolve(x: T, filters: T, bias: T): T;
  /** The maximum of each 2 × 2 block. */
  pool(x: T): T;
  /** (batch, channels × height × width). */
  flatten(x: T): T;
  layerNorm(x: T, gamma: T, beta: T): T;
  /** On (batch, heads, positions, depth). */
  attention(q: T, k: T, v: T): T;
  /** The mean over the batch, for one-hot `labels`. */
  crossEntropy(scores: T, labels: T): T;
  meanSquaredError(x: T, target: T): T;
}

export interface TrainedModel {
  readonly name: string;
  /** Those of rank 4 are NCHW, or OIHW. */
  readonly data: Readonly<Record<string, number[]>>;
  readonly weights: Readonly<Record<string, number[]>>;
  loss<T>(library: Library<T>, tensors: Readonly<Record<string, T>>): T;
}

const convolutional: TrainedModel = {
  name: 'convolutional',
  data: { x: [32, 1, 28, 28], labels: [32, 10] },
  weights: {
    w1: [16, 1, 3, 3],
    b1: [16],
    w2: [32, 16, 3, 3],
    b2: [32],
    w3: [32 * 7 * 7, 64],
    b3: [64],
    w4: [64, 10],
    b4: [10],
  },
  loss: (f, { x, labels, w1, b1, w2, b2, w3, b3, w4, b4 }) => {
    const features = f.pool(f.relu(f.convolve(f.pool(f.relu(f.convolve(x, w1, b1))), w2, b2)));
    const hidden = f.relu(f.add(f.matmul(f.flatten(features), w3), b3));
    return f.crossEntropy(f.add(f.matmul(hidden, w4), b4), labels);
  },
};

const [BATCH, TOKENS, WIDTH, HEADS] = [4, 128, 256, 4];
const [ROWS, SQUARE, VECTOR] = [[BATCH * TOKENS, WIDTH], [WIDTH, WIDTH], [WIDTH]];

const transformer: TrainedModel = {
  name: 'transformer',
  data: { x: ROWS, target: ROWS },
  weights: {
    ...{ g1: VECTOR, b1: VECTOR, wq: SQUARE, wk: SQUARE, wv: SQUARE, wo: SQUARE },
    ...{
      g2: VECTOR,
      b2: VECTOR,
      up: [WIDTH, 4 * WIDTH],
      upBias: [4 * WIDTH],
      down: [4 * WIDTH, WIDTH],
      downBias: VECTOR,
    },
  },
  loss: (f, { x, target, g1, b1, wq, wk, wv, wo, g2, b2, up, upBias, down, downBias }) => {
    const normal = f.layerNorm(x, g1, b1);
    const [q, k, v] = [wq, wk, wv].map((w) =>
      f.transpose(f.reshape(f.matmul(normal, w), [BATCH, TOKENS, HEADS, WIDTH / HEADS]), [0, 2, 1, 3]),
    );
    const mixed = f.add(x, f.matmul(f.reshape(f.transpose(f.attention(q, k, v), [0, 2, 1, 3]), ROWS), wo));
    const hidden = f.gelu(f.add(f.matmul(f.layerNorm(mixed, g2, b2), up), upBias));
    return f.meanSquaredError(f.add(mixed, f.add(f.matmul(hidden, down), downBias)), target);
  },
};

export const MODELS: readonly TrainedModel[] = [convolutional, transformer];

export const TOPI: Library<te.Tensor> = {
  add: topi.add,
  matmul: topi.matmul,
  reshape: (x, shape) => topi.reshape(x, { shape }),
  transpose: (x, axes) => topi.transpose(x, { axes }),
  relu: topi.relu,
  gelu: topi.geluTanh,
  convolve: (x, filters, bias) => topi.biasAdd(topi.conv2d(x, filters, { padding: 1 }), bias),
  pool: (x) => topi.maxPool2d(x, { poolSize: 2, strides: 2 }),
  flatten: (x) => topi.reshape(x, { shape: [x.shape[0], -1] }),
  layerNorm: topi.layerNorm,
  attention: topi.attention,
  crossEntropy: (scores, labels) =>
    topi.negative(topi.mean(topi.sum(topi.multiply(topi.logSoftmax(scores), labels), { axis: 1 }))),
  meanSquaredError: (x, target) => topi.mean(te.map([x, target], (a, b) => a.sub(b).mul(a.sub(b)))),
};
