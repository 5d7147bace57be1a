import type { Graph } from '../../graph/graph.ts';
import { rewriteStages } from '../../graph/rewrite.ts';
import { type Row, rowAlong } from '../../graph/rows.ts';
import { sourcesOf } from '../../graph/sources.ts';
import { binary, bool, ifThenElse, isConstant, load } from '../../ir/construct.ts';
import { estimate, pointsIn } from '../../ir/estimate.ts';
import { Axis, type Expr } from '../../ir/expr.ts';
import { dimension } from '../../ir/shape.ts';
import { uses } from '../../ir/traverse.ts';
import { isWeight } from '../../te/build-time.ts';
import { axesFor } from '../../te/compute.ts';
import { Compute, computeOf } from '../../te/definition.ts';
import { factorsOf } from '../../te/patterns.ts';
import type { Tensor } from '../../te/tensor.ts';
import { MIN_SIDE } from '../gpu/rules/block-tiles.ts';
import { UNSIGNED_SHIFT } from '../gpu/zero-points.ts';

// One instruction multiplies four pairs of signed bytes and adds the products. So four neighbours along a product's
// reduction are packed into each word, which also makes its tiles in shared memory a quarter as large.

const WAYS = 4;

/** The byte that a factor widens, as `moveZeroPoints` leaves it: a signed one, or an unsigned one that it shifts. */
function byteIn(factor: Expr): Expr | undefined {
  const isShifted = factor.kind === 'binary' && factor.op === 'sub' && isConstant(factor.b, UNSIGNED_SHIFT);
  const widened = isShifted ? factor.a : factor;
  return widened.kind === 'cast' && widened.a.dtype === (isShifted ? 'uint8' : 'int8') ? widened.a : undefined;
}

/** The eight bits of the signed byte that `byte` stands for. */
const bitsOf = (byte: Expr): Expr =>
  byte.dtype === 'int8' ? byte.cast('int32').and(0xff) : byte.cast('int32').xor(UNSIGNED_SHIFT);

/** A copy of a row's tensor in `words`. The last is filled up with zeros. */
function packed({ read, position }: Row, words: Expr): Tensor {
  const source = read.source as Tensor;
  const axes = axesFor(source.shape.with(position, words));
  const bytes = Array.from({ length: WAYS }, (_, i) => {
    const at = axes[position].mul(WAYS).add(i);
    const bits = bitsOf(load(source, (axes as readonly Expr[]).with(position, at)));
    return ifThenElse(at.lt(source.shape[position]), bits, 0).shiftLeft(8 * i);
  });
  const labels = { name: `${source.name}.words`, origin: computeOf(source)?.labels.origin };
  return new Compute({ axes, values: [bytes.reduce((a, b) => a.or(b))] }, labels).outputs[0];
}

/** The values of `byte` at the points of `axis` that `word` covers. */
function wordOf(byte: Expr, axis: Axis, word: Axis): Expr | undefined {
  if (!uses(byte, axis)) return bitsOf(byte).mul(0x01010101);
  if (byte.kind === 'select' && !uses(byte.condition, axis)) {
    const [a, b] = [byte.a, byte.b].map((arm) => wordOf(arm, axis, word));
    return a && b && ifThenElse(byte.condition, a, b);
  }
  const row = rowAlong(byte, axis);
  return row && load(packed(row, word.extent), row.read.indices.with(row.position, word));
}

function rewrite({ definition, outputs, labels }: Compute): readonly Tensor[] | undefined {
  const { axes, reduction } = definition;
  const factors: readonly Expr[] = factorsOf(definition) ?? [];
  const bytes = factors.flatMap((factor) => byteIn(factor) ?? []);
  const isReused = (byte: Expr): boolean => pointsIn(axes.filter((axis) => !uses(byte, axis))) >= MIN_SIDE;
  // What reads only weights may be computed on wasm, whose `quadDot` takes no negative bytes on the right.
  if (
    bytes.length < 2 ||
    reduction?.where !== bool(true) ||
    !bytes.every(isReused) ||
    sourcesOf(outputs).every(isWeight)
  )
    return undefined;
  if (factors[0].dtype !== 'int32' || reduction.sources[0] !== factors[0].mul(factors[1])) return undefined;
  // One factor must be a plain row, whose zeros cancel whatever the other has past its end.
  for (const axis of reduction.axes.filter(
    (each) => estimate(each.extent) > 2 && bytes.some((byte) => rowAlong(byte, each)),
  )) {
    const word = new Axis(`${axis.name}.word`, dimension(axis.extent.ceilDiv(WAYS)));
    const [a, b] = bytes.map((byte) => wordOf(byte, axis, word));
    if (!a || !b) continue;
    const packedAxes = reduction.axes.map((each) => (each === axis ? word : each));
    return new Compute(
      { ...definition, reduction: { ...reduction, axes: packedAxes, sources: [binary('quadDot', a, b)] } },
      labels,
    ).outputs;
  }
  return undefined;
}

/** Has products and convolutions of bytes take four terms at a time. */
export const packBytes = (graph: Graph): Graph => rewriteStages(graph, rewrite);
