import type { Graph } from '../../../graph/graph.ts';
import { isPinned } from '../../../graph/node-names.ts';
import { rewriteStages } from '../../../graph/rewrite.ts';
import { simplify } from '../../../ir/arith/simplify.ts';
import { bool, constantOf, int, load } from '../../../ir/construct.ts';
import { isFloat } from '../../../ir/dtype.ts';
import { estimateVolume, pointsIn } from '../../../ir/estimate.ts';
import { Axis, type Expr, Value } from '../../../ir/expr.ts';
import { areFixed } from '../../../ir/shape.ts';
import { bind, loadsOf, substitution, uses } from '../../../ir/traverse.ts';
import { CONTRACTION } from '../../../tags/refined.ts';
import { isKnownAtBuildTime } from '../../../te/build-time.ts';
import { Compute, type Reduction } from '../../../te/definition.ts';
import { factorsOf, productAxes, refinedTagOf } from '../../../te/patterns.ts';
import type { Tensor } from '../../../te/tensor.ts';

// The gradient of a layer's weights has few results, and sums over the whole batch for each. Every register tile would
// stream both operands from memory, and there would be too few tiles for the threads. As in a GPU's split-K, the sum is
// cut into chunks that fit in the cache. Their results are a batch of products, which a plain sum then adds up.

/** A shorter sum fits in the cache as it is. */
const MIN_TERMS = 4096;
/** About the terms of one chunk. */
const CHUNK_TERMS = 512;

/** Where to cut a sum: each chunk has `length` points of `axis`, all of the axes after it, and one of those before. */
interface Cut {
  readonly axis: Axis;
  readonly length: number;
}

/** The cut whose chunks are nearest to `CHUNK_TERMS`, of those that divide evenly and leave at least `fewest` terms. */
function chooseCut(axes: readonly Axis[], fewest: number): Cut | undefined {
  const cuts = axes.flatMap((axis, i) => {
    const inner = axes.slice(i + 1);
    const extent = constantOf(axis.extent) ?? 1;
    const lengths = Array.from({ length: Math.min(extent, MIN_TERMS) }, (_, j) => j + 1);
    // A chunk of a free size could be too short to pay for its results.
    return lengths
      .filter((length) => extent % length === 0 && areFixed(inner))
      .map((length) => ({ axis, length, terms: length * pointsIn(inner) }));
  });
  const misfit = ({ terms }: { terms: number }): number => Math.abs(Math.log(terms / CHUNK_TERMS));
  return cuts
    .filter(({ terms }) => terms >= fewest && 2 * terms <= pointsIn(axes))
    .sort((a, b) => misfit(a) - misfit(b))[0];
}

function split({ definition, labels }: Compute, reduction: Reduction, { axis, length }: Cut): readonly Tensor[] {
  const position = reduction.axes.indexOf(axis);
  const count = simplify(axis.extent.floorDiv(length));
  const chunks = [...reduction.axes.slice(0, position), new Axis(`${axis.name}.chunk`, count)];
  const within = length > 1 ? [new Axis(axis.name, int(length))] : [];
  const outer = [...chunks, ...definition.axes];
  const own = outer.map(({ name, extent }) => new Axis(name, extent));
  const indices: Expr[] = own;
  const index = own[position].mul(length).add(within[0] ?? 0);
  const place = substitution(bind(outer.with(position, axis), indices.with(position, index)));
  const results = reduction.results.map(({ name, dtype }) => new Value(name, dtype));
  const axes = [...within, ...reduction.axes.slice(position + 1)];
  const sources = reduction.sources.map((source) => simplify(place(source)));
  const parts = new Compute(
    { axes: own, values: results, reduction: { ...reduction, axes, sources, results } },
    { name: labels.name, origin: labels.origin, part: 'chunks' },
  );
  const total = { ...reduction, axes: chunks, sources: [load(parts.outputs[0], outer)] };
  return new Compute({ ...definition, reduction: total }, { ...labels, declaredTag: undefined }).outputs;
}

/** Whether a stage is a long sum of products, down the columns of two tensors that only the run knows. */
function sumsDownColumns(stage: Compute, { axes, sources, where }: Reduction): boolean {
  const { definition, inputs } = stage;
  const terms = pointsIn(axes);
  if (terms < MIN_TERMS || where !== bool(true) || !areFixed(definition.axes)) return false;
  if (refinedTagOf(stage) !== CONTRACTION || !isFloat(sources[0].dtype) || inputs.some(isKnownAtBuildTime))
    return false;
  // An attention, which must stay in one piece, sums along its rows or has about as many of them as terms.
  const [left, right] = factorsOf(definition) as readonly Expr[];
  const { rows, columns } = productAxes(definition.axes, [left], [right]);
  const isAlongRows = loadsOf(sources).some(({ indices }) => indices.slice(-1).some((index) => uses(index, axes[0])));
  return !isAlongRows && 2 * Math.max(pointsIn(rows), pointsIn(columns)) <= terms;
}

/** Cuts the long sums of products that have few results into chunks. */
export function splitSums(graph: Graph): Graph {
  return rewriteStages(graph, (stage) => {
    const { axes, reduction } = stage.definition;
    if (!reduction || stage.labels.kernel || isPinned(graph, stage) || !sumsDownColumns(stage, reduction))
      return undefined;
    // The chunks' results must take much less room than the operands.
    const operands = loadsOf(reduction.sources).reduce((sum, { source }) => sum + estimateVolume(source.shape), 0);
    const cut = chooseCut(reduction.axes, (4 * pointsIn(reduction.axes) * pointsIn(axes)) / operands);
    return cut && split(stage, reduction, cut);
  });
}
