import { type Compute, isSequential } from '../te/definition.ts';
import { readsOwnIndex } from '../te/infer-tag.ts';
import { multipliesPacked } from '../te/patterns.ts';
import { factsOf, isContraction, nameOf, type Read, reduces, widensWeights } from './facts.ts';
import type { Candidate, Placement, Use } from './placement.ts';
import { isView } from './views.ts';

// Inlining a producer repeats its arithmetic wherever it is read. This counts the repeats, prefers a row's buffer for
// the maps that a row would otherwise repeat, and says no when what is left costs more than the traffic saved. Nothing
// here decides what is correct: with any other figures the results are the same.

/** What storing an element and loading it again costs, and what one more kernel does, in additions. */
const ROUND_TRIP_COST = 4;
const KERNEL_COST = 2048;
/** Arithmetic per element that hides behind the memory traffic of any kernel. */
const HIDDEN_COST = 2;
/** A contraction's operands are prepared again for each block of results, so only this much may be done to them. */
const OPERAND_COST = 8;
/** Rounding an operand to packed integers costs more. It is done once for all the columns of the weights. */
const PACKED_OPERAND_COST = 32;
/** A scan or a scatter may run an element at a time, so more than this is better done ahead, on vectors or many threads. */
const SEQUENTIAL_COST = 16;

/** The members that read a reduction of the group, directly or not. */
function downstreamOfReductions(members: readonly Compute[]): Set<Compute> {
  const [inside, found] = [new Set(members), new Set<Compute>()];
  for (const stage of members) {
    const follows = ({ producer }: Read): boolean => inside.has(producer) && (reduces(producer) || found.has(producer));
    if (factsOf(stage).reads.some(follows)) found.add(stage);
  }
  return found;
}

/** Gives the test of whether a map of the group is cheaper to keep for each row than to compute at its `uses`. */
export function worthKeepingIn({ members }: Candidate): (stage: Compute, uses: readonly Use[]) => boolean {
  const [inside, afterReduction] = [new Set(members), downstreamOfReductions(members)];
  return (stage, uses) => {
    const { cost, volume, reads } = factsOf(stage);
    if (isView(stage)) return false;
    if (uses.some(({ owner }) => isContraction(owner))) return afterReduction.has(stage);
    if (cost === 0 || uses.reduce((total, use) => total + use.evaluations, 0) <= volume) return false;
    // Centring a row takes one load and one operation: no more than reading it back.
    const isStatistic = ({ producer }: Read): boolean =>
      inside.has(producer) && (reduces(producer) || afterReduction.has(producer)) && factsOf(producer).volume < volume;
    return !(cost === 1 && reads.some(isStatistic));
  };
}

/** Why a group that is placed so is not worth forming, if it is not. */
export function objectionTo({ members, hasRows }: Candidate, { usesOf }: Placement): string | undefined {
  const isInPlace = ({ owner, indices }: Use): boolean =>
    !hasRows && !reduces(owner) && readsOwnIndex(indices, owner.definition.axes);
  let [repeated, operandCost, largest, busiest] = [0, 0, 0, 0];
  const mostOperandCost = members.some(({ definition }) => multipliesPacked(definition))
    ? PACKED_OPERAND_COST
    : OPERAND_COST;
  const sequential = members.find(({ definition }) => isSequential(definition));
  const mapCost = members.reduce((total, stage) => total + (stage === sequential ? 0 : factsOf(stage).cost), 0);
  if (sequential && mapCost > SEQUENTIAL_COST)
    return `${nameOf(members[0])} is too costly to do step by step in ${nameOf(sequential)}`;
  let worst = { stage: members[0], waste: 0, times: 1 };

  for (const stage of members.toReversed()) {
    const { cost, volume, points, isUnrolledTransform } = factsOf(stage);
    const uses = usesOf.get(stage) as readonly Use[];
    if (isUnrolledTransform && !uses.every(isInPlace))
      return `${nameOf(stage)} is a transform whose neighbouring elements share work, so it needs loops of its own`;
    const isOperand = !reduces(stage) && uses.some(({ owner }) => isContraction(owner));
    if (isOperand && !widensWeights(stage)) operandCost += cost;
    if (operandCost > mostOperandCost)
      return `${nameOf(stage)} is too costly to redo for each block of a product or convolution`;

    const evaluations = isOperand ? volume : uses.reduce((total, use) => total + use.evaluations, 0);
    const waste = cost * Math.max(0, evaluations - points);
    if (waste > 0) largest = Math.max(largest, volume);
    if (waste > worst.waste) worst = { stage, waste, times: Math.round(evaluations / volume) };
    repeated += waste;
    busiest = Math.max(busiest, ...uses.map(({ owner }) => factsOf(owner).points));
  }
  const allowed = KERNEL_COST + ROUND_TRIP_COST * largest + HIDDEN_COST * busiest;
  return repeated <= allowed
    ? undefined
    : `${nameOf(worst.stage)} would be computed about ${worst.times} times for each of its elements`;
}
