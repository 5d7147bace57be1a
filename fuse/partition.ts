import type { Graph } from '../graph/graph.ts';
import { forwardNameOf } from '../graph/node-names.ts';
import { simplify } from '../ir/arith/simplify.ts';
import { estimateBytes, estimateVolume } from '../ir/estimate.ts';
import { loadsOf } from '../ir/traverse.ts';
import { quote, TopiError } from '../support/errors.ts';
import { suggestion } from '../support/spelling.ts';
import { type Compute, exprsIn, producersOf } from '../te/definition.ts';
import type { GroupLimits } from '../te/group.ts';
import type { Tensor } from '../te/tensor.ts';
import { attentionsAround } from './attention.ts';
import { piecesBehind } from './concatenation.ts';
import { factsOf, isAnchor, isContraction, isInlinable, outsideInputs, reduces, widensWeights } from './facts.ts';
import type { Group } from './group-graph.ts';
import { MAX_MEMBERS } from './legality.ts';
import { Merger } from './merger.ts';
import { areSiblingProducts } from './sibling-products.ts';
import { lookUp, NO_READ } from './table.ts';
import { fitsInChain } from './tiled-chain.ts';
import { isView } from './views.ts';

// Greedy merging. Each phase offers one kind of merge, and an earlier phase has the first claim on a stage.

type Phase = (merger: Merger) => void;
type EdgeTest = (producer: Group, consumer: Group) => boolean;

const hasReduction = ({ members }: Group): boolean => members.some(reduces);
const hasAnchor = ({ members }: Group): boolean => members.some(isAnchor);

/** Offers the two ends of every edge that passes `test`, and tells whether any merged. */
function mergeEdges(merger: Merger, test: (producer: Compute, consumer: Compute) => boolean): boolean {
  let changed = false;
  for (const consumer of merger.stages) {
    for (const producer of producersOf(consumer.inputs)) {
      const ends = [merger.graph.groupOf(producer), merger.graph.groupOf(consumer)];
      if (ends[0] !== ends[1] && test(producer, consumer) && typeof merger.merge(ends) !== 'string') changed = true;
    }
  }
  return changed;
}

const onGroups =
  ({ graph }: Merger, test: EdgeTest) =>
  (producer: Compute, consumer: Compute): boolean =>
    test(graph.groupOf(producer), graph.groupOf(consumer));

const joinPrepared: Phase = (merger) => {
  for (const kernel of new Set(merger.stages.flatMap(({ labels }) => labels.kernel ?? [])))
    merger.merge(
      merger.stages.filter(({ labels }) => labels.kernel === kernel).map((stage) => merger.graph.groupOf(stage)),
    );
};

/** An epilogue costs nothing, as its element is still in a register. So it beats joining the group that reads it. */
const joinEpilogues: Phase = (merger) => {
  const behindAnchor = new Set(merger.stages.filter(isAnchor));
  for (const stage of merger.stages.filter(isInlinable)) {
    // Of two anchors, the later takes it: then neither has to wait for the other.
    const sources = producersOf(stage.inputs)
      .filter((producer) => behindAnchor.has(producer))
      .map((producer) => merger.graph.groupOf(producer));
    const joins = (source: Group): boolean =>
      typeof merger.merge([source, merger.graph.groupOf(stage)], ({ hasRows }) => !hasRows) !== 'string';
    if (sources.sort((a, b) => b.position - a.position).some(joins)) behindAnchor.add(stage);
  }
};

/**
 * Padding and other moves join the one contraction or window that reads them, before a producer can claim them. So does
 * a chain of views of an output, such as a decoder's cache, which its producer would have to store a second time.
 */
const joinPadding: Phase = (merger) => {
  const isPrivateMove = (stage: Compute): boolean =>
    factsOf(stage).cost === 0 && stage.outputs.every((output) => merger.readersOf(output).length === 1);
  mergeEdges(
    merger,
    (producer, consumer) =>
      isAnchor(consumer) && isPrivateMove(producer) && merger.graph.groupOf(producer).members.length === 1,
  );
  const viewsOfOutputs = new Set<Compute>();
  for (const view of merger.stages.filter((stage) => isView(stage) && isPrivateMove(stage))) {
    const isStored = (input: Tensor): boolean => merger.isOutput(input) || viewsOfOutputs.has(input.op as Compute);
    if (view.inputs.every(isStored)) viewsOfOutputs.add(view);
  }
  for (const view of [...viewsOfOutputs].reverse()) {
    const ends = [view, ...merger.readersOf(view.outputs[0])].map((stage) => merger.graph.groupOf(stage));
    if (hasAnchor(ends[1]) && ends[0].members.length === 1) merger.merge(ends);
  }
};

