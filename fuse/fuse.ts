import type { Graph } from '../graph/graph.ts';
import type { GroupLimits } from '../te/group.ts';
import { type Aliases, aliasReshapes, type PlannedGroup, storeIntoConcatenations } from './copies.ts';
import type { Edge } from './edges.ts';
import type { Group } from './group-graph.ts';
import { partition } from './partition.ts';
import { explainEdge, FUSION_OFF } from './reasons.ts';
import type { Explanation } from './report.ts';

export interface Fusion extends Aliases {
  /** In the order in which they run. */
  readonly groups: readonly PlannedGroup[];
  /** Why an edge from one group to a later one is a boundary. */
  readonly explain: (producer: PlannedGroup, consumer: PlannedGroup, edge: Edge) => Explanation;
}

/** Decides the groups of a graph. With `enabled` off, each operator is a group of its own. */
export function fuse(graph: Graph, limits: GroupLimits, enabled = true): Fusion {
  const merger = partition(graph, limits, enabled);
  const planned = new Map<Group, PlannedGroup>();
  for (const group of merger.graph.groups) {
    const plan = merger.planOf(group);
    planned.set(group, { plan, results: merger.storedBy(group.members).map((value) => ({ value, into: value })) });
  }
  if (enabled) storeIntoConcatenations(merger, planned, limits);
  const aliases = aliasReshapes(merger, enabled ? planned : new Map());
  const groupOf = new Map([...planned].map(([group, own]) => [own, group]));
  const explain: Fusion['explain'] = (producer, consumer, edge) =>
    enabled ? explainEdge(merger, [groupOf.get(producer), groupOf.get(consumer)] as Group[], edge) : FUSION_OFF;
  return { ...aliases, groups: [...planned.values()], explain };
}
