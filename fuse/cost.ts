import { type Factoring, factorSpace } from '../ir/digits.ts';
import type { Expr } from '../ir/expr.ts';
import { sameShape } from '../ir/shape.ts';
import { proves, simplify } from '../ir/simplify.ts';
import type { Compute } from '../te/definition.ts';
import { readsOwnIndex } from '../te/infer-tag.ts';
import { atElement, factsOf, nameOf, type Read, reduces } from './facts.ts';
import { type Frame, withinRows } from './frame.ts';
import { isView } from './views.ts';

// Inlining a producer repeats its arithmetic wherever it is read. This counts the repeats, keeps in a row's buffer
// the maps that a row would otherwise repeat, and says no when what is left costs more than the traffic saved.

/** One place where a stage's formula ends up: in the loops of `owner`, at `indices`. */
interface Use {
  readonly owner: Compute;
  readonly indices: readonly Expr[];
  readonly evaluations: number;
  readonly isGuarded: boolean;
}

/** What storing an element and loading it again costs, and what one more kernel does, in additions. */
const ROUND_TRIP_COST = 4;
const KERNEL_COST = 2048;
/** Arithmetic per element that hides behind the memory traffic of any kernel. */
const HIDDEN_COST = 2;
/** A contraction's operands are prepared again for each block of results, so only this much may be done to them. */
const OPERAND_COST = 8;
const MAX_COPIES = 1024;

const isContraction = (stage: Compute): boolean => factsOf(stage).pattern === 'contraction';

function isWorthKeeping(
  stage: Compute,
  uses: readonly Use[],
  afterReduction: boolean,
  inside: ReadonlySet<Compute>,
): boolean {
  const { cost, volume, reads } = factsOf(stage);
  if (isView(stage)) return false;
  if (uses.some(({ owner }) => isContraction(owner))) return afterReduction;
  if (cost === 0 || uses.reduce((total, use) => total + use.evaluations, 0) <= volume) return false;
  // Centring a row takes one load and one operation: no more than reading it back.
  const isShift = cost === 1 && reads.some(({ producer }) => inside.has(producer) && factsOf(producer).volume < volume);
  return !isShift;
}

/** Whether a buffer of one row would hold all that `uses` read. A result may have rows that its readers cross. */
function isReadWithinRows(stage: Compute, uses: readonly Use[], frame: Frame): boolean {
  const rowOf = (member: Compute): readonly Expr[] => frame.rowOf.get(member) as Expr[];
  const staysInRow = ({ owner, indices }: Use): boolean =>
    owner === stage || atElement(stage, rowOf(stage), indices).every((index, i) => index === simplify(rowOf(owner)[i]));
  return withinRows(frame, stage) !== undefined && uses.every(staysInRow);
}

/** The members that read a reduction of the group, directly or not. */
function downstreamOfReductions(members: readonly Compute[]): Set<Compute> {
  const [inside, found] = [new Set(members), new Set<Compute>()];
  for (const stage of members) {
    const follows = ({ producer }: Read): boolean => inside.has(producer) && (reduces(producer) || found.has(producer));
    if (factsOf(stage).reads.some(follows)) found.add(stage);
  }
  return found;
}

const inOwnLoops = (stage: Compute): Use => ({
  owner: stage,
  indices: stage.definition.axes.map(simplify),
  evaluations: factsOf(stage).points,
  isGuarded: false,
});

/** Results with rows of one shape are stored by one loop nest, which computes what they share only once. */
function asResult(root: Compute, { roots, frame, spaces }: Candidate): Use {
  const spaceOf = (stage: Compute): Factoring => spaces.get(stage) as Factoring;
  const owner = roots.find(
    (other) => !reduces(other) && sameShape(spaceOf(other).restShape, spaceOf(root).restShape),
  ) as Compute;
  return {
    ...inOwnLoops(owner),
    indices: spaceOf(root).pointAt(frame.rowOf.get(owner) as Expr[], spaceOf(owner).rest),
  };
}

function addUse(uses: Use[], use: Use): void {
  const twin = uses.findIndex(
    ({ owner, indices }) => owner === use.owner && indices.every((index, i) => index === use.indices[i]),
  );
  if (twin < 0) uses.push(use);
  else if (uses[twin].isGuarded) uses[twin] = use;
}

