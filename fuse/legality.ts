import type { Factoring } from '../ir/arith/digits.ts';
import { bytesOf } from '../ir/dtype.ts';
import { estimateVolume } from '../ir/estimate.ts';
import type { Expr } from '../ir/expr.ts';
import { isOversized, isUnit } from '../ir/shape.ts';
import { type Compute, isMap, isSequential } from '../te/definition.ts';
import type { GroupLimits } from '../te/group.ts';
import { checkAttention, isAttention, isStreamed } from './attention.ts';
import { objectionTo, worthKeepingIn } from './cost.ts';
import { factsOf, isAnchor, nameOf, outsideInputs, reduces } from './facts.ts';
import { type OuterAxes, sharedOuterAxes, storedElsewhere, withinRows } from './outer-axes.ts';
import { type Candidate, type Placement, placeMembers } from './placement.ts';
import { areSiblingProducts } from './sibling-products.ts';
import { isView } from './views.ts';

/** How a set of stages runs as one kernel. */
export interface GroupPlan extends Candidate, Pick<Placement, 'kept'> {
  /** For a tiled chain: the extents of one tile of its root. */
  readonly tile?: readonly Expr[];
}

export const MAX_MEMBERS = 256;
/** Each reduction of a kernel keeps its accumulators, and then its result, in registers. */
const MAX_REDUCTIONS = 12;

/** Whether the members besides a scan or a scatter are maps that it alone reads, at its own points. */
function checkSequential(
  sequential: Compute,
  members: readonly Compute[],
  roots: readonly Compute[],
): string | undefined {
  const { definition, inferredTag } = sequential;
  if (
    roots.some((root) => root !== sequential) ||
    members.some((stage) => stage !== sequential && !isMap(stage.definition))
  )
    return `${nameOf(sequential)} is a ${inferredTag}, whose steps run in order and store nothing else`;
  const base = members.find((stage) => stage === definition.scatter?.base.op);
  return base && `${nameOf(sequential)} starts as a copy of ${nameOf(base)}, which must be stored`;
}

/** Whether one loop nest can hold the members. The table has said so for each edge, unless `together` overrode it. */
function checkLoops(members: readonly Compute[], roots: readonly Compute[], limits: GroupLimits): string | undefined {
  const sequential = members.find(({ definition }) => isSequential(definition));
  if (sequential) return checkSequential(sequential, members, roots);
  const reductions = members.filter(reduces);
  if (reductions.length > MAX_REDUCTIONS) return `a kernel has registers for at most ${MAX_REDUCTIONS} reductions`;
  const anchor = reductions.find(isAnchor);
  if (!anchor || reductions.length === 1 || isAttention(members)) return undefined;
  if (reductions.length <= limits.siblingProducts && areSiblingProducts(members)) return undefined;
  const other = reductions.findLast((stage) => stage !== anchor) as Compute;
  return `${nameOf(anchor)} needs tiled loops of its own, which ${nameOf(other)} cannot share`;
}

/** A value that a backward pass computes again would be stored after all, if a kernel of the forward pass made it. */
function checkRepeats(members: readonly Compute[]): string | undefined {
  const repeated = members.filter(({ labels }) => labels.isRepeated);
  if (repeated.length === 0) return undefined;
  const isForward = (stage: Compute): boolean =>
    !stage.labels.isRepeated && !stage.labels.origin?.forward && !isView(stage);
  const isSource = (stage: Compute): boolean => repeated.some(({ inputs }) => inputs.some(({ op }) => op === stage));
  const early = members.find(
    (stage) => isForward(stage) && (isSource(stage) || (isAnchor(stage) && repeated.some(isAnchor))),
  );
  return (
    early &&
    `${nameOf(repeated[0])} is computed again for the backward pass, so that it need not be kept from ${nameOf(early)} on`
  );
}

function checkBuffers(members: readonly Compute[], roots: readonly Compute[], limits: GroupLimits): string | undefined {
  const count = outsideInputs(members).length + roots.reduce((total, root) => total + root.outputs.length, 0);
  return count > limits.buffers && members.length > 1 ? `a kernel takes at most ${limits.buffers} buffers` : undefined;
}

/** A longer column of a tensor leaves the cache before the next, which shares its cache lines, is begun. */
const MAX_COLUMN = 4096;

/** Whether the rows of a group are told apart by the innermost axis of `stage`, as the channels of a bias are. */
const hasColumnsAsRows = (stage: Compute, { rowOf }: OuterAxes): boolean =>
  stage.definition.axes.length > 1 && rowOf.get(stage)?.includes(stage.definition.axes.at(-1) as Expr) === true;

