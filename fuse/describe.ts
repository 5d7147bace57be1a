import { nodesFoldedInto } from '../graph/folded-nodes.ts';
import { printShape } from '../ir/shape.ts';
import { type Compute, computeOf } from '../te/definition.ts';
import type { Tensor } from '../te/tensor.ts';
import { isAttention } from './attention.ts';
import type { PlannedGroup } from './copies.ts';
import { countsOf, eachCount, figureOf, formulaOf } from './counts.ts';
import { dominantStagesIn, type Edge, edgeBetween, edgesIn } from './edges.ts';
import { outsideInputs } from './facts.ts';
import type { Fusion } from './fuse.ts';
import type { CountedGroup, FusionGroup, GroupBoundary, GroupEdge, GroupMember } from './report.ts';
import { forbids } from './table.ts';

const distinct = <T>(items: Iterable<T>): T[] => [...new Set(items)];

const nodeOf = (tensor: Tensor): string => computeOf(tensor)?.name ?? tensor.name;

const resultOf = ({ outputs: [{ dtype, shape }] }: Compute): string => dtype + printShape(shape);

function membersOf(stages: readonly Compute[]): GroupMember[] {
  const byName = new Map<string, Compute[]>();
  for (const stage of stages) byName.set(stage.name, [...(byName.get(stage.name) ?? []), stage]);
  return [...byName].map(([name, own]) => ({
    name,
    operator: own[0].labels.origin?.operator ?? 'compute',
    result: resultOf(own[own.length - 1]),
    tags: distinct(own.map(({ tag }) => tag)),
    reads: distinct(own.flatMap(({ inputs }) => inputs.map(nodeOf))).filter((read) => read !== name),
  }));
}

const described = ({ producer, consumer, verdict }: Edge): GroupEdge => ({
  producer: producer.name,
  consumer: consumer.name,
  ...verdict,
});

/** One edge for each key: of several, the one furthest down the table. */
function distinctBy(keyOf: (edge: Edge) => string, edges: readonly Edge[]): Edge[] {
  const chosen = new Map<string, Edge>();
  for (const edge of edges)
    if (edge.verdict.row > (chosen.get(keyOf(edge))?.verdict.row ?? 0)) chosen.set(keyOf(edge), edge);
  return [...chosen.values()];
}

/** The edges among `members`, and one more for each part of the group that no read connects to the first. */
function mergesIn({ plan, results }: PlannedGroup, members: readonly Compute[]): GroupEdge[] {
  const edges = edgesIn(members);
  const parts = new Map(members.map((stage) => [stage, stage]));
  const partOf = (stage: Compute): Compute =>
    parts.get(stage) === stage ? stage : partOf(parts.get(stage) as Compute);
  for (const { producer, consumer } of edges) parts.set(partOf(consumer), partOf(producer));
  const [first, ...siblings] = distinct(members.map(partOf));
  const all = [...edges, ...siblings.map((sibling) => edgeBetween(first, sibling))];
  const pieces = results.flatMap(({ value, into }) =>
    value === into || value.name === into.name ? [] : [edgeBetween(value.op as Compute, into.op as Compute)],
  );
  const exception = plan.tile ? 'tiles' : isAttention(plan.members) ? 'attention' : undefined;
  const mergeAt = ({ producer, consumer, verdict: { merge } }: Edge): GroupEdge['merge'] => {
    if (![producer, consumer].every((stage) => plan.members.includes(stage))) return 'in place';
    if (plan.tile && plan.kept.has(producer)) return 'tiles';
    return forbids(merge) && merge !== exception ? 'together' : merge;
  };
  return distinctBy(
    ({ producer, consumer, verdict }) => JSON.stringify([producer.name, consumer.name, verdict.row]),
    [...all, ...pieces],
  ).map((edge) => ({ ...described(edge), merge: mergeAt(edge) }));
}

