import { simplify } from '../../ir/arith/simplify.ts';
import { constant, ifThenElse, isConstant, load } from '../../ir/construct.ts';
import type { DType } from '../../ir/dtype.ts';
import type { Axis, Expr } from '../../ir/expr.ts';
import { extentsOf, type Shape } from '../../ir/shape.ts';
import { bind, substitution } from '../../ir/traverse.ts';
import { computeStage, TRUSTED } from '../compute.ts';
import type { Labels } from '../definition.ts';
import { type Reduce, reduceAxis } from '../reduce.ts';
import { currentScope } from '../scope.ts';
import type { Tensor } from '../tensor.ts';

// What the backward pass builds its stages from. It reads only where the forward pass did, so nothing is checked again.

export const stage = (shape: Shape, element: (at: Expr[]) => Expr): Tensor =>
  computeStage(shape, (...at) => simplify(element(at)), TRUSTED);

export const filled = (shape: Shape, value: number, dtype: DType): Tensor => stage(shape, () => constant(value, dtype));

/** The elements of `x` under a shape that is the same at run time. */
export const viewOf = (x: Tensor, shape: Shape = x.shape): Tensor => stage(shape, (at) => load(x, at));

/** `value` where `condition` holds, and else 0. */
export const onlyIf = (condition: Expr, value: Expr): Expr => ifThenElse(simplify(condition), value, 0);

/** A load of a stage that holds `formula` at each point of `axes`. */
export function stored(axes: readonly Axis[], formula: Expr): Expr {
  if (formula.kind === 'load') return formula;
  return load(
    stage(extentsOf(axes), (at) => substitution(bind(axes, at))(formula)),
    axes,
  );
}

/** Terms to combine: `term` at each point of `axes` that passes `where`. */
export interface Terms {
  readonly axes: readonly Axis[];
  readonly where: Expr;
  readonly term: Expr;
}

/** The reduction of some terms, for a body in which the `outer` axes have the values `at`. */
export function reduced(
  reduce: Reduce,
  { axes, where, term }: Terms,
  outer: readonly Axis[],
  at: readonly Expr[],
): Expr {
  const own = axes.map(({ name, extent }) => reduceAxis(extent, name));
  const place = substitution(bind([...outer, ...axes], [...at, ...own]));
  const test = simplify(place(where));
  return reduce(simplify(place(term)), own, isConstant(test, 1) ? {} : { where: test });
}

/** A load of a stage that holds that reduction at each point of `outer`. */
export const storedReduction = (reduce: Reduce, terms: Terms, outer: readonly Axis[]): Expr =>
  load(
    computeStage(extentsOf(outer), (...at) => reduced(reduce, terms, outer, at), TRUSTED),
    outer,
  );

/** The labels of a stage of the node whose gradient is being defined. */
export function scopeLabels(): Labels {
  const { origin } = currentScope();
  return { name: origin?.node ?? 'gradient', origin };
}
