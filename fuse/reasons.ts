import { symbolsIn } from '../ir/shape.ts';
import { counted } from '../support/errors.ts';
import { type Compute, producersOf } from '../te/definition.ts';
import { attentionsAround } from './attention.ts';
import { type Edge, refusedEdgeIn } from './edges.ts';
import { factsOf, nameOf } from './facts.ts';
import type { Group } from './group-graph.ts';
import { mainStageOf } from './kernel-name.ts';
import { candidateOf, MAX_MEMBERS, planGroup } from './legality.ts';
import type { Merger } from './merger.ts';
import { refusalOf } from './refusals.ts';
import type { Explanation } from './report.ts';
import { forbids } from './table.ts';
import { isView } from './views.ts';

// Why the two ends of one edge are in two kernels, and what would change that. It is asked once the groups are settled.

export const FUSION_OFF: Explanation = {
  reason: 'fusion is turned off',
  advice: 'leave out --no-fuse, or the option "fuse"',
};
const REQUIRE_IT = 'list the nodes of both kernels under "together"';

/** Where the ends look like two thirds of an attention: why the three are not one. */
function whyNoAttention(merger: Merger, ends: readonly Group[]): string {
  const three = ends
    .flatMap((end) => attentionsAround(merger.graph, end))
    .find((all) => ends.every((end) => all.includes(end)));
  const verdict = three && merger.judge(three);
  return typeof verdict === 'string'
    ? `; a reduction between two products can join both, as in an attention, but ${verdict}`
    : '';
}

function reasonFor(merger: Merger, ends: readonly Group[], edge: Edge, verdict: string): string {
  const { merge } = edge.verdict;
  if (forbids(merge))
    return refusalOf(edge, ends[1].members) + (merge === 'attention' ? whyNoAttention(merger, ends) : '');
  if (edge.producer.labels.isBoundary) return `${nameOf(edge.producer)} forbids fusion across its output`;
  const between = merger.graph.between(ends).toSorted((a, b) => a.position - b.position);
  if (between.length > 0) {
    const others = between.length > 1 ? `, with ${counted(between.length - 1, 'more kernel')}` : '';
    return `${nameOf(mainStageOf(between[0].members))} lies between them${others}: it must run after ${nameOf(edge.producer)} and before ${nameOf(edge.consumer)}, and they do not all fit one kernel`;
  }
  const members = merger.inOrder(ends.flatMap((end) => end.members));
  const refused = refusedEdgeIn(members, () => false);
  if (!refused) return verdict;
  // An attention and a tiled chain have edges that the table forbids in any other group.
  if (ends.some((end) => [refused.dominant, refused.consumer].every((stage) => end.members.includes(stage)))) {
    const [first, second] = ends.map((end) => nameOf(mainStageOf(end.members)));
    return `that would put ${first} and ${second} in one kernel, and each has loops that leave no place for the other`;
  }
  return `that would put ${nameOf(refused.dominant)} and ${nameOf(refused.consumer)} in one kernel: ${refusalOf(refused, members)}`;
}

function adviceFor(merger: Merger, ends: readonly Group[], edge: Edge): string | undefined {
  const { dominant, consumer, verdict } = edge;
  const members = merger.inOrder(ends.flatMap((end) => end.members));
  const read = new Set<Compute>(members.flatMap(({ inputs }) => producersOf(inputs)));
  const stopped = members.find((stage) => stage.labels.isBoundary && read.has(stage));
  if (stopped) return `take "fuse": false, or stopFusion, off ${nameOf(stopped)}`;
  if (members.length > MAX_MEMBERS || merger.graph.between(ends).length > 0) return undefined;
  const roots = merger.rootsOf(members);
  if (typeof planGroup(members, roots, merger.limits) !== 'string') {
    const declared = [dominant, consumer].find(({ labels }) => labels.widerTag);
    return declared ? `take the declared tag off ${nameOf(declared)}, or ${REQUIRE_IT}` : REQUIRE_IT;
  }
  if (forbids(verdict.merge)) {
    const isSlice = isView(consumer) && factsOf(consumer).volume < factsOf(edge.producer).volume;
    return isSlice ? `take the part of the operands of ${nameOf(dominant)}, instead of its results` : undefined;
  }
  const symbols = symbolsIn(members.flatMap(({ shape }) => shape)).filter(({ isLate }) => !isLate);
  const isByEstimate = symbols.length > 0 && typeof candidateOf(members, roots, merger.limits) !== 'string';
  const names = symbols.map(({ name }) => name).join(', ');
  return isByEstimate ? `try fixing sizes with --dim, since the compiler had to guess ${names}` : undefined;
}

/** Explains `edge`, which leads from the first of `ends` to the second. */
export function explainEdge(merger: Merger, ends: readonly Group[], edge: Edge): Explanation {
  const verdict = merger.judge(ends);
  if (typeof verdict !== 'string')
    return { reason: 'they could be one kernel, but each had joined another neighbour first', advice: REQUIRE_IT };
  const advice = adviceFor(merger, ends, edge);
  return { reason: reasonFor(merger, ends, edge, verdict), ...(advice && { advice }) };
}
