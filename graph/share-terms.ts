import { simplify } from '../ir/arith/simplify.ts';
import { constantOf, int, load, selectCase } from '../ir/construct.ts';
import { estimateVolume } from '../ir/estimate.ts';
import { type Axis, type Expr, Value } from '../ir/expr.ts';
import { isFloatFunction } from '../ir/operations.ts';
import { joinReducers } from '../ir/reducer.ts';
import { bind, nodesOf, postOrder, substitution, uses, usesAny } from '../ir/traverse.ts';
import { axesFor } from '../te/compute.ts';
import { Compute, computeOf, isMap, isSequential, producersOf, type Reduction } from '../te/definition.ts';
import type { Tensor } from '../te/tensor.ts';
import type { Graph } from './graph.ts';
import { rewriteStages } from './rewrite.ts';

// The force on a body has three components, and each sums the same costly term for every other body. As one reduction
// of a tuple, the three compute that term once, and it need not be stored.

/** A tuple of more sums than this would not fit in registers. */
const MAX_SUMS = 6;

const isCostly = (expr: Expr): boolean =>
  (expr.kind === 'unary' && isFloatFunction(expr.op)) ||
  (expr.kind === 'binary' && ['div', 'pow', 'atan2'].includes(expr.op));

/** Whether `tensor` is a costly formula of much smaller tensors, as a term for each pair of bodies is. */
function isCostlyExpansion(tensor: Tensor): boolean {
  const size = estimateVolume(tensor.shape);
  const isLarge = ({ shape }: { readonly shape: Tensor['shape'] }): boolean => 4 * estimateVolume(shape) > size;
  const isOpen = (stage: Compute): boolean => isMap(stage.definition) && isLarge(stage) && !stage.labels.isBoundary;
  const last = computeOf(tensor);
  if (!last || !isOpen(last)) return false;
  const maps = postOrder([last], ({ inputs }) => producersOf(inputs).filter(isOpen));
  const sources = maps.flatMap(({ inputs }) => inputs).filter(({ op }) => !maps.includes(op as Compute));
  return !sources.some(isLarge) && maps.some(({ definition }) => nodesOf(definition.values).some(isCostly));
}

/** Whether every point of `axis` reduces some costly term that does not depend on it. */
function sharesTerm(axis: Axis, { axes, sources, where }: Reduction): boolean {
  const count = (constantOf(axis.extent) ?? 0) * sources.length;
  if (count <= sources.length || count > MAX_SUMS || uses(where, axis)) return false;
  return nodesOf(sources).some(
    (term) =>
      usesAny(term, axes) &&
      !uses(term, axis) &&
      (isCostly(term) || (term.kind === 'load' && isCostlyExpansion(term.source as Tensor))),
  );
}

/** `stage` as one reduction for all points of `axis`, and a map that picks each point's result. */
function unrolled({ definition, labels, shape }: Compute, reduction: Reduction, axis: Axis): readonly Tensor[] {
  const points = Array.from({ length: constantOf(axis.extent) as number }, (_, point) => {
    const results = reduction.results.map(({ name, dtype }) => new Value(name, dtype));
    const place = substitution(bind([axis, ...reduction.results], [int(point), ...results]));
    const at = (expr: Expr): Expr => simplify(place(expr));
    return { results, sources: reduction.sources.map(at), values: definition.values.map(at) };
  });
  const tuple = new Compute(
    {
      axes: definition.axes.filter((other) => other !== axis),
      values: points.flatMap(({ values }) => values),
      reduction: {
        ...reduction,
        reducer: joinReducers(points.map(() => reduction.reducer)),
        sources: points.flatMap(({ sources }) => sources),
        results: points.flatMap(({ results }) => results),
      },
    },
    labels,
  );
  const [axes, position, count] = [axesFor(shape), definition.axes.indexOf(axis), definition.values.length];
  const values = definition.values.map((_, value) =>
    selectCase(
      axes[position],
      points.map((_, point) => load(tuple.outputs[point * count + value], axes.toSpliced(position, 1))),
    ),
  );
  return new Compute({ axes, values }, { name: labels.name, origin: labels.origin }).outputs;
}

/** Makes one loop of the reductions along a short axis that share a costly term. */
export function shareTerms(graph: Graph): Graph {
  return rewriteStages(graph, (stage) => {
    const { definition, labels } = stage;
    const { reduction } = definition;
    if (!reduction || isSequential(definition) || labels.widerTag || labels.isBoundary) return undefined;
    const axis = definition.axes.findLast((each) => sharesTerm(each, reduction));
    return axis && unrolled(stage, reduction, axis);
  });
}
