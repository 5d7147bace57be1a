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
