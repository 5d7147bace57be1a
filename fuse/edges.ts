import { INJECTIVE, OPAQUE } from '../tags/index.ts';
import type { Compute } from '../te/definition.ts';
import { isAttention } from './attention.ts';
import { factsOf, reduces } from './facts.ts';
import { lookUp, NO_READ, type Verdict } from './table.ts';

// Applies the table to the edges of a group.

export interface Edge {
  readonly producer: Compute;
  readonly consumer: Compute;
  /** The stage whose tag counts as the producer's: the last reduction of the group behind it, or else itself. */
  readonly dominant: Compute;
  readonly verdict: Verdict;
}

/** For each of `members`, which are in order, the stage whose tag it counts as. */
export function dominantStagesIn(members: readonly Compute[]): Map<Compute, Compute> {
  const dominants = new Map<Compute, Compute>();
  const order = members.filter(reduces);
  for (const stage of members) {
    const behind = factsOf(stage).reads.map(({ producer }) => dominants.get(producer));
    const last = order.findLast((each) => each === stage || behind.includes(each));
    dominants.set(stage, last && factsOf(stage).tag !== OPAQUE ? last : stage);
  }
  return dominants;
}

/** Of several reads of one producer, the one furthest down the table counts. */
export function edgeBetween(producer: Compute, consumer: Compute, dominant = producer): Edge {
  const { reads, tag } = factsOf(consumer);
  const tags = reads.filter((read) => read.producer === producer).map((read) => read.tag);
  const isRead = consumer.inputs.some(({ op }) => op === producer);
  // The base of a scatter is read by no load.
  const verdicts = (tags.length > 0 ? tags : ([isRead ? INJECTIVE : NO_READ] as const)).map((read) =>
    lookUp(factsOf(dominant).tag, read, tag),
  );
  return { producer, consumer, dominant, verdict: verdicts.reduce((a, b) => (b.row > a.row ? b : a)) };
}

export function edgesIn(members: readonly Compute[]): Edge[] {
  const dominants = dominantStagesIn(members);
  return members.flatMap((consumer) =>
    [...new Set(factsOf(consumer).reads.map(({ producer }) => producer))]
      .filter((producer) => dominants.has(producer))
      .map((producer) => edgeBetween(producer, consumer, dominants.get(producer))),
  );
}

/** An edge for which the table keeps `members` from being one kernel. Pairs that are `exempt` are not asked about. */
export function refusedEdgeIn(
  members: readonly Compute[],
  exempt: (a: Compute, b: Compute) => boolean,
): Edge | undefined {
  // An opaque stage is also kept from the members that it has no edge with.
  const besideOpaque = members.flatMap((a, i) =>
    factsOf(a).tag === OPAQUE
      ? members.flatMap((b, k) => (k === i ? [] : [k < i ? edgeBetween(b, a) : edgeBetween(a, b)]))
      : [],
  );
  const edges = [...besideOpaque, ...edgesIn(members)].filter(({ producer, consumer }) => !exempt(producer, consumer));
  return (
    edges.find(({ verdict }) => verdict.merge === 'never' || verdict.merge === 'tiles') ??
    (isAttention(members) ? undefined : edges.findLast(({ verdict }) => verdict.merge === 'attention'))
  );
}