/** A pass that transforms a member's weights names its stages after that member, which was not folded. */
function foldedInto(stages: readonly Compute[]): NonNullable<FusionGroup['folded']> {
  const running = new Set(stages.map(({ name }) => name));
  const all = stages.flatMap(({ name: into, inputs }) => nodesFoldedInto(inputs).map((node) => ({ ...node, into })));
  const gone = all.filter(({ name, as }) => as === 'scale' || !running.has(name));
  const scales = new Set(gone.flatMap(({ name, as }) => (as === 'scale' ? [name] : [])));
  const told = gone.filter(({ name, as }) => as === 'scale' || !scales.has(name));
  return [...new Map(told.map((node) => [node.name, node])).values()];
}

/** One group as data, without its edges. */
export function describeGroup(
  name: string,
  rule: string,
  stages: readonly Compute[],
  stored: readonly Tensor[],
): CountedGroup {
  const [inputs, counts, folded] = [outsideInputs(stages), countsOf(stages, stored), foldedInto(stages)];
  const figures = eachCount((key) => figureOf(counts[key]));
  return {
    name,
    stages: distinct(stages.map(({ labels: { name, part } }) => (part ? `${name}.${part}` : name))),
    members: membersOf(stages),
    inputs: distinct(inputs.map(nodeOf)),
    weights: distinct(inputs.filter(({ op }) => op.kind === 'constant').map(nodeOf)),
    outputs: distinct(stored.map(nodeOf)),
    rule,
    counts,
    ...figures,
    ...(Object.values(figures).includes(null) && { formulas: eachCount((key) => formulaOf(counts[key])) }),
    ...(folded.length > 0 && { folded }),
    merges: [],
    boundaries: [],
  };
}

/** The stages of each group. A reshape that no kernel runs counts to its readers, or if it has none to its writers. */
function withReshapes(groups: readonly PlannedGroup[], reshapes: Fusion['reshapes']): Map<PlannedGroup, Compute[]> {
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
  { groups, reshapes, explain }: Fusion,
  names: readonly string[],
  rules: readonly string[],
): CountedGroup[] {
  const writers = new Map<Tensor, PlannedGroup[]>();
  for (const group of groups)
    for (const { into } of group.results) writers.set(into, [...(writers.get(into) ?? []), group]);
  const stagesOf = withReshapes(groups, reshapes);
  const dominantsOf = new Map(groups.map((group) => [group, dominantStagesIn(group.plan.members)]));
  const boundaries = new Map<PlannedGroup, GroupBoundary[]>(groups.map((group) => [group, []]));
  for (const [i, group] of groups.entries()) {
    const members = stagesOf.get(group) as Compute[];
    for (const input of outsideInputs(members)) {
      const consumers = members.filter(({ inputs }) => inputs.includes(input));
      for (const writer of writers.get(input) ?? []) {
        const producer = input.op as Compute;
        const source = dominantsOf.get(writer)?.get(producer);
        const edges = consumers.map((consumer) => edgeBetween(producer, consumer, source));
        for (const edge of distinctBy(({ consumer }) => consumer.name, edges))
          boundaries.get(writer)?.push({ ...described(edge), group: names[i], ...explain(writer, group, edge) });
      }
    }
  }
  return groups.map((group, i) => {
    const own = describeGroup(
      names[i],
      rules[i],
      stagesOf.get(group) as Compute[],
      group.results.map(({ value }) => value),
    );
    // A concatenation is a member of every kernel that stores a piece of it.
    const assembled = group.results.flatMap(({ value, into }) => (value === into ? [] : [into]));
    const concatenations = membersOf(distinct(assembled.map((tensor) => computeOf(tensor) as Compute)));
    const members = [
      ...own.members,
      ...concatenations.filter(({ name }) => !own.members.some((member) => member.name === name)),
    ];
    const outputs = distinct(group.results.map(({ into }) => nodeOf(into)));
    const merges = mergesIn(group, stagesOf.get(group) as Compute[]);
    return { ...own, members, outputs, merges, boundaries: boundaries.get(group) as GroupBoundary[] };
  });
}
