import type { Graph } from '../graph/graph.ts';
import { ELEMWISE } from '../tags/index.ts';
import { type Compute, producersOf, stagesOf } from '../te/definition.ts';
import type { GroupLimits } from '../te/group.ts';
import type { Tensor } from '../te/tensor.ts';
import { edgesIn, refusedEdgeIn } from './edges.ts';
import { factsOf, isInlinable, nameOf, outsideInputs } from './facts.ts';
import { type Group, GroupGraph } from './group-graph.ts';
import { type GroupPlan, MAX_MEMBERS, planGroup } from './legality.ts';
import { refusalOf } from './refusals.ts';
import { fitsInChain, planTiledChain } from './tiled-chain.ts';

/** Maps of one shape that read each other element by element. Any two such groups fit together, so merging them skips planning. */
interface ElemwiseGroup {
  readonly shape: string;
  /** What its members read from outside it. */
  readonly inputs: ReadonlySet<Tensor>;
  /** The number of its members' results. */
  readonly results: number;
}

function elemwiseGroupOf(stage: Compute): ElemwiseGroup | undefined {
  const { reads, canFault } = factsOf(stage);
  const shapeOf = ({ shape }: Compute): string => shape.map(({ id }) => id).join();
  const shape = shapeOf(stage);
  const isElemwise =
    isInlinable(stage) &&
    !canFault &&
    !stage.labels.isBoundary &&
    !stage.labels.isRepeated &&
    reads.every((read) => read.tag === ELEMWISE || shapeOf(read.producer) !== shape);
  return isElemwise ? { shape, inputs: new Set(stage.inputs), results: stage.outputs.length } : undefined;
}

/** Decides whether groups may become one, and makes them so. Which to ask about, and in what order, is the partitioner's job. */
export class Merger {
  readonly stages: readonly Compute[];
  readonly graph: GroupGraph;
  readonly limits: GroupLimits;
  readonly #outputs: ReadonlySet<Tensor>;
  readonly #readers = new Map<Tensor, Compute[]>();
  readonly #order = new Map<Compute, number>();
  readonly #elemwise = new Map<Group, ElemwiseGroup | undefined>();
  readonly #refusals = new Map<string, string>();
  /** Stages that every reader has its own copy of. */
  readonly #duplicated = new Set<Compute>();
  /** For each stage that the user requires to share a kernel, all the stages that it must share it with. */
  readonly #required = new Map<Compute, readonly Compute[]>();
  readonly #tiledPlans = new Map<Group, GroupPlan>();

  constructor({ outputs }: Graph, limits: GroupLimits) {
    this.stages = stagesOf([...outputs.values()]);
    this.graph = new GroupGraph(this.stages);
    this.limits = limits;
    this.#outputs = new Set(outputs.values());
    for (const [position, stage] of this.stages.entries()) {
      this.#order.set(stage, position);
      this.#elemwise.set(this.graph.groupOf(stage), elemwiseGroupOf(stage));
      for (const input of stage.inputs) this.readersOf(input).push(stage);
    }
  }

