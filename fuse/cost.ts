import { factorSpace } from '../ir/digits.ts';
import type { Expr } from '../ir/expr.ts';
import type { Compute } from '../te/definition.ts';
import { readsOwnIndex } from '../te/infer-tag.ts';
import { at, factsOf, isView, nameOf, reduces } from './facts.ts';
import { type Frame, withinRows } from './frame.ts';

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

/** The maps of a group that get a buffer for each row, or why the group is not worth forming. */
export function weigh(
  members: readonly Compute[],
  roots: readonly Compute[],
  frame: Frame,
  hasRows: boolean,
): Set<Compute> | string {
  const inside = new Set(members);
  const afterReduction = new Set<Compute>();
  for (const stage of members) {
    if (
      factsOf(stage).reads.some(
        ({ producer }) => inside.has(producer) && (reduces(producer) || afterReduction.has(producer)),
      )
    ) {
      afterReduction.add(stage);
    }
  }

  const usesOf = new Map<Compute, Use[]>(members.map((stage) => [stage, []]));
  const kept = new Set<Compute>();
  let [copies, repeated, operandCost, largest, busiest] = [0, 0, 0, 0, 0];
  let worst = { stage: members[0], waste: 0, times: 1 };
  for (const stage of members.toReversed()) {
    const { reads, cost, volume, points, canFault, isTable, loops } = factsOf(stage);
    const own: Use = { owner: stage, indices: stage.definition.axes, evaluations: points, isGuarded: false };
    let uses = usesOf.get(stage) as Use[];
    const isRoot = roots.includes(stage);
    // Without rows all results are one stage, which computes an element once however many of them need it.
    if (isRoot && (hasRows || uses.length === 0)) uses = [...uses, own];
    if (reduces(stage)) uses = [own];
    else if (hasRows && isWorthKeeping(stage, uses, afterReduction.has(stage), inside) && withinRows(frame, stage)) {
      kept.add(stage);
      uses = [own];
    } else if (!hasRows && uses.every(({ owner }) => !reduces(owner)) && frame.rowOf.has(stage))
      uses = uses.slice(0, 1);

    const covers = ({ owner, indices, isGuarded }: Use): boolean =>
      !isGuarded && (owner === stage || factorSpace(factsOf(owner).loops, indices, stage.shape) !== undefined);
    if (canFault && !isRoot && !uses.some(covers))
      return `${nameOf(stage)} must check every index, also those that its readers skip`;

    const isInPlace = ({ owner, indices }: Use): boolean =>
      !hasRows && !reduces(owner) && readsOwnIndex(indices, owner.definition.axes);
    if (isTable && !uses.every(isInPlace))
      return `${nameOf(stage)} shares work between neighbouring elements, which other loops would undo`;

    const isOperand = !reduces(stage) && uses.some(({ owner }) => isContraction(owner));
    if (isOperand) operandCost += cost;
    if (operandCost > OPERAND_COST)
      return `${nameOf(stage)} is too costly to redo for each block of a product or convolution`;
    const evaluations = isOperand ? volume : uses.reduce((total, use) => total + use.evaluations, 0);
    const waste = cost * Math.max(0, evaluations - points);
    if (waste > 0) largest = Math.max(largest, volume);
    if (waste > worst.waste) worst = { stage, waste, times: Math.round(evaluations / volume) };
    repeated += waste;
    if (loops.length > 0 && uses.includes(own)) busiest = Math.max(busiest, points);
    copies += uses.length;
    if (copies > MAX_COPIES) return `${nameOf(stage)} would be written out at too many different indices`;

    for (const { producer, indices, isElemwise, isGuarded } of reads) {
      const theirs = usesOf.get(producer);
      const share = isGuarded && !reduces(stage) ? Math.min(1, factsOf(producer).volume / volume) : 1;
      for (const use of theirs ? uses : []) {
        const where = isElemwise ? use.indices : at(stage, indices, use.indices);
        if (theirs?.some((other) => other.owner === use.owner && other.indices.every((index, i) => index === where[i])))
          continue;
        theirs?.push({
          owner: use.owner,
          indices: where,
          evaluations: use.evaluations * share,
          isGuarded: use.isGuarded || isGuarded,
        });
      }
    }
  }
  const allowed = KERNEL_COST + ROUND_TRIP_COST * largest + HIDDEN_COST * busiest;
  return repeated <= allowed
    ? kept
    : `${nameOf(worst.stage)} would be computed about ${worst.times} times for each of its elements`;
}
