import { isHalf } from '../ir/dtype.ts';
import { estimateBytes, pointsIn } from '../ir/estimate.ts';
import type { Axis, Expr } from '../ir/expr.ts';
import { areFixed } from '../ir/shape.ts';
import { loadsOf, nodesOf, usesAny } from '../ir/traverse.ts';
import { isKnownAtBuildTime } from '../te/build-time.ts';
import { type Compute, exprsIn } from '../te/definition.ts';
import type { GroupLimits } from '../te/group.ts';
import { factorsOf, isReusedAlong } from '../te/patterns.ts';
import type { Tensor } from '../te/tensor.ts';
import { isAnchor, isContraction, nameOf, reduces } from './facts.ts';
import type { Group, GroupGraph } from './group-graph.ts';
import type { OuterAxes } from './outer-axes.ts';

// To fusion, an attention is any two contractions with reductions over rows between them. It is the one kind of group
// with two tiled stages. Whether its middle is a softmax matters only to schedule/rewrites/running-softmax.ts.

/** The backward pass of an attention has up to four products, which a graph pass has given rows in common. */
const isPreparedAttention = (anchors: readonly Compute[]): boolean =>
  anchors.length > 1 &&
  anchors.every(
    (anchor) => isContraction(anchor) && anchor.labels.kernel && anchor.labels.kernel === anchors[0].labels.kernel,
  );

/** Whether the reductions of a group are a contraction, at least one plain reduction, and a second contraction. */
export function isAttention(members: readonly Compute[]): boolean {
  if (isPreparedAttention(members.filter(isAnchor))) return true;
  const [first, ...between] = members.filter(reduces);
  const last = between.pop();
  return last !== undefined && between.length > 0 && [first, last].every(isContraction) && !between.some(isAnchor);
}

/** Any rows between two products fuse as an attention does, but only an `exp` there makes it one to a reader. */
export function hasSoftmax(members: readonly Compute[]): boolean {
  const between = members.slice(members.findIndex(isAnchor), members.findLastIndex(isAnchor) + 1);
  const formulas = between.flatMap(({ definition: { values, reduction } }) => [
    ...values,
    ...(reduction?.sources ?? []),
  ]);
  return nodesOf(formulas).some((node) => node.kind === 'unary' && node.op === 'exp');
}

/** Each way to see `rows` as the middle of an attention: a product before it, itself, and a product after it. */
export function attentionsAround(graph: GroupGraph, rows: Group): Group[][] {
  if (rows.members.some(isAnchor) || !rows.members.some(reduces)) return [];
  const isOneProduct = ({ members }: Group): boolean => {
    const anchors = members.filter(isAnchor);
    return anchors.length === 1 && isContraction(anchors[0]);
  };
  const [before, after] = [graph.producers(rows), graph.consumers(rows)].map((groups) => groups.filter(isOneProduct));
  return before.flatMap((first) => after.map((second) => [first, rows, second]));
}

/** Whether an attention looks like a softmax whose keys the target takes a tile at a time, whatever their number. */
export function isStreamed(members: readonly Compute[], roots: readonly Compute[], limits: GroupLimits): boolean {
  const reductions = members.filter(reduces).map(({ definition }) => definition);
  if (reductions.length !== 4 || roots.length > 1 || !isAttention(members)) return false;
  const [scores, peak, , result] = reductions;
  const heads = [scores.reduction?.axes ?? [], result.axes.slice(-1)];
  const isNarrow = heads.every((axes) => areFixed(axes) && pointsIn(axes) <= (limits.streamed?.head ?? -1));
  const [greatest] = peak.reduction?.reducer.combined ?? [];
  const isMaximum = greatest.kind === 'binary' && greatest.op === 'max' && greatest.dtype === 'float32';
  const nodes = nodesOf(members.flatMap(({ definition }) => exprsIn(definition)));
  return isNarrow && isMaximum && nodes.some((node) => node.kind === 'unary' && node.op === 'exp');
}

/**
 * Whether a query with keys of its own gains by streaming them. It fills one row of a tile, which costs tensor cores
 * nothing. Without them, three kernels do better, unless they cannot know how to share out the keys.
 */
function streamsAlone([scores, result]: readonly Compute[], limits: GroupLimits): boolean {
  const keys = result.definition.reduction?.axes ?? [];
  const isLong = pointsIn(keys) >= (limits.streamed?.keys ?? Infinity);
  return !areFixed(keys) || (isLong && scores.inputs.every(({ dtype }) => isHalf(dtype)));
}

/** Whether the products of an attention can run a block of rows at a time, each against one whole operand. */
export function checkAttention(
  members: readonly Compute[],
  outer: OuterAxes,
  limits: GroupLimits,
  streams: boolean,
): string | undefined {
  const products = members.filter(isAnchor);
  // Weights that are being trained are inputs. Without a softmax, they are not keys.
  const isWeights = (tensor: Tensor): boolean =>
    isKnownAtBuildTime(tensor) || (tensor.op.kind === 'placeholder' && !hasSoftmax(members));
  for (const product of products) {
    const lastRow = (outer.rowOf.get(product) as Expr[]).at(-1)?.vars.filter(({ kind }) => kind === 'axis') ?? [];
    // Heads of one query each may share keys in groups.
    const isShared = (factor: Expr): boolean =>
      streams ? lastRow.every((axis) => isReusedAlong(factor, axis as Axis)) : !usesAny(factor, lastRow);
    const whole = factorsOf(product.definition)?.filter(isShared) ?? [];
    if (whole.length !== 1 && streams && streamsAlone(products, limits)) continue;
    if (whole.length === 0 && limits.loneQueries && !product.inputs.some(isKnownAtBuildTime)) continue;
    if (whole.length !== 1) return `the rows of ${nameOf(product)} do not share an operand`;
    const weights = loadsOf(whole)
      .map(({ source }) => source as Tensor)
      .filter(isWeights);
    if (weights.some((weight) => estimateBytes(weight) > limits.rowBytes)) {
      return `${nameOf(product)} would read all its weights again for each block of rows`;
    }
  }
  return undefined;
}
