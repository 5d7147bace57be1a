import { elementCount } from '../ir/dtype.ts';
import { extentsOf, type Shape, staticBytes, staticShape } from '../ir/shape.ts';
import { nodesOf } from '../ir/traverse.ts';
import { type Compute, computeOf } from '../te/definition.ts';
import type { Tensor } from '../te/tensor.ts';
import type { FusedGroup } from './copies.ts';
import { factsOf, isArithmetic, outsideInputs } from './facts.ts';
import type { Fusion } from './fuse.ts';
import type { FusionGroup, GroupBoundary, GroupMember } from './report.ts';

const distinct = <T>(items: Iterable<T>): T[] => [...new Set(items)];

/** NaN stands for a count that depends on a symbol, until it is reported as null. */
const countOf = (shape: Shape): number => elementCount(staticShape(shape) ?? [Number.NaN]);
const total = (counts: readonly number[]): number | null => {
  const sum = counts.reduce((a, b) => a + b, 0);
  return Number.isNaN(sum) ? null : sum;
};

const byteCounts = (tensors: readonly Tensor[]): number[] => tensors.map((tensor) => staticBytes(tensor) ?? Number.NaN);

function operationsOf(stage: Compute): number {
  const { axes, values, reduction } = stage.definition;
  const inner = reduction ? [...reduction.sources, ...reduction.reducer.combined] : [];
  const [once, each] = [values, inner].map((exprs) => nodesOf(exprs).filter(isArithmetic).length);
  const [elements, points] = [axes, factsOf(stage).loops].map((loops) => countOf(extentsOf(loops)));
  return once * elements + each * points;
}

const nodeOf = (tensor: Tensor): string => computeOf(tensor)?.name ?? tensor.name;

function membersOf(stages: readonly Compute[]): GroupMember[] {
  const byName = new Map<string, Compute[]>();
  for (const stage of stages) byName.set(stage.name, [...(byName.get(stage.name) ?? []), stage]);
  return [...byName].map(([name, own]) => ({
    name,
    operator: own[0].labels.origin?.operator ?? 'compute',
    tags: distinct(own.map(({ tag }) => tag)),
    reads: distinct(own.flatMap(({ inputs }) => inputs.map(nodeOf))).filter((read) => read !== name),
  }));
}

/** One kernel as data, without its boundaries. */
export function describeKernel(
  name: string,
  rule: string,
  stages: readonly Compute[],
  stored: readonly Tensor[],
): FusionGroup {
  const inputs = outsideInputs(stages);
  return {
    name,
    members: membersOf(stages),
    inputs: distinct(inputs.map(nodeOf)),
    outputs: distinct(stored.map(nodeOf)),
    rule,
    operations: total(stages.map(operationsOf)),
    bytes: total(byteCounts([...inputs, ...stored])),
    bytesUnfused: total(stages.flatMap((stage) => byteCounts([...stage.inputs, ...stage.outputs]))),
    boundaries: [],
  };
}

/** The stages of each group. A reshape that no kernel runs counts to its readers, or if it has none to its writers. */
function withReshapes(groups: readonly FusedGroup[], reshapes: Fusion['reshapes']): Map<FusedGroup, Compute[]> {
  const unread = new Set(reshapes.keys());
  const behind = (stages: readonly Compute[]): Compute[] =>
    outsideInputs(stages).flatMap((input) => {
      const reshape = reshapes.get(input) ?? [];
      unread.delete(input);
      return reshape.length > 0 ? [...behind(reshape), ...reshape] : [];
    });
  const stagesOf = new Map(
    groups.map((group) => [group, distinct([...behind(group.plan.members), ...group.plan.members])]),
  );
  for (const stages of [...unread].map((result) => reshapes.get(result) as Compute[])) {
    const [source] = outsideInputs(stages);
    for (const group of groups.filter(({ results }) => results.some(({ into }) => into === source)))
      stagesOf.get(group)?.push(...stages);
  }
  return stagesOf;
}

/** The groups as data, given the name and the rule of each. */
export function describeFusion(
  { groups, reshapes, reasonBetween }: Fusion,
  names: readonly string[],
  rules: readonly string[],
): FusionGroup[] {
  const writers = new Map<Tensor, FusedGroup[]>();
  for (const group of groups)
    for (const { into } of group.results) writers.set(into, [...(writers.get(into) ?? []), group]);
  const stagesOf = withReshapes(groups, reshapes);
  const boundaries = new Map<FusedGroup, GroupBoundary[]>(groups.map((group) => [group, []]));
  for (const [i, group] of groups.entries()) {
    const members = stagesOf.get(group) as Compute[];
    for (const input of outsideInputs(members)) {
      const consumers = distinct(members.filter(({ inputs }) => inputs.includes(input)).map(({ name }) => name));
      for (const writer of writers.get(input) ?? []) {
        const reason = reasonBetween(writer, group);
        for (const consumer of consumers)
          boundaries.get(writer)?.push({ producer: nodeOf(input), consumer, group: names[i], reason });
      }
    }
  }
  return groups.map((group, i) => {
    const kernel = describeKernel(
      names[i],
      rules[i],
      stagesOf.get(group) as Compute[],
      group.results.map(({ value }) => value),
    );
    // A concatenation is a member of every kernel that stores a piece of it.
    const assembled = group.results.flatMap(({ value, into }) => (value === into ? [] : [into]));
    const concatenations = membersOf(distinct(assembled.map((tensor) => computeOf(tensor) as Compute)));
    const members = [
      ...kernel.members,
      ...concatenations.filter(({ name }) => !kernel.members.some((member) => member.name === name)),
    ];
    const outputs = distinct(group.results.map(({ into }) => nodeOf(into)));
    return { ...kernel, members, outputs, boundaries: boundaries.get(group) as GroupBoundary[] };
  });
}
