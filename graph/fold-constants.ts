import { estimateBytes } from '../ir/estimate.ts';
import { isKnownAtBuildTime } from '../te/build-time.ts';
import { type Compute, stagesOf } from '../te/definition.ts';
import type { Tensor } from '../te/tensor.ts';
import { noteFolding } from './folded-nodes.ts';
import type { Graph } from './graph.ts';
import { withoutRequirements } from './requirements.ts';
import { readersByTensor, rewriteStages } from './rewrite.ts';

/** Gives a constant for each of some tensors that depend on constants alone. */
export type ConstantEvaluator = (tensors: readonly Tensor[]) => readonly Tensor[];

/** Folding may add this many bytes to what a stage's inputs take. A large broadcast or range stays a formula. */
const FREE_BYTES = 16384;

/** Replaces what can be computed at build time by its value. */
export function foldConstants(graph: Graph, evaluate: ConstantEvaluator): Graph {
  const stages = stagesOf([...graph.outputs.values()]);
  /** For each stage that is known at build time, roughly the bytes of the constants behind it. */
  const known = new Map<Tensor['op'], number>();
  const behind = (input: Tensor): number => known.get(input.op) ?? estimateBytes(input);
  for (const stage of stages.filter(({ outputs }) => isKnownAtBuildTime(outputs[0])))
    known.set(
      stage,
      stage.inputs.reduce((bytes, input) => bytes + behind(input), 0),
    );

  // Fold the last stages that are small enough. Those after them run with the model.
  const readers = readersByTensor(graph);
  const [folded, running] = [new Set<Compute>(), new Set<Compute | undefined>([undefined])];
  for (const stage of stages.toReversed()) {
    if (!stage.outputs.some((output) => readers.get(output)?.some((reader) => running.has(reader)))) continue;
    const allowance = stage.labels.isPrecomputed ? Infinity : FREE_BYTES;
    const isSmall = known.has(stage) && estimateBytes(stage.outputs[0]) <= (known.get(stage) as number) + allowance;
    (isSmall ? folded : running).add(stage);
  }
  if (folded.size === 0) return graph;

  const tensors = [...folded].flatMap(({ outputs }) => outputs);
  const values = evaluate(withoutRequirements(tensors));
  noteFolding(
    stages.filter((stage) => known.has(stage)),
    tensors,
    values,
  );
  const constants = new Map(tensors.map((tensor, i) => [tensor, values[i]]));
  return rewriteStages(graph, (_, original) =>
    folded.has(original) ? original.outputs.map((output) => constants.get(output) as Tensor) : undefined,
  );
}
