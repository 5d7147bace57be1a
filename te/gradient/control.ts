import { asValue, entryAt, ifThenElse, int, load } from '../../ir/construct.ts';
import { isFloat } from '../../ir/dtype.ts';
import type { Expr, Size } from '../../ir/expr.ts';
import { flatIndex, symbolsIn, unflatten, volume } from '../../ir/shape.ts';
import { branch } from '../branch.ts';
import { type Body, type Branch, type Loop, nodesIn } from '../control.ts';
import { computeOf } from '../definition.ts';
import { loop, type Turn } from '../loop.ts';
import { sizeOf } from '../size-of.ts';
import type { Tensor } from '../tensor.ts';
import { Copier, tensorsAround } from './bodies.ts';
import { filled, stage, viewOf } from './stages.ts';

/** The gradients of `wrt`, given those of `results`. Each head has its result's shape, at least at run time. */
export type Backpropagate = (
  results: readonly Tensor[],
  heads: readonly (Tensor | undefined)[],
  wrt: readonly Tensor[],
) => Tensor[];

type Heads = readonly (Tensor | undefined)[];

const zerosLike = ({ shape, dtype }: Tensor): Tensor => filled(shape, 0, dtype);

/** Runs a copy of `body`, and takes `heads` back to `wrt`. The copy reads views of those, where the pass must stop. */
function throughBody(
  copier: Copier,
  body: Body,
  heads: Heads,
  wrt: readonly Tensor[],
  backpropagate: Backpropagate,
): Tensor[] {
  const views = wrt.map((tensor) => viewOf(copier.tensor(tensor)));
  return backpropagate(copier.replace(wrt, views).body(body), heads, views);
}

/** The gradient of a branch is a branch on the same condition. */
export function branchGradients(
  { condition, arms }: Branch,
  heads: Heads,
  wrt: readonly Tensor[],
  backpropagate: Backpropagate,
): [Tensor, Tensor][] {
  const [first, second] = arms.map(
    (arm) => (): Tensor[] =>
      'failure' in arm ? wrt.map(zerosLike) : throughBody(new Copier(), arm, heads, wrt, backpropagate),
  );
  return branch(condition, first, second).map((gradient, i) => [wrt[i], gradient]);
}

/** If all that a loop does with its variable at position `i` is to collect, what each turn adds to it. */
function collectedIn({ variables, body }: Loop, i: number): Tensor | undefined {
  const [stack, next] = [variables.tensors[i], computeOf(body.results[i])];
  const readers = nodesIn(body).filter(({ inputs }) =>
    inputs.some((input) => input === stack || input === body.results[i]),
  );
  if (stack.shape[0] !== variables.sizes[0] || !next || readers.some((reader) => reader !== next)) return undefined;
  const [{ axes, values }, [turn]] = [next.definition, variables.sizes];
  const piece = next.inputs.find((input) => input !== stack);
  const stacked = piece && ifThenElse(axes[0].lt(turn), load(stack, axes), load(piece, axes.slice(1)));
  return values[0] === stacked ? piece : undefined;
}

/** The values that a variable has in each turn, one after another, for one whose shape changes. */
function appended(history: Tensor, value: Tensor): Tensor {
  const [length] = history.shape;
  return stage([length.add(volume(value.shape))], ([i]) =>
    ifThenElse(i.lt(length), load(history, [i]), load(value, unflatten(i.sub(length), value.shape))),
  );
}

const numbers = (sizes: readonly Expr[]): Tensor =>
  stage([int(sizes.length)], ([i]) =>
    entryAt(
      sizes.map((size) => asValue(size).cast('int64')),
      i,
    ),
  );

/** Runs a loop again, and keeps what the `carried` variables are in each turn. Gives a function that reads those of one. */
function recorded({ variables, initial, body, sizes }: Loop, carried: readonly number[]): (turn: Expr) => Tensor[] {
  const [tensors, firsts, results] = [variables.tensors, initial.tensors, body.results].map((list) =>
    carried.map((i) => list[i]),
  );
  const changing = tensors.filter(({ shape }) => symbolsIn(shape).some((size) => variables.sizes.includes(size)));
  const step = (values: Tensor[], turn: Size): Turn => {
    const copier = new Copier().replace(tensors, values, variables.sizes).replaceSize(variables.sizes[0], turn);
    const histories = values.slice(tensors.length);
    const record = (tensor: Tensor, i: number): Tensor =>
      changing.includes(tensor)
        ? numbers([histories[changing.indexOf(tensor)].shape[0], ...values[i].shape])
        : values[i];
    const grown = changing.map((tensor, i) => appended(histories[i], copier.tensor(tensor)));
    return { next: [...copier.body({ ...body, results, extents: [] }), ...grown], collect: tensors.map(record) };
  };
  const kept = loop([...firsts, ...changing.map(({ dtype }) => filled([int(0)], 0, dtype))], step, { turns: sizes[0] });
  const [histories, stacks] = [kept.slice(tensors.length), kept.slice(tensors.length + changing.length)];
  return (turn) =>
    tensors.map((tensor, i) => {
      if (!changing.includes(tensor)) return stage(tensor.shape, (at) => load(stacks[i], [turn, ...at]));
      const [start, ...shape] = Array.from({ length: 1 + tensor.rank }, (_, at) =>
        sizeOf(stage([], () => load(stacks[i], [turn, int(at)]))),
      );
      return stage(shape, (at) => load(histories[changing.indexOf(tensor)], [start.add(flatIndex(at, shape))]));
    });
}

/**
 * The gradient of a loop takes its turns backwards. It carries the gradients of the variables, and the sums so far of
 * those of the tensors that the body reads from around it.
 */
export function loopGradients(
  forward: Loop,
  heads: Heads,
  wrt: readonly Tensor[],
  backpropagate: Backpropagate,
): [Tensor, Tensor][] {
  const { variables, initial, body, outputs, sizes } = forward;
  const positions = [...outputs.keys()];
  const pieces = positions.map((i) => collectedIn(forward, i));
  const carried = positions.filter((i) => !pieces[i]);
  const floats = carried.filter((i) => isFloat(outputs[i].dtype));
  const around = tensorsAround(body).filter((tensor) => wrt.includes(tensor));
  const valuesIn = recorded(forward, carried);
  const turnBody = { ...body, results: positions.map((i) => pieces[i] ?? body.results[i]), extents: [] };

  const step = (gradients: Tensor[], back: Size): Tensor[] => {
    const turn = sizes[0].sub(1).sub(back);
    const copier = new Copier()
      .replace(
        carried.map((i) => variables.tensors[i]),
        valuesIn(turn),
        variables.sizes,
      )
      .replaceSize(variables.sizes[0], turn);
    const headOf = (i: number, stack = heads[i]): Tensor | undefined =>
      pieces[i]
        ? stack && stage(stack.shape.slice(1), (at) => load(stack, [turn, ...at]))
        : gradients[floats.indexOf(i)];
    const wanted = [...floats.map((i) => variables.tensors[i]), ...around];
    return throughBody(
      copier,
      turnBody,
      positions.map((i) => headOf(i)),
      wanted,
      backpropagate,
    ).map((gradient, i) =>
      i < floats.length ? gradient : stage(gradient.shape, (at) => load(gradients[i], at).add(load(gradient, at))),
    );
  };
  const last = loop([...floats.map((i) => heads[i] ?? zerosLike(outputs[i])), ...around.map(zerosLike)], step, {
    turns: sizes[0],
  });
  return [...floats.map((i) => initial.tensors[i]), ...around].map((tensor, i) => [tensor, last[i]]);
}
