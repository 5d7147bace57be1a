import type { CountedGroup, GroupBoundary, OutputEdge } from '../fuse/report.ts';
import { lookUp } from '../fuse/table.ts';
import type { Graph } from '../graph/graph.ts';
import { isEarly, requirementsOf } from '../graph/interface.ts';
import { indexRequirements } from '../ir/arith/index-range.ts';
import { distinctRequirements, type Requirement } from '../ir/requirement.ts';
import { volume } from '../ir/shape.ts';
import { INJECTIVE, OPAQUE } from '../tags/index.ts';
import { type Compute, computeOf } from '../te/definition.ts';
import type { Tensor } from '../te/tensor.ts';
import { packAhead } from './constants/ahead.ts';
import { flowsIn, type Store } from './flows.ts';
import { type LoweredGroups, storageRequirements, type Tunable } from './groups.ts';
import type { Code } from './link.ts';

/** A graph as groups, and the tensor that stands for the memory of each of its outputs. */
export interface LoweredGraph extends LoweredGroups {
  readonly outputs: readonly Tensor[];
}

interface Part {
  readonly groups: readonly CountedGroup[];
  /** Why it is not one with the part before it. */
  readonly reason: string;
}

const nodeName = (tensor: Tensor): string => computeOf(tensor)?.name ?? tensor.name;

/** The members that read `loaded`. A node does not list itself among its reads, and a size is the whole kernel's. */
function readersIn({ members }: CountedGroup, loaded?: Tensor): string[] {
  const readers = members.filter(({ reads }) => loaded && reads.includes(loaded.name));
  const [first = members[0]] = members.filter(({ name }) => name === loaded?.name);
  return (readers.length > 0 ? readers : [first]).map(({ name }) => name);
}

/** The straight parts of one build, in the order of the program's text. */
export class Parts {
  /** Those that a run can check before it starts. */
  readonly requirements: Requirement[] = [];
  readonly tunables: Tunable[] = [];
  readonly compile: (outputs: Graph['outputs']) => LoweredGraph;
  readonly #packsAhead: boolean;
  readonly #parts: Part[] = [];
  /** What the memory that passes between parts was made for. */
  readonly #contents = new Map<Tensor, Tensor>();
  #groupCount = 0;
  #reason = '';

  constructor(compile: Parts['compile'], packsAhead: boolean) {
    this.compile = compile;
    this.#packsAhead = packsAhead;
  }

  /** The code that checks those of `requirements` that must wait for the run. */
  #check(requirements: readonly Requirement[], within: readonly string[]): Code {
    const late: Requirement[] = [];
    for (const each of requirements) (within.length === 0 && isEarly(each) ? this.requirements : late).push(each);
    return late.length > 0 ? [{ kind: 'check', requirements: distinctRequirements(late) }] : [];
  }

  add(
    { steps, requirements, groups, tunables }: LoweredGroups,
    stages: readonly Compute[],
    within: readonly string[],
  ): Code {
    const first = this.#groupCount;
    const inWhole = <T extends { readonly group: number }>(item: T): T => ({ ...item, group: first + item.group });
    this.#groupCount += groups.length;
    this.#parts.push({
      reason: this.#reason,
      groups: within.length > 0 ? groups.map((group) => ({ ...group, within })) : groups,
    });
    for (const tunable of tunables) this.tunables.push(inWhole(tunable));
    const stored = [...new Set(steps.flatMap(({ args }) => args))];
    const nests = [...new Set(steps.map(({ kernel }) => kernel.body))];
    const volumes = stored.map(({ shape }) => volume(shape));
    const asked = [...stages.flatMap(requirementsOf), ...requirements, ...storageRequirements(stored)];
    return [
      ...this.#check([...asked, ...indexRequirements(nests, volumes)], within),
      ...(this.#packsAhead ? packAhead(steps) : steps).map((step) => ({ kind: 'call', call: inWhole(step) }) as const),
    ];
  }

  /** Lowers a cut, whose `reason` separates the parts before it, inside it and after it. */
  across<T>(reason: string, lower: () => T): T {
    this.#reason = reason;
    const lowered = lower();
    this.#reason = reason;
    return lowered;
  }

  /** Lowers one body of a cut. The next body of that cut starts for the same reason. */
  inside<T>(lower: () => T): T {
    return this.across(this.#reason, lower);
  }

  noteContents(memory: Tensor, tensor: Tensor): void {
    this.#contents.set(memory, tensor);
  }

  /** All the groups, with the edges between parts among their boundaries, and the edges to the memory of `outputs`. */
  describe(code: Code, outputs: readonly Tensor[]): { groups: CountedGroup[]; outputEdges: OutputEdge[] } {
    const partOf = this.#parts.flatMap((part) => part.groups.map(() => part));
    const groups = this.#parts.flatMap(({ groups }) => groups);
    const { flows, storesIn } = flowsIn(code);
    const writerOf = ({ group, memory }: Store): string => {
      const names = groups[group].members.map(({ name }) => name);
      const likely = [nodeName(this.#contents.get(memory) ?? memory), ...groups[group].outputs];
      return likely.find((name) => names.includes(name)) ?? names[names.length - 1];
    };

    const verdict = { ...lookUp(OPAQUE, INJECTIVE, OPAQUE), cut: true } as const;
    const crossing = groups.map(() => new Map<string, GroupBoundary>());
    for (const { from, to, loaded } of flows.filter(({ from, to }) => partOf[from.group] !== partOf[to])) {
      const edge = { ...verdict, reason: partOf[to].reason, producer: writerOf(from), group: groups[to].name };
      for (const consumer of readersIn(groups[to], loaded))
        crossing[from.group].set(JSON.stringify([edge.producer, to, consumer]), { ...edge, consumer });
    }
    return {
      groups: groups.map((group, i) => ({ ...group, boundaries: [...group.boundaries, ...crossing[i].values()] })),
      outputEdges: outputs.flatMap((memory, output) =>
        storesIn(memory).map((store) => ({ group: store.group, producer: writerOf(store), output })),
      ),
    };
  }
}
