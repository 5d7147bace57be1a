import type { Source } from '../ir/expr.ts';
import { nodesOf } from '../ir/traverse.ts';
import type { Compute, Definition } from '../te/definition.ts';
import { structureWriter } from '../te/structure.ts';
import type { Tensor } from '../te/tensor.ts';
import type { Graph } from './graph.ts';
import { rewriteStages } from './rewrite.ts';

const identify = (source: Source): string | undefined =>
  (source as Tensor).op.kind === 'previous' ? undefined : `#${source.id}`;

/** A text that two definitions share if they compute alike from the same tensors. */
export function keyOf(definition: Definition): string {
  const writer = structureWriter(identify, false);
  return [writer.definition(definition), ...writer.lines].join('\n');
}

/** Computes once what several stages compute alike from the same tensors. If they fail a run, it is as the first does. */
export function shareCommonStages(graph: Graph): Graph {
  const pinned = new Set(graph.together?.flat());
  const seen = new Map<string, Compute>();
  return rewriteStages(graph, (stage) => {
    // Padding and other moves cost nothing inside their reader, and sharing them would only make them a kernel.
    const { values } = stage.definition;
    const isChoice = stage.inferredTag === 'injective' && values.every(({ kind }) => kind === 'select');
    const isMove = isChoice && !nodesOf(values).some(({ kind }) => kind === 'fault');
    if (isMove || stage.labels.isBoundary || stage.labels.widerTag || pinned.has(stage.name)) return undefined;
    const key = `${stage.labels.isRepeated === true}\n${keyOf(stage.definition)}`;
    const twin = seen.get(key);
    if (!twin) seen.set(key, stage);
    return twin?.outputs;
  });
}
