import { proves, simplify } from '../ir/arith/simplify.ts';
import { Axis, type Expr } from '../ir/expr.ts';
import { dimension, expandSizes, sameDim, sameShape } from '../ir/shape.ts';
import { bind, substitute } from '../ir/traverse.ts';
import { Compute, computeOf, isMap } from './definition.ts';
import { isAxis } from './infer-tag.ts';
import type { Tensor } from './tensor.ts';

/** A stage that is some tensor followed by `piece` along `axis`. Its requirements go with the piece. */
export interface Appending {
  readonly stage: Compute;
  readonly axis: number;
  readonly piece: Tensor;
}

const declared = new WeakMap<Tensor, Appending & { readonly base: Tensor }>();

/**
 * Says that `longer` usually just appends to `base`, although its formula allows more. Where `base` is state, `piece`
 * takes its place, and so must fail any run in which the two would differ.
 */
export function declareAppending(longer: Tensor, base: Tensor, axis: number, piece: Tensor): void {
  declared.set(longer, { stage: computeOf(longer) as Compute, axis, piece, base });
}

/** How `next` appends to the state `base`, by its formula or by its operator's word. */
export function appendingToState(base: Tensor, next: Tensor): Appending | undefined {
  const claim = declared.get(next);
  return claim?.base === base ? claim : appendingTo(base, next);
}

const readsAtOwnIndex = (value: Expr, axes: readonly Axis[]): Tensor | undefined =>
  value.kind === 'load' && value.indices.length === axes.length && value.indices.every((at, i) => isAxis(at, axes[i]))
    ? (value.source as Tensor)
    : undefined;

/** The tensor that `tensor` is a plain copy of, if it is one. */
export function originalOf(tensor: Tensor): Tensor | undefined {
  const { definition } = computeOf(tensor) ?? {};
  const isSimple = definition && isMap(definition) && definition.values.length === 1;
  const source = isSimple ? readsAtOwnIndex(definition.values[0], definition.axes) : undefined;
  return source && sameShape(source.shape, tensor.shape) ? source : undefined;
}

/** The stages that copy `base` into `tensor`, if that is all that lies between them. */
function copiesBetween(base: Tensor, tensor: Tensor | undefined): Compute[] | undefined {
  if (!tensor || tensor === base) return tensor && [];
  return copiesBetween(base, originalOf(tensor))?.concat(tensor.op as Compute);
}

/** Whether `longer` only appends to `base`, whatever operator it came from. Then the piece is all that a run need compute. */
export function appendingTo(base: Tensor, longer: Tensor): Appending | undefined {
  const stage = computeOf(longer);
  if (!stage || !isMap(stage.definition) || stage.outputs.length !== 1) return undefined;
  // A copy that is there to carry requirements hides nothing.
  const copied = originalOf(longer);
  const original = copied && computeOf(copied);
  if (original?.outputs.length === 1) {
    const requirements = [original, stage].flatMap(({ labels }) => labels.requirements ?? []);
    return appendingTo(base, new Compute(original.definition, { ...original.labels, requirements }).outputs[0]);
  }
  const { axes, values } = stage.definition;
  const [value] = values;
  const copies = value.kind === 'select' && copiesBetween(base, readsAtOwnIndex(value.a, axes));
  if (value.kind !== 'select' || !copies) return undefined;
  const axis = axes.findIndex((each, i) => simplify(each.lt(base.shape[i])) === simplify(value.condition));
  if (axis < 0) return undefined;

  const length = base.shape[axis];
  const requirements = [...copies, stage].flatMap(({ labels }) => labels.requirements ?? []);
  const required = new Set(requirements.map(({ condition }) => condition));
  const agree = (a: Expr, b: Expr): boolean =>
    sameDim(a, b) ||
    [a.eq(b), b.eq(a), a.eq(b).or(length.eq(0))].some((test) => required.has(simplify(expandSizes(test))));
  const added = simplify(expandSizes(longer.shape[axis].sub(length)));
  const isLonger = proves(added.ge(0)) || stage.inputs.some(({ shape }) => shape.some((dim) => sameDim(dim, added)));
  if (!isLonger) return undefined;
  if (!base.shape.every((dim, i) => i === axis || agree(dim, longer.shape[i]))) return undefined;
  const position = new Axis(axes[axis].name, dimension(added));
  const rest = simplify(substitute(value.b, bind([axes[axis]], [position.add(length)])));
  const [piece] = new Compute({ axes: axes.with(axis, position), values: [rest] }, { ...stage.labels, requirements })
    .outputs;
  return { stage, axis, piece };
}
