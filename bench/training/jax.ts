import type { Tensors } from '../../runtime/model.ts';
import { requirePeer } from '../wasm/peers.ts';
import type { Library, TrainedModel } from './models.ts';
import { ADAM, type Step } from './ours.ts';

// jax-js on its wasm back end, with the whole step under `jit`. An operation consumes its operands, unless given their `ref`.

type Method = 'add' | 'sub' | 'mul' | 'div' | 'neg' | 'reshape' | 'transpose' | 'sum' | 'mean';
export type JaxArray = Record<Method, (...operands: unknown[]) => JaxArray> & {
  readonly ref: JaxArray;
  readonly shape: number[];
  item(): number;
  data(): Promise<Float32Array>;
  dispose(): void;
};
type Functions<Name extends string> = Record<Name, (...operands: unknown[]) => JaxArray>;
type Arrays = Record<string, JaxArray>;

export interface Jax {
  readonly numpy: Functions<'array' | 'zeros' | 'matmul' | 'max' | 'sqrt' | 'square' | 'clip'>;
  readonly nn: Functions<'relu' | 'gelu' | 'softmax' | 'logSoftmax' | 'standardize'>;
  readonly lax: Functions<'conv' | 'convGeneralDilated'>;
  init(device: string): Promise<unknown>;
  defaultDevice(device: string): unknown;
  jit<F>(f: F): F;
  valueAndGrad(f: (weights: Arrays, data: Arrays) => JaxArray): (weights: Arrays, data: Arrays) => [JaxArray, Arrays];
}

const libraryOf = ({ numpy, nn, lax }: Jax): Library<JaxArray> => ({
  add: (a, b) => a.ref.add(b.ref),
  matmul: (a, b) => numpy.matmul(a.ref, b.ref),
  reshape: (x, shape) => x.ref.reshape(shape),
  transpose: (x, axes) => x.ref.transpose(axes),
  relu: (x) => nn.relu(x.ref),
  gelu: (x) => nn.gelu(x.ref, { approximate: true }),
  convolve: (x, filters, bias) => lax.conv(x.ref, filters.ref, [1, 1], 'SAME').add(bias.ref.reshape([-1, 1, 1])),
  pool: (x) => numpy.max(x.ref.reshape([x.shape[0], x.shape[1], x.shape[2] / 2, 2, x.shape[3] / 2, 2]), [3, 5]),
  flatten: (x) => x.ref.reshape([x.shape[0], -1]),
  layerNorm: (x, gamma, beta) => nn.standardize(x.ref, -1, { epsilon: 1e-5 }).mul(gamma.ref).add(beta.ref),
  attention: (q, k, v) =>
    numpy.matmul(nn.softmax(numpy.matmul(q.ref, k.ref.transpose([0, 1, 3, 2])).mul(q.shape[3] ** -0.5), -1), v.ref),
  crossEntropy: (scores, labels) => nn.logSoftmax(scores.ref, -1).mul(labels.ref).sum(1).mean().neg(),
  meanSquaredError: (x, target) => numpy.square(x.ref.sub(target.ref)).mean(),
});

export async function jaxTraining(model: TrainedModel, batch: Tensors, initial: Tensors): Promise<Step> {
  const jax = requirePeer<Jax>('@jax-js/jax');
  await jax.init('wasm');
  jax.defaultDevice('wasm');
  const { numpy } = jax;
  const { rate, beta1, beta2, epsilon } = ADAM;
  const each = (tensors: Tensors, make: (name: string) => JaxArray): Arrays =>
    Object.fromEntries(Object.keys(tensors).map((name) => [name, make(name)]));
  const upload = (tensors: Tensors): Arrays =>
    each(tensors, (name) => numpy.array(tensors[name].data, { shape: tensors[name].shape }));

  const step = jax.jit(
    ([weights, m, v]: Arrays[], data: Arrays, first: JaxArray, second: JaxArray): [JaxArray, Arrays[]] => {
      const lossOf = jax.valueAndGrad((weights, data) => model.loss(libraryOf(jax), { ...weights, ...data }));
      const [loss, g] = lossOf(
        each(initial, (name) => weights[name].ref),
        data,
      );
      const mean = each(initial, (name) => m[name].mul(beta1).add(g[name].ref.mul(1 - beta1)));
      const square = each(initial, (name) => v[name].mul(beta2).add(numpy.square(g[name]).mul(1 - beta2)));
      const moved = each(initial, (name) =>
        weights[name].sub(
          mean[name].ref
            .mul(first.ref)
            .mul(rate)
            .div(numpy.sqrt(square[name].ref.mul(second.ref)).add(epsilon)),
        ),
      );
      return [loss, [moved, mean, square]];
    },
  );
  const zeros = (): Arrays => each(initial, (name) => numpy.zeros(initial[name].shape));
  let [state, count] = [[upload(initial), zeros(), zeros()], 0];
  return async () => {
    count++;
    const [first, second] = [beta1, beta2].map((beta) => numpy.array(1 / (1 - beta ** count)));
    const [loss, next] = step(state, upload(batch), first, second);
    state = next;
    return loss.item();
  };
}
