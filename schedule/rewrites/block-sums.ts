import { asValue, bool, load } from '../../ir/construct.ts';
import { Axis, type Expr, Value } from '../../ir/expr.ts';
import { isSum, sumOf } from '../../ir/reducer.ts';
import { extentsOf, volume } from '../../ir/shape.ts';
import { bind, substitution, uses } from '../../ir/traverse.ts';
import { isFormulaKnown } from '../../te/build-time.ts';
import { Compute } from '../../te/definition.ts';
import type { AssembledGroup } from '../../te/group.ts';
import { scaledDotIn } from '../../te/patterns.ts';
import { withStages } from './stages.ts';

// Quantised weights have a scale for each block of terms, which need not be applied to every term:
//   Σ_b Σ_k x[b,k] · level[b,k] · scale[b]  =  Σ_b scale[b] · (Σ_k x[b,k] · level[b,k])
// Where both factors are integers, so is the inner sum.

/** A term as `(inner + offset) * scale`, where only `inner` depends on `last`, the innermost reduction axis. */
function scaledTerm(term: Expr, last: Axis): { inner: Expr; offset?: Expr; scale?: Expr } {
  const integers = scaledDotIn(term);
  if (integers) return { ...integers, inner: integers.dot };
  if (term.kind !== 'binary' || term.op !== 'mul') return { inner: term };
  const { a: x, b: weight } = term;
  const isScaled = weight.kind === 'binary' && weight.op === 'mul' && isFormulaKnown(weight);
  return isScaled && weight.b.touchesMemory && uses(weight.a, last) && !uses(weight.b, last)
    ? { inner: x.mul(weight.a), scale: weight.b }
    : { inner: term };
}

/** `count * offset`. A product's first factor takes the count, since it is one number for a whole row of results. */
const multipleOf = (offset: Expr, count: Expr): Expr =>
  offset.kind === 'binary' && offset.op === 'mul' ? offset.a.mul(count).mul(offset.b) : offset.mul(count);

/** A product with scales as two stages: the sum of each block, with the blocks as its last axes, and the scaled total. */
export function sumByBlocks(group: AssembledGroup): AssembledGroup | undefined {
  const [original] = group.stages;
  const { axes, reduction } = original.definition;
  if (!reduction || reduction.axes.length < 2 || reduction.where !== bool(true)) return undefined;
  const terms = reduction.sources.map((term) => scaledTerm(term, reduction.axes.at(-1) as Axis));
  const shared = terms.flatMap(({ offset, scale }) => [offset ?? [], scale ?? []].flat());
  const blocks = reduction.axes.filter((axis) => shared.some((part) => uses(part, axis)));
  if (blocks.length === 0 || !terms.every((_, i) => isSum(reduction.reducer, i))) return undefined;

  const outer = [...axes, ...blocks];
  const own = outer.map(({ name, extent }) => new Axis(name, extent));
  const sources = terms.map(({ inner }) => substitution(bind(outer, own))(inner));
  const results = sources.map(({ dtype }) => new Value('block', dtype));
  const within = {
    reducer: sumOf(sources.map(({ dtype }) => dtype)),
    axes: reduction.axes.filter((axis) => !blocks.includes(axis)),
    sources,
    where: bool(true),
    results,
  };
  const sums = new Compute({ axes: own, values: results, reduction: within }, { name: `${original.name}.block` });
  const count = asValue(volume(extentsOf(within.axes)));
  const scaled = terms.map(({ offset, scale }, i) => {
    const sum = load(sums.outputs[i], outer).cast(reduction.sources[i].dtype);
    const whole = offset ? sum.add(multipleOf(offset, count.cast(sum.dtype))) : sum;
    return scale ? whole.mul(scale) : whole;
  });
  const root = new Compute(
    { ...original.definition, reduction: { ...reduction, axes: blocks, sources: scaled } },
    original.labels,
  );
  const rewritten = withStages(group, [sums, root], axes.length, [{ original, root, originalIndices: (at) => at }]);
  return { ...rewritten, operands: group.operands };
}
