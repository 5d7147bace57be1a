import type { Graph } from '../graph/graph.ts';
import type { Expr } from '../ir/expr.ts';
import { type Compute, computeOf } from '../te/definition.ts';
import type { KernelLimits } from '../te/kernel.ts';
import type { Tensor } from '../te/tensor.ts';
import { piecesBehind } from './concatenation.ts';
import type { Group } from './group-graph.ts';
import type { GroupPlan } from './legality.ts';
import type { Merger } from './merger.ts';
import { attentionsAround, partition } from './partition.ts';

/** A result that a kernel stores: in its own buffer, or in a concatenation's at the indices that `place` gives. */
export interface Result {
  readonly value: Tensor;
  readonly into: Tensor;
  readonly place?: (indices: readonly Expr[]) => readonly Expr[];
}

export interface FusedGroup {
  readonly plan: GroupPlan;
  readonly results: readonly Result[];
}

export interface Fusion {
  /** In the order in which they run. */
  readonly groups: readonly FusedGroup[];
  /** Why a group and a later one that reads from it are two. */
  readonly reasonBetween: (producer: FusedGroup, consumer: FusedGroup) => string;
}

/** Removes the concatenations that are a kernel of their own, by having the kernels of their pieces store into them. */
function storeIntoConcatenations(merger: Merger, results: Map<Group, Result[]>, limits: KernelLimits): void {
  for (const group of [...results.keys()]) {
    const [{ value: into }, ...more] = results.get(group) as Result[];
    const pieces = more.length === 0 ? piecesBehind(into, group.members) : undefined;
    const homes = pieces?.map(({ tensor }) => computeOf(tensor) && merger.graph.groupOf(computeOf(tensor) as Compute));
    const hasRoom = (home: Group | undefined, i: number): boolean =>
      home !== undefined &&
      !computeOf(pieces?.[i].tensor as Tensor)?.labels.isBoundary &&
      home.members.every(({ definition }) => !definition.recurrence && !definition.scatter) &&
      results.get(home)?.some(({ value }) => value === pieces?.[i].tensor) === true &&
      home.members.reduce((total, { inputs }) => total + inputs.length, 0) +
        2 * (results.get(home) as Result[]).length <=
        limits.buffers;
    // One kernel may not be given the same buffer twice.
    if (!pieces || !homes?.every(hasRoom) || new Set(homes).size < homes.length) continue;
    for (const [i, { tensor, place }] of pieces.entries()) {
      const isWanted = merger.isOutput(tensor) || merger.readersOf(tensor).length > 1;
      const others = (results.get(homes[i] as Group) as Result[]).filter(
        (result) => result.into !== tensor || isWanted,
      );
      results.set(homes[i] as Group, [...others, { value: tensor, into, place }]);
    }
    results.delete(group);
  }
}

/** Why two neighbours are two kernels. Where they look like part of an attention, that is the more telling answer. */
function reasonApart(merger: Merger, ends: readonly Group[]): string {
  const verdict = merger.judge(ends);
  if (typeof verdict !== 'string') return 'each had joined another neighbour first';
  const three = ends
    .flatMap((end) => attentionsAround(merger, end))
    .find((all) => ends.every((end) => all.includes(end)));
  const asAttention = three && merger.judge(three);
  return typeof asAttention === 'string'
    ? `a reduction between two products can join both, but ${asAttention}`
    : verdict;
}

/** Decides the kernels of a graph. With `enabled` off, each operator is a kernel of its own. */
export function fuse(graph: Graph, limits: KernelLimits, enabled = true): Fusion {
  const merger = partition(graph, limits, enabled);
  const results = new Map<Group, Result[]>(
    merger.graph.groups.map((group) => [
      group,
      merger.storedBy(group.members).map((value) => ({ value, into: value })),
    ]),
  );
  if (enabled) storeIntoConcatenations(merger, results, limits);
  const origins = new Map<FusedGroup, Group>();
  for (const [group, stored] of results) {
    const plan = merger.plan(group.members);
    if (typeof plan === 'string') throw new Error(`a group that was formed has no plan: ${plan}`);
    origins.set({ plan, results: stored }, group);
  }
  return {
    groups: [...origins.keys()],
    reasonBetween: (...ends) =>
      enabled
        ? reasonApart(
            merger,
            ends.map((group) => origins.get(group) as Group),
          )
        : 'fusion is turned off',
  };
}