/** Why `stage` cannot be written out at `uses`, whatever that would cost. */
function obstacle(stage: Compute, uses: readonly Use[], hasRows: boolean): string | undefined {
  const { canFault, isTable } = factsOf(stage);
  // A reader that repeats the stage a symbolic number of times may not read it at all.
  const mayBeSkipped = (repeats: Expr): boolean => !stage.shape.includes(repeats) && !proves(repeats.gt(0));
  const covers = ({ owner, indices, isGuarded }: Use): boolean =>
    !isGuarded &&
    (owner === stage ||
      factorSpace(factsOf(owner).loops, indices, stage.shape)?.restShape.some(mayBeSkipped) === false);
  if (canFault && !uses.some(covers))
    return `${nameOf(stage)} must check every index, also those that its readers skip`;
  const isInPlace = ({ owner, indices }: Use): boolean =>
    !hasRows && !reduces(owner) && readsOwnIndex(indices, owner.definition.axes);
  return isTable && !uses.every(isInPlace)
    ? `${nameOf(stage)} is a transform whose neighbouring elements share work, so it needs loops of its own`
    : undefined;
}

/** A group that is legal, before it is known to be worth forming. */
export interface Candidate {
  /** Producers first. */
  readonly members: readonly Compute[];
  /** The members whose results something else needs. */
  readonly roots: readonly Compute[];
  readonly frame: Frame;
  /** The reductions and the roots, and in a plan also the kept maps, each as rows times its elements in a row. */
  readonly spaces: ReadonlyMap<Compute, Factoring>;
  /** Whether it has several reductions, or several elements in a row. If not, what follows a reduction is its epilogue. */
  readonly hasRows: boolean;
}

/** The maps of a group that get a buffer for each row, or why the group is not worth forming. */
export function weigh(group: Candidate): Set<Compute> | string {
  const { members, roots, frame, hasRows } = group;
  const [inside, late, kept] = [new Set(members), downstreamOfReductions(members), new Set<Compute>()];
  const usesOf = new Map<Compute, Use[]>(members.map((stage) => [stage, []]));
  let [copies, repeated, operandCost, largest, busiest] = [0, 0, 0, 0, 0];
  let worst = { stage: members[0], waste: 0, times: 1 };
  for (const stage of members.toReversed()) {
    const { reads, cost, volume, points } = factsOf(stage);
    let uses = usesOf.get(stage) as Use[];
    if (roots.includes(stage) && !reduces(stage)) addUse(uses, asResult(stage, group));
    if (
      !reduces(stage) &&
      hasRows &&
      isWorthKeeping(stage, uses, late.has(stage), inside) &&
      isReadWithinRows(stage, uses, frame)
    )
      kept.add(stage);
    if (reduces(stage) || kept.has(stage)) uses = [inOwnLoops(stage)];
    const refusal = obstacle(stage, uses, hasRows);
    if (refusal) return refusal;

    const isOperand = !reduces(stage) && uses.some(({ owner }) => isContraction(owner));
    if (isOperand) operandCost += cost;
    if (operandCost > OPERAND_COST)
      return `${nameOf(stage)} is too costly to redo for each block of a product or convolution`;
    copies += uses.length;
    if (copies > MAX_COPIES) return `${nameOf(stage)} would be written out at too many different indices`;
    const evaluations = isOperand ? volume : uses.reduce((total, use) => total + use.evaluations, 0);
    const waste = cost * Math.max(0, evaluations - points);
    if (waste > 0) largest = Math.max(largest, volume);
    if (waste > worst.waste) worst = { stage, waste, times: Math.round(evaluations / volume) };
    repeated += waste;
    busiest = Math.max(busiest, ...uses.map(({ owner }) => factsOf(owner).points));

    for (const { producer, indices, isElemwise, isGuarded } of reads.filter((read) => inside.has(read.producer))) {
      const share = isGuarded && !reduces(stage) ? Math.min(1, factsOf(producer).volume / volume) : 1;
      for (const use of uses) {
        const where = isElemwise ? use.indices : atElement(stage, indices, use.indices);
        const inherited = {
          indices: where,
          evaluations: use.evaluations * share,
          isGuarded: use.isGuarded || isGuarded,
        };
        addUse(usesOf.get(producer) as Use[], { owner: use.owner, ...inherited });
      }
    }
  }
  const allowed = KERNEL_COST + ROUND_TRIP_COST * largest + HIDDEN_COST * busiest;
  return repeated <= allowed
    ? kept
    : `${nameOf(worst.stage)} would be computed about ${worst.times} times for each of its elements`;
}
