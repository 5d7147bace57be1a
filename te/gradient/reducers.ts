import { andThen } from '../../ir/arith/loaded-bounds.ts';
import { simplify } from '../../ir/arith/simplify.ts';
import { bool, ifThenElse, load } from '../../ir/construct.ts';
import { isFloat } from '../../ir/dtype.ts';
import type { Axis, Expr } from '../../ir/expr.ts';
import { combine, type Reducer } from '../../ir/reducer.ts';
import { extentsOf, flatIndex, unflatten, volume } from '../../ir/shape.ts';
import { bind, substitution, usesAny } from '../../ir/traverse.ts';
import { TRUSTED } from '../compute.ts';
import type { Reduction } from '../definition.ts';
import { sum } from '../reduce.ts';
import { scanStage } from '../scan.ts';
import type { Tensor } from '../tensor.ts';
import { type Adjoint, adjointsOf } from './adjoints.ts';
import { storedReduction } from './stages.ts';

// From the gradient of a reduction's results to that of each term.

/** The operation of element `i` of a tuple, if no other float of the tuple depends on it. */
function operationOf({ left, right, combined }: Reducer, i: number): string | undefined {
  const [own, operands] = [combined[i], [left[i], right[i]]];
  const isApart = combined.every((other, j) => j === i || !isFloat(other.dtype) || !usesAny(other, operands));
  return isApart && own.kind === 'binary' && operands.every((operand) => own.operands.includes(operand))
    ? own.op
    : undefined;
}

/** Whether a term is the maximum or the minimum that came of it. */
export const attains = (term: Expr, result: Expr): Expr => term.eq(result).or(term.ne(term));

/** At each term, the reduction of those before it, and of those after. No division, so a product may hold a 0. */
function sidesOf(outer: readonly Axis[], { axes, reducer, sources, where }: Reduction): Expr[][] {
  const [extents, dtype] = [extentsOf(axes), sources.map((source) => source.dtype)];
  const count = volume(extents);
  return [false, true].map((reverse) => {
    const step = (previous: readonly Tensor[], ...at: Expr[]): Expr[] => {
      const neighbour = at[outer.length].add(reverse ? 1 : -1);
      const place = substitution(bind([...outer, ...axes], [...at.slice(0, -1), ...unflatten(neighbour, extents)]));
      const known = previous.map((state) => load(state, at.with(-1, neighbour)));
      const exists = reverse ? neighbour.lt(count) : neighbour.ge(0);
      return combine(reducer, known, sources.map(place)).map((joined, i) =>
        simplify(ifThenElse(exists, ifThenElse(place(where), joined, known[i]), reducer.identity[i])),
      );
    };
    const states = scanStage([...extentsOf(outer), count], step, { ...TRUSTED, axis: outer.length, reverse, dtype });
    return states.map((state) => load(state, [...outer, simplify(flatIndex(axes, extents))]));
  });
}

/**
 * The seeds for the sources of `reduction`, within the data axes `outer`. `gradients` are those of its results, where
 * they have one, and `resultOf` gives the value of a result.
 */
export function termSeeds(
  outer: readonly Axis[],
  reduction: Reduction,
  gradients: readonly (Expr | undefined)[],
  resultOf: (position: number) => Expr,
): Adjoint[] {
  const { axes, reducer, sources, where } = reduction;
  const seeds: Adjoint[] = [];
  const general = new Map<number, Expr>();
  for (const [i, gradient] of gradients.entries()) {
    const operation = operationOf(reducer, i);
    if (!gradient) continue;
    if (operation === 'add') seeds.push({ of: sources[i], guard: where, value: gradient });
    else if (operation === 'max' || operation === 'min') {
      const guard = andThen(where, attains(sources[i], resultOf(i)));
      const ties = storedReduction(
        sum,
        { axes, where, term: attains(sources[i], resultOf(i)).cast(gradient.dtype) },
        outer,
      );
      seeds.push({ of: sources[i], guard, value: gradient.div(ties) });
    } else general.set(i, gradient);
  }
  if (general.size === 0) return seeds;

  // Each term keeps its place among the others, so that a reducer which chooses among equal terms chooses just one.
  const [[before, after], term] = [sidesOf(outer, reduction), reducer.right];
  const results = combine(reducer, combine(reducer, before, term), after);
  const ofResults = [...general].map(([i, value]) => ({ of: results[i], guard: bool(true), value }));
  const place = substitution(bind(term, sources));
  for (const { of, guard, value } of adjointsOf(ofResults, { isActive: (leaf) => term.some((each) => each === leaf) }))
    seeds.push({ of: place(of), guard: andThen(where, place(guard)), value: place(value) });
  return seeds;
}