/** Shorter chains are left to the next phase, which weighs their stages one by one. */
const LONG_CHAIN = 32;

/** Each merge plans its whole group, so a long chain of maps is offered in one piece, and in halves if that fails. */
const joinLongChains: Phase = (merger) => {
  const join = (groups: readonly Group[]): void => {
    if (groups.length < 2 || typeof merger.merge(groups) !== 'string') return;
    join(groups.slice(0, groups.length >> 1));
    join(groups.slice(groups.length >> 1));
  };
  const chains: Group[][] = [];
  for (const stage of merger.stages) {
    const group = merger.graph.groupOf(stage);
    if (!isInlinable(stage) || group.members.length > 1) continue;
    const chain = chains.at(-1) ?? [];
    if (chain.length < MAX_MEMBERS && merger.graph.producers(group).includes(chain[chain.length - 1]))
      chain.push(group);
    else chains.push([group]);
  }
  for (const chain of chains) if (chain.length > LONG_CHAIN) join(chain);
};

const MAX_ROUNDS = 4;

/** A merge can be refused because a value is still needed outside, and be right once its other reader has joined. */
function untilSettled(round: () => boolean): void {
  for (let count = 0; count < MAX_ROUNDS && round(); count++);
}

/** Chains and diamonds of maps, producers into reductions, and the rows that reductions share with their consumers. */
const joinMapsAndRows: Phase = (merger) => {
  const anchored = new Set(merger.graph.groups.filter(hasAnchor).flatMap(({ members }) => members));
  // A group that took weights which a product also reads would store them wide. Each gets a copy of their formula later.
  const awaitsCopies = (stage: Compute): boolean =>
    widensWeights(stage) && merger.readersOf(stage.outputs[0]).some((reader) => anchored.has(reader));
  const isOpen = (producer: Compute, consumer: Compute): boolean =>
    !anchored.has(producer) && !anchored.has(consumer) && !awaitsCopies(producer);
  untilSettled(() => mergeEdges(merger, isOpen));
};

const joinOperands: Phase = (merger) =>
  untilSettled(() =>
    mergeEdges(
      merger,
      onGroups(merger, (producer, consumer) => hasAnchor(consumer) && !hasReduction(producer)),
    ),
  );

/** A product, a row group and a second product. Either pair alone would gain nothing. */
const joinAttention: Phase = (merger) => {
  for (const stage of merger.stages.filter((each) => reduces(each) && !isAnchor(each))) {
    attentionsAround(merger.graph, merger.graph.groupOf(stage)).some(
      (three) => typeof merger.merge(three) !== 'string',
    );
  }
};

/** How a stage walks over `tensor`: for each subscript, whether it is a data axis, a reduction axis or neither. */
function walkOf({ definition }: Compute, tensor: Tensor): string {
  const [{ indices }] = loadsOf(exprsIn(definition)).filter(({ source }) => source === tensor);
  return indices
    .map(simplify)
    .map((index) => (index.kind === 'axis' ? definition.axes.includes(index) : index.kind))
    .join();
}

/** Stages that read all of one tensor in the same way read it once. */
const joinSiblings: Phase = (merger) => {
  const candidates = merger.stages.filter(
    (stage) => lookUp(factsOf(stage).tag, NO_READ, factsOf(stage).tag).merge === 'siblings',
  );
  const anchored = new Set(merger.graph.groups.filter(hasAnchor).flatMap(({ members }) => members));
  const latest = new Map<string, Compute>();
  for (const stage of candidates.filter((each) => !anchored.has(each))) {
    for (const input of stage.inputs) {
      if (merger.readersOf(input).length < 2 || estimateVolume(input.shape) !== factsOf(stage).points) continue;
      const key = `${input.id} ${walkOf(stage, input)}`;
      const sibling = latest.get(key);
      if (sibling) merger.merge([merger.graph.groupOf(sibling), merger.graph.groupOf(stage)]);
      latest.set(key, stage);
    }
  }
};

