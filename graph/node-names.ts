import { uniqueNames } from '../support/names.ts';
import { Compute, type Labels, stagesOf } from '../te/definition.ts';
import type { Graph } from './graph.ts';
import { rewriteStages } from './rewrite.ts';

/** A program's calls are named after their operator, so many have one name. The second `add` becomes `add_2`. */
export function numberUnnamedNodes(graph: Graph): Graph {
  const isUnnamed = ({ name, origin }: Labels): boolean => name === (origin?.operator ?? 'compute');
  const given = stagesOf([...graph.outputs.values()]).filter(({ labels }) => !isUnnamed(labels));
  const unique = uniqueNames(
    undefined,
    given.map(({ name }) => name),
  );
  const firstOfCall = new Map<object, Labels>();
  const nameOf = (labels: Labels): string => {
    const { origin } = labels;
    if (origin?.forward) return `${nameOf(origin.forward)}.backward`;
    if (!isUnnamed(labels)) return labels.name;
    // The stages of one call share their origin.
    if (origin && !firstOfCall.has(origin)) firstOfCall.set(origin, labels);
    return unique((origin && firstOfCall.get(origin)) ?? labels);
  };
  return rewriteStages(graph, ({ definition, labels }) => {
    const name = nameOf(labels);
    return name === labels.name ? undefined : new Compute(definition, { ...labels, name }).outputs;
  });
}

/** The name of the node that a stage belongs to, or in a backward pass of the node that it differentiates. */
export const forwardNameOf = ({ name, labels }: Compute): string =>
  labels.origin?.forward ? name.replace(/(\.backward)+$/, '') : name;

/** Whether a stage must be computed as it is written: it or its forward node is in `together`, or it has a wider tag. */
export const isPinned = ({ together = [] }: Graph, stage: Compute): boolean =>
  stage.labels.widerTag !== undefined ||
  together.some((names) => names.includes(stage.name) || names.includes(forwardNameOf(stage)));
