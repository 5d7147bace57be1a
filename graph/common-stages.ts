import type { Compute } from '../te/definition.ts';
import { structureWriter } from '../te/structure.ts';
import type { Tensor } from '../te/tensor.ts';
import type { Graph } from './graph.ts';
import { rewriteStages } from './rewrite.ts';

/** Computes once what several stages compute alike from the same tensors. */
export function shareCommonStages(graph: Graph): Graph {
  const pinned = new Set(graph.together?.flat());
  const seen = new Map<string, Compute>();
  return rewriteStages(graph, (stage) => {
    // Padding and other moves cost nothing inside their reader, and sharing them would only make them a kernel.
    const isMove = stage.inferredTag === 'injective' && stage.definition.values.every(({ kind }) => kind === 'select');
    if (isMove || stage.labels.isBoundary || stage.labels.widerTag || pinned.has(stage.name)) return undefined;
    const writer = structureWriter((source) =>
      (source as Tensor).op.kind === 'previous' ? undefined : `#${source.id}`,
    );
    const key = [writer.definition(stage.definition), ...writer.lines].join('\n');
    const twin = seen.get(key);
    if (!twin) seen.set(key, stage);
    return twin?.outputs;
  });
}
