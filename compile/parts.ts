import type { CountedGroup, GroupBoundary } from '../fuse/report.ts';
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

/** The straight parts of one build, in the order of the program's text. */
export class Parts {
  /** Those that a run can check before it starts. */
  readonly requirements: Requirement[] = [];
  readonly tunables: Tunable[] = [];
  readonly compile: (outputs: Graph['outputs']) => LoweredGraph;
  readonly #packsAhead: boolean;
  readonly #parts: Part[] = [];
  /** For the result of a cut, the nodes that it may come from. */
  readonly #sources = new Map<string, readonly string[]>();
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
  across(reason: string, lower: () => Code): Code {
    this.#reason = reason;
    const code = lower();
    this.#reason = reason;
    return code;
  }

  noteSources(tensor: Tensor, sources: readonly Tensor[]): void {
    const names = sources.map(nodeName).flatMap((name) => [name, ...(this.#sources.get(name) ?? [])]);
    if (names.length > 0) this.#sources.set(nodeName(tensor), names);
  }

  /** All the groups, with the edges between parts among their boundaries. */
  groups(): CountedGroup[] {
    const writers = new Map<string, GroupBoundary[][]>();
    const verdict = lookUp(OPAQUE, INJECTIVE, OPAQUE);
    return this.#parts.flatMap(({ groups, reason }) => {
      const edges = groups.flatMap(({ name: group, members }) =>
        members.flatMap(({ name: consumer, reads }) =>
          [...new Set(reads.flatMap((read) => [read, ...(this.#sources.get(read) ?? [])]))].map(
            (producer): GroupBoundary => ({ ...verdict, reason, producer, consumer, group }),
          ),
        ),
      );
      for (const edge of edges) for (const boundaries of writers.get(edge.producer) ?? []) boundaries.push(edge);
      return groups.map((group) => {
        const boundaries = [...group.boundaries];
        for (const output of group.outputs) writers.set(output, [...(writers.get(output) ?? []), boundaries]);
        return { ...group, boundaries };
      });
    });
  }
}
