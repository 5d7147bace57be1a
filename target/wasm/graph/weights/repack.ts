import type { Graph } from '../../../../graph/graph.ts';
import { overConstants } from '../../../../graph/known-values.ts';
import { type GraphPass, rewriteStages } from '../../../../graph/rewrite.ts';
import { rowAlong } from '../../../../graph/rows.ts';
import { bool, constantOf, int, isConstant } from '../../../../ir/construct.ts';
import { pointsIn } from '../../../../ir/estimate.ts';
import { type Expr, Value } from '../../../../ir/expr.ts';
import { sumOf } from '../../../../ir/reducer.ts';
import { bind, canFault, substitution, uses, usesAny } from '../../../../ir/traverse.ts';
import { isFormulaComputedAhead, isFormulaKnown } from '../../../../te/build-time.ts';
import { Compute, type Definition, isSequential, type Reduction } from '../../../../te/definition.ts';
import { factorsOf, isWindowed } from '../../../../te/patterns.ts';
import type { Tensor } from '../../../../te/tensor.ts';
import { quantizedAlong } from './activations.ts';
import { formatOf, MIN_BLOCK } from './format.ts';
import { RowCopies } from './row-copies.ts';
import { Repacking, type Terms, times } from './terms.ts';

// Gives every product with quantised weights one of three forms, whatever the model's own: four terms at a time or two,
// as integers, where the other factor is quantised too, and else one at a time.

/** A sum of products of which one factor is a formula of narrow constants. */
export interface NarrowProduct {
  readonly activation: Expr;
  /** With all its maps inlined. */
  readonly weight: Expr;
}

export function narrowProductOf(definition: Definition): NarrowProduct | undefined {
  const factors = factorsOf(definition) ?? [];
  const [weight, activation] = isFormulaKnown(factors[1] ?? int(0)) ? factors.toReversed() : factors;
  if (!weight || isSequential(definition) || definition.reduction?.where !== bool(true)) return undefined;
  const hasColumns = definition.axes.some((axis) => uses(weight, axis) && !uses(activation, axis));
  const isNarrow = isFormulaKnown(weight) && !isFormulaComputedAhead(weight) && !isFormulaKnown(activation);
  if (!hasColumns || !isNarrow || isWindowed(definition, weight)) return undefined;
  const formula = overConstants(weight);
  return canFault(formula) ? undefined : { activation, weight: formula };
}

/** The stage as a sum of `terms`. The scales that all terms of a result share come after the sum. */
function summing({ definition, labels }: Compute, { axes, product, offset, scales }: Terms): Compute {
  const [old] = (definition.reduction as Reduction).results;
  const [inside, after] = [true, false].map((is) => scales.filter((scale) => usesAny(scale, axes) === is));
  const scaled = (): Expr => {
    if (product.dtype === old.dtype) return product.operands[0].mul(times(product.operands[1], inside));
    return times(offset ? product.cast(old.dtype).add(offset) : product.cast(old.dtype), inside);
  };
  const term = inside.length > 0 ? scaled() : product;
  const result = new Value(old.name, term.dtype);
  const values = definition.values.map(substitution(bind([old], [times(result.cast(old.dtype), after)])));
  const reduction = { reducer: sumOf([term.dtype]), axes, sources: [term], where: bool(true), results: [result] };
  return new Compute({ ...definition, values, reduction }, labels);
}

/** How many activations share a step, where the weights have no blocks to follow. */
const USUAL_BLOCK = 32;

function rewrite(stage: Compute, copies: RowCopies, mayRound: boolean): readonly Tensor[] | undefined {
  const { definition } = stage;
  const { activation, weight } = narrowProductOf(definition) ?? {};
  if (!activation || !weight || !['float32', 'int32'].includes(weight.dtype)) return undefined;
  const [axis] = (definition.reduction as Reduction).axes
    .filter((each) => uses(weight, each) && uses(activation, each) && (constantOf(each.extent) as number) >= MIN_BLOCK)
    .toSorted((a, b) => pointsIn([b]) - pointsIn([a]));
  if (!axis) return undefined;
  const repackingFor = (scales?: readonly Expr[]): Repacking | undefined => {
    const format = formatOf(weight, axis, scales);
    return format && new Repacking(definition, axis, format, copies);
  };
  const asIntegers = (factor: Expr | undefined): Terms | undefined => {
    const x = factor && quantizedAlong(factor, axis);
    const repacking = x && repackingFor(x.scales);
    return repacking && (repacking.inQuads(x) ?? repacking.inPairs(x));
  };
  const rounded = (): Expr | undefined => {
    const [row, format] = [rowAlong(activation, axis), formatOf(weight, axis)];
    if (!mayRound || !row || !format || activation.dtype !== 'float32') return undefined;
    return copies.rounded(row, isConstant(format.block.extent, 1) ? USUAL_BLOCK : pointsIn([format.within]));
  };
  const terms = asIntegers(activation) ?? asIntegers(rounded()) ?? repackingFor()?.oneByOne(activation);
  return terms && summing(stage, terms).outputs;
}

/**
 * Repacks the quantised weights of products and convolutions, so that they widen in registers. `mayRound` lets their
 * other factor round to 8 bits.
 */
export function repackWeights(mayRound: boolean): GraphPass {
  const run = (graph: Graph): Graph => {
    const copies = new RowCopies();
    return rewriteStages(graph, (stage) => rewrite(stage, copies, mayRound));
  };
  return { name: 'repack-weights', run };
}
