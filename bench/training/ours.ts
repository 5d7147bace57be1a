import { build, type GraphLike, te, topi } from '../../index.ts';
import type { Tensors } from '../../runtime/model.ts';
import { TOPI, type TrainedModel } from './models.ts';

export const ADAM = { rate: 1e-3, beta1: 0.9, beta2: 0.999, epsilon: 1e-8 };

/** One library with a model's weights loaded. Each call is given the data anew, and gives the loss. */
export type Step = () => Promise<number>;

const placeholders = (shapes: TrainedModel['data']): Record<string, te.Tensor> =>
  Object.fromEntries(Object.entries(shapes).map(([name, shape]) => [name, te.placeholder(shape, { name })]));

/** Adam's state for `weights`, and the next value of that and of the weights under the names `next.*`. */
function adam(loss: te.Tensor, weights: readonly te.Tensor[]): { state: te.Tensor[]; next: Record<string, te.Tensor> } {
  const { rate, beta1, beta2, epsilon } = ADAM;
  const count = te.placeholder([], { name: 'kept.count' });
  const steps = topi.add(count, 1);
  const [first, second] = [beta1, beta2].map((beta) =>
    te.map([steps], (t) => te.scalar(1, 'float32').div(te.pow(beta, t).neg().add(1))),
  );
  const [state, next]: [te.Tensor[], Record<string, te.Tensor>] = [[count], { 'next.count': steps }];
  for (const [i, gradient] of te.gradient(loss, weights).entries()) {
    const [m, v] = ['m', 'v'].map((moment) => te.placeholder(gradient.shape, { name: `${weights[i].name}.${moment}` }));
    const mean = te.map([m, gradient], (m, g) => m.mul(beta1).add(g.mul(1 - beta1)));
    const square = te.map([v, gradient], (v, g) => v.mul(beta2).add(g.mul(g).mul(1 - beta2)));
    const moved = te.map([weights[i], mean, square, first, second], (w, m, v, a, b) =>
      w.sub(
        m
          .mul(a)
          .mul(rate)
          .div(te.sqrt(v.mul(b)).add(epsilon)),
      ),
    );
    state.push(m, v);
    for (const [old, value] of [
      [m, mean],
      [v, square],
      [weights[i], moved],
    ])
      next[old.name.replace('kept', 'next')] = value;
  }
  return { state, next };
}

const named = (weights: Tensors): Tensors =>
  Object.fromEntries(Object.entries(weights).map(([name, value]) => [`kept.${name}`, value]));

/** The model's loss, from its data and from `weights`, which are state unless given. */
function forward(
  model: TrainedModel,
  constants?: Tensors,
): { data: te.Tensor[]; weights: te.Tensor[]; loss: te.Tensor } {
  const data = placeholders(model.data);
  const weights = Object.entries(model.weights).map(
    ([name, shape]) =>
      [name, constants ? te.constant(constants[name]) : te.placeholder(shape, { name: `kept.${name}` })] as const,
  );
  return {
    data: Object.values(data),
    weights: weights.map(([, weight]) => weight),
    loss: model.loss(TOPI, { ...data, ...Object.fromEntries(weights) }),
  };
}

/** The forward pass alone: with weights that may change, as in training, or with constant ones that are prepared ahead. */
export async function ourForward(
  trained: TrainedModel,
  batch: Tensors,
  given: Tensors,
  isInference: boolean,
  wide?: boolean,
): Promise<Step> {
  const { data, weights, loss } = forward(trained, isInference ? given : undefined);
  const graph = { inputs: isInference ? data : [...data, ...weights], outputs: { loss } };
  const model = await (await build(graph, { wide })).load();
  // The weights are copied in once, as they are for the step.
  const { inputs, outputs, run } = model.prepare();
  const copyIn = (tensors: Tensors): void => {
    for (const [name, { data }] of Object.entries(tensors))
      (inputs[name]?.data as Float32Array | undefined)?.set(data as Float32Array);
  };
  copyIn(named(given));
  return async () => {
    copyIn(batch);
    run();
    return Number(outputs.loss.data[0]);
  };
}

export function trainingGraph(model: TrainedModel): GraphLike {
  const { data, weights, loss } = forward(model);
  const { state, next } = adam(loss, weights);
  return { inputs: [...data, ...weights, ...state], outputs: { loss, ...next } };
}

export async function ourTraining(
  trained: TrainedModel,
  batch: Tensors,
  weights: Tensors,
  wide?: boolean,
): Promise<Step> {
  const model = await (await build(trainingGraph(trained), { state: { 'kept.*': 'next.*' }, wide })).load();
  await model.setState(named(weights));
  return async () => Number((await model.run(batch)).loss.data[0]);
}