/** Products over one operand share a pass over it, and an epilogue that uses them all. */
const joinSiblingProducts: Phase = (merger) => {
  const concatenationsAfter = ({ members }: Group): Compute[] =>
    merger
      .storedBy(members)
      .flatMap((tensor) => merger.readersOf(tensor))
      .filter((reader) => piecesBehind(reader.outputs[0], [reader]));
  for (const product of merger.limits.siblingProducts > 1 ? merger.stages.filter(isContraction) : []) {
    const readers = product.inputs.flatMap((input) => merger.readersOf(input));
    const earlier = readers
      .slice(0, readers.indexOf(product))
      .filter(isContraction)
      .slice(-merger.limits.siblingProducts);
    const joins = (sibling: Compute): boolean => {
      const ends = [sibling, product].map((stage) => merger.graph.groupOf(stage));
      // One kernel cannot store two pieces of a concatenation, and a copy would cost more than the shared pass saves.
      const [first, second] = ends.map(concatenationsAfter);
      if (first.some((stage) => second.includes(stage))) return false;
      return typeof merger.merge(ends, ({ members }) => areSiblingProducts(members)) !== 'string';
    };
    earlier.some(joins);
  }
};

const DUPLICATION_COST = 4;

const totalBytes = (tensors: readonly Tensor[]): number =>
  tensors.reduce((total, tensor) => total + estimateBytes(tensor), 0);

/** A cheap group that several others read is recomputed in each, where that moves no more bytes than storing it. */
const duplicateCheapProducers: Phase = (merger) => {
  for (const group of merger.graph.groups.reverse()) {
    const { members } = group;
    const isCheap = members.every((stage) => isInlinable(stage) && !stage.labels.isBoundary);
    const cost = members.reduce((total, stage) => total + (widensWeights(stage) ? 0 : factsOf(stage).cost), 0);
    if (!isCheap || cost > DUPLICATION_COST) continue;
    const stored = merger.storedBy(members);
    if (stored.some((tensor) => merger.isOutput(tensor))) continue;
    const read = totalBytes(outsideInputs(members));
    const copies = merger.graph.consumers(group).length;
    if (members.every(isView) || copies * read <= read + (copies + 1) * totalBytes(stored)) merger.duplicate(group);
  }
};

const MAX_CHAIN = 16;

/** From each group back through the producers that only its chain reads: the longest such chain that pays in tiles. */
const joinTiledChains: Phase = (merger) => {
  const { graph, limits } = merger;
  const open = new Set(limits.tileBytes > 0 ? graph.groups.filter(({ members }) => members.every(fitsInChain)) : []);
  for (const last of [...open].reverse()) {
    if (!open.delete(last)) continue;
    const chain = [last];
    const isPrivate = (group: Group): boolean =>
      open.has(group) && !chain.includes(group) && graph.consumers(group).every((reader) => chain.includes(reader));
    while (chain.length < MAX_CHAIN) {
      const next = chain.flatMap((group) => graph.producers(group)).find(isPrivate);
      if (!next) break;
      chain.push(next);
    }
    while (chain.length > 1 && !merger.mergeIntoTiles(chain)) chain.pop();
    for (const group of chain) open.delete(group);
  }
};

const PHASES: readonly Phase[] = [
  joinPrepared,
  joinEpilogues,
  joinSiblingProducts,
  joinPadding,
  joinLongChains,
  joinMapsAndRows,
  joinOperands,
  joinAttention,
  joinSiblings,
  joinMapsAndRows, // again, since siblings may now be all the readers of a term
  duplicateCheapProducers,
  joinTiledChains,
];

/** With fusion off, the stages of one operator still make one group where they can. */
const joinWithinNodes: Phase = (merger) =>
  untilSettled(() =>
    mergeEdges(merger, ({ labels: a }, { labels: b }) => a.origin !== undefined && a.origin === b.origin),
  );

function joinRequired(merger: Merger, names: readonly string[]): void {
  // What a backward pass computes again has its node's name, but a place of its own.
  const stages = merger.stages.filter(({ name, labels }) => names.includes(name) && !labels.isRepeated);
  const present = new Set(merger.stages.flatMap((stage) => [stage.name, forwardNameOf(stage)]));
  const absent = names.find((name) => !present.has(name));
  if (absent === undefined && stages.length === 0) return;
  const outcome =
    absent === undefined
      ? merger.require(stages.map((stage) => merger.graph.groupOf(stage)))
      : `${quote(absent)} is computed at build time, is the same as another node, is needed by no output, or is no node${suggestion(absent, new Set(merger.stages.map(({ name }) => name)))}`;
  if (typeof outcome === 'string')
    throw new TopiError('fusion', `${names.map(quote).join(', ')} cannot be one kernel: ${outcome}`);
}

/** Divides the stages of a graph into groups, each of which is scheduled as one. */
export function partition(graph: Graph, limits: GroupLimits, fuse: boolean): Merger {
  const merger = new Merger(graph, limits);
  for (const names of graph.together ?? []) joinRequired(merger, names);
  for (const phase of fuse ? PHASES : [joinWithinNodes]) phase(merger);
  return merger;
}