  readersOf(tensor: Tensor): Compute[] {
    if (!this.#readers.has(tensor)) this.#readers.set(tensor, []);
    return this.#readers.get(tensor) as Compute[];
  }

  isOutput(tensor: Tensor): boolean {
    return this.#outputs.has(tensor);
  }

  /** The results of `members` that must be stored. A duplicated reader also runs in some other group. */
  storedBy(members: readonly Compute[], copied: readonly Compute[] = []): Tensor[] {
    const inside = new Set(members);
    const isCopy = (stage: Compute): boolean => this.#duplicated.has(stage) || copied.includes(stage);
    const isNeeded = (tensor: Tensor): boolean =>
      this.isOutput(tensor) || this.readersOf(tensor).some((reader) => !inside.has(reader) || isCopy(reader));
    return members.filter((stage) => !isCopy(stage)).flatMap(({ outputs }) => outputs.filter(isNeeded));
  }

  /** How `stages` would run as one kernel, or why they would not. The stages `copied` are not stored for anyone else. */
  plan(stages: readonly Compute[], copied: readonly Compute[] = []): GroupPlan | string {
    const members = this.inOrder(stages);
    const inside = new Set(members);
    const stopped = members
      .flatMap(({ inputs }) => producersOf(inputs))
      .find((stage) => stage.labels.isBoundary && inside.has(stage));
    if (stopped) return `${nameOf(stopped)} forbids fusion across its output`;
    const areRequired = (a: Compute, b: Compute): boolean => this.#required.get(a)?.includes(b) ?? false;
    const refused = refusedEdgeIn(members, areRequired);
    return refused ? refusalOf(refused, members) : planGroup(members, this.rootsOf(members, copied), this.limits);
  }

  /** Those of `members` whose results must be stored. */
  rootsOf(members: readonly Compute[], copied: readonly Compute[] = []): Compute[] {
    return [...new Set(producersOf(this.storedBy(members, copied)))];
  }

  /** `groups` with all that lies between them, if they may be one kernel whose plan passes `accept`; else why not. */
  judge(groups: readonly Group[], accept?: (plan: GroupPlan) => boolean): Group[] | string {
    const size = (list: readonly Group[]): number => list.reduce((total, { members }) => total + members.length, 0);
    const tooMany = `a kernel holds at most ${MAX_MEMBERS} stages`;
    if (size(groups) > MAX_MEMBERS) return tooMany;
    const question = groups
      .map(({ version }) => version)
      .sort()
      .join();
    const earlier = this.#refusals.get(question);
    if (earlier) return earlier;
    const between = this.graph.between(groups);
    const all = [...groups, ...between];
    if (size(all) <= MAX_MEMBERS && !accept && this.#joinElemwise(all)) return all;
    const plan = size(all) > MAX_MEMBERS ? tooMany : this.plan(all.flatMap(({ members }) => members));
    if (typeof plan !== 'string')
      return !accept || accept(plan) ? all : 'it is not the kind of group that was looked for';
    const reason =
      between.length > 0
        ? `${nameOf(between[0].members[0])} lies between them and would have to join too: ${plan}`
        : plan;
    this.#refusals.set(question, reason);
    return reason;
  }

  /** Merges `groups` and all that lies between them, or says why not. */
  merge(groups: readonly Group[], accept?: (plan: GroupPlan) => boolean): Group | string {
    const distinct = [...new Set(groups)];
    if (distinct.length === 1) return distinct[0];
    const all = this.judge(distinct, accept);
    if (typeof all === 'string') return all;
    const elemwise = this.#joinElemwise(all);
    const merged = this.graph.merge(all);
    this.#elemwise.set(merged, elemwise);
    return merged;
  }

  /** Like `merge`, but whatever the tags say. `stopFusion`, the proofs and the costs can still refuse. */
  require(groups: readonly Group[]): Group | string {
    const distinct = [...new Set(groups)];
    const stages = [...distinct, ...this.graph.between(distinct)].flatMap(({ members }) => members);
    for (const stage of stages) this.#required.set(stage, stages);
    return this.merge(distinct);
  }

  /** Gives every consumer of `group` its own copy, if each can take one. */
  duplicate(group: Group): boolean {
    const fits = ({ members }: Group): boolean =>
      members.length + group.members.length <= MAX_MEMBERS &&
      typeof this.plan([...members, ...group.members], group.members) !== 'string';
    const consumers = this.graph.consumers(group);
    if (!consumers.every(fits)) return false;
    for (const stage of group.members) this.#duplicated.add(stage);
    for (const consumer of consumers) this.#elemwise.delete(consumer);
    this.graph.duplicate(group);
    return true;
  }

  /** Merges `groups`, which only the last stores for others, if they pay as a tiled chain. It is their last merge. */
  mergeIntoTiles(groups: readonly Group[]): boolean {
    const members = this.inOrder(groups.flatMap((group) => group.members));
    const root = members[members.length - 1];
    const stored = new Set(groups.flatMap((group) => producersOf(this.storedBy(group.members))));
    const isClosed = this.storedBy(members).every(({ op }) => op === root);
    const isAllowed =
      members.every((stage) => fitsInChain(stage) && (stage === root || !stage.labels.isBoundary)) &&
      edgesIn(members).every(({ verdict }) => verdict.merge !== 'never');
    const isSmall =
      members.length <= MAX_MEMBERS && outsideInputs(members).length + root.outputs.length <= this.limits.buffers;
    stored.delete(root);
    const plan = isClosed && isAllowed && isSmall ? planTiledChain(members, stored, this.limits) : undefined;
    if (!plan) return false;
    const merged = this.graph.merge(groups);
    merged.members = members;
    this.#tiledPlans.set(merged, plan);
    return true;
  }

  /** How a group that has been formed runs. */
  planOf(group: Group): GroupPlan {
    const plan = this.#tiledPlans.get(group) ?? this.plan(group.members);
    if (typeof plan === 'string') throw new Error(`a group that was formed has no plan: ${plan}`);
    return plan;
  }

  inOrder(stages: readonly Compute[]): Compute[] {
    return [...new Set(stages)].sort((a, b) => (this.#order.get(a) as number) - (this.#order.get(b) as number));
  }

  #joinElemwise(groups: readonly Group[]): ElemwiseGroup | undefined {
    const parts = groups.map((group) => this.#elemwise.get(group));
    const shape = parts[0]?.shape;
    if (shape === undefined || parts.some((elemwise) => elemwise?.shape !== shape)) return undefined;
    const isOutside = ({ op }: Tensor): boolean => op.kind !== 'compute' || !groups.includes(this.graph.groupOf(op));
    const inputs = new Set(parts.flatMap((elemwise) => [...(elemwise as ElemwiseGroup).inputs]).filter(isOutside));
    const results = parts.reduce((total, elemwise) => total + (elemwise as ElemwiseGroup).results, 0);
    // Few of the results are stored, so they are counted only when all of them would be too many.
    const fits = (stored: number): boolean => inputs.size + stored <= this.limits.buffers;
    const fitting = fits(results) || fits(this.storedBy(groups.flatMap(({ members }) => members)).length);
    return fitting ? { shape, inputs, results } : undefined;
  }
}