function checkRows({ members, roots, outer, spaces, hasRows }: GroupPlan, limits: GroupLimits): string | undefined {
  // A tensor past the limit cannot be stored, so any kernel that avoids that is better than none.
  if (members.some(({ shape }) => isOversized(shape))) return undefined;
  const reductions = members.filter(reduces);
  const rows = estimateVolume(outer.shape);
  const longest = Math.max(...[...spaces.keys()].map((stage) => factsOf(stage).points)) / Math.max(1, rows);
  if (hasRows && rows < limits.parallelism.rows && longest > limits.parallelism.work) {
    return `${nameOf(reductions[0])} has too few rows to keep the machine busy one row at a time`;
  }
  const terms = members.slice(0, members.indexOf(reductions[0])).find((stage) => roots.includes(stage));
  if (hasRows && terms && longest > MAX_COLUMN && hasColumnsAsRows(terms, outer))
    return `${nameOf(terms)} is stored anyway, and ${nameOf(reductions[0])} would have it made in long, narrow columns`;
  const bytes = reductions.reduce(
    (total, stage) =>
      total + estimateVolume((spaces.get(stage) as Factoring).restShape) * bytesOf(stage.outputs[0].dtype),
    0,
  );
  return bytes > limits.rowBytes
    ? `a row of ${nameOf(reductions[0])} would keep ${bytes} bytes, and the limit is ${limits.rowBytes}`
    : undefined;
}

/** Whether the shared outer axes start with the outermost axis of a reduction, so that a row of it is a block of what it reads. */
function hasOuterRows(stage: Compute, { rowOf }: OuterAxes): boolean {
  const outermost = stage.definition.axes.find((axis) => !isUnit(axis));
  return outermost !== undefined && rowOf.get(stage)?.[0] === outermost;
}

/** Why `last` does not fit the loops of `first`. `inner` is the stage that would need axes within a row, if that is the cause. */
function mismatchOf(first: Compute, last: Compute, members: readonly Compute[], inner?: Compute): string {
  const [a, b] = [first, last].map(nameOf);
  if (!reduces(first)) return `${a} and ${b} must both be stored, and have different shapes`;
  const readers = new Set([first]);
  for (const stage of members)
    if (factsOf(stage).reads.some(({ producer }) => readers.has(producer))) readers.add(stage);
  if (!readers.has(last))
    return reduces(last) ? `${a} and ${b} reduce in different loops` : storedElsewhere(last, first);
  if (!inner) return `${b} does not match ${a} element for element, so they cannot share loops`;
  return reduces(inner)
    ? `${b} needs many results of ${a} at once`
    : `${b} uses each result of ${a} many times, and could join only if it used each once`;
}

/** `members`, which are in order, as a group whose stages can share loops, or why they cannot. No estimate has a say. */
export function candidateOf(
  members: readonly Compute[],
  roots: readonly Compute[],
  limits: GroupLimits,
): Candidate | string {
  const refusal = checkLoops(members, roots, limits) ?? checkRepeats(members) ?? checkBuffers(members, roots, limits);
  if (refusal) return refusal;
  const outer = sharedOuterAxes(members, roots);
  if (typeof outer === 'string') return outer;

  const reductions = members.filter(reduces);
  const anchors = reductions.filter(isAnchor);
  const first = reductions[0] ?? roots[0];
  const spaces = new Map<Compute, Factoring>();
  for (const stage of [...reductions, ...roots]) {
    const space = withinRows(outer, stage);
    // Axes within a row are for the reductions and results of a row group, and for an attention's products and results.
    const mayHaveInnerAxes =
      anchors.length === 0
        ? reduces(first) && (!reduces(stage) || hasOuterRows(stage, outer))
        : isAttention(members) && (isAnchor(stage) || !reduces(stage));
    if (!space || (space.restShape.length > 0 && !mayHaveInnerAxes))
      return mismatchOf(first, stage === first ? (members.at(-1) as Compute) : stage, members, space && stage);
    spaces.set(stage, space);
  }

  const hasRows =
    (reductions.length > 1 && !areSiblingProducts(members)) ||
    [...spaces.values()].some(({ restShape }) => restShape.length > 0);
  return { members, roots, outer, spaces, hasRows };
}

/** Plans `members`, which are in order, as one kernel, or says why they cannot or should not be one. */
export function planGroup(
  members: readonly Compute[],
  roots: readonly Compute[],
  limits: GroupLimits,
): GroupPlan | string {
  const candidate = candidateOf(members, roots, limits);
  if (typeof candidate === 'string') return candidate;
  const [{ outer }, spaces] = [candidate, new Map(candidate.spaces)];
  const placement = placeMembers(candidate, worthKeepingIn(candidate));
  if (typeof placement === 'string') return placement;
  const objection = objectionTo(candidate, placement);
  if (objection) return objection;
  const { kept } = placement;
  for (const stage of kept) spaces.set(stage, withinRows(outer, stage) as Factoring);
  const plan = { ...candidate, spaces, kept };
  const streams = isStreamed(members, roots, limits);
  const unfit = isAttention(members) ? checkAttention(members, outer, limits, streams) : undefined;
  return unfit ?? (streams ? undefined : checkRows(plan, limits)) ?? plan;
}
