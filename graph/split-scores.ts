import { sameShape } from '../ir/shape.ts';
import { loadsOf, postOrder, usesAny } from '../ir/traverse.ts';
import { Compute, exprsIn, isSequential, producersOf, stagesOf, withInputs } from '../te/definition.ts';
import { factorsOf } from '../te/patterns.ts';
import type { Tensor } from '../te/tensor.ts';
import type { Graph } from './graph.ts';
import { readersByTensor, rewriteStages } from './rewrite.ts';

// The backward pass of an attention sums over its scores in two directions: along the keys for the queries' gradient, and
// along the queries for the keys' and the values'. As in FlashAttention, each direction gets its own copy of the scores.
// It can then be one kernel that takes a few rows at a time, and they are never stored.

type Readers = ReturnType<typeof readersByTensor>;

/** The stages of the backward pass that have the rows and columns of `scores`, and are linked to it through others that do. */
function largeStages(scores: Compute, readers: Readers): Compute[] {
  const isLarge = (stage: Compute | undefined): stage is Compute =>
    stage !== undefined &&
    (stage.labels.isRepeated === true || stage.labels.origin?.forward !== undefined) &&
    !isSequential(stage.definition) &&
    sameShape(stage.shape.slice(-2), scores.shape.slice(-2));
  const linked = (stage: Compute): (Compute | undefined)[] => [
    ...(factorsOf(stage.definition) ? [] : producersOf(stage.inputs)),
    ...stage.outputs
      .flatMap((output) => readers.get(output) ?? [])
      .filter((reader) => reader && !factorsOf(reader.definition)),
  ];
  return postOrder([scores], (stage) => linked(stage).filter(isLarge));
}

/** Which axes of the large tensors a stage sums along. */
function directionOf({ definition }: Compute, large: readonly Compute[]): string {
  const reads = loadsOf(exprsIn(definition)).filter(({ source }) => large.includes((source as Tensor).op as Compute));
  return reads[0].indices.map((index) => usesAny(index, definition.reduction?.axes ?? [])).join();
}

/** The large stages, and their readers, each with the kernel that it belongs in. */
function plansFor(graph: Graph): Map<Compute, symbol | undefined> {
  const [readers, plans] = [readersByTensor(graph), new Map<Compute, symbol | undefined>()];
  const products = stagesOf([...graph.outputs.values()]).filter(
    ({ labels, definition }) => labels.isRepeated && factorsOf(definition),
  );
  for (const scores of products.filter((product) => !plans.has(product))) {
    const large = largeStages(scores, readers);
    const ends = large
      .flatMap(({ outputs }) => outputs.flatMap((output) => readers.get(output) ?? []))
      .filter((reader) => !large.includes(reader as Compute));
    if (!ends.every((end) => end?.definition.reduction && !plans.has(end))) continue;
    const kernels = new Map<string, symbol>();
    for (const stage of large) plans.set(stage, undefined);
    for (const end of ends as Compute[]) {
      const direction = directionOf(end, large);
      kernels.set(direction, kernels.get(direction) ?? Symbol(direction));
      plans.set(end, kernels.get(direction));
    }
  }
  return plans;
}

export function splitScores(graph: Graph): Graph {
  const plans = plansFor(graph);
  /** The large stages as they now stand, and each kernel's copies of their results. */
  const [large, copies] = [new Set<Compute>(), new Map<symbol, Map<Tensor, Tensor>>()];
  return rewriteStages(graph, (stage, original) => {
    const kernel = plans.get(original);
    if (plans.has(original) && !kernel) large.add(stage);
    if (!kernel) return undefined;
    const own = copies.get(kernel) ?? new Map<Tensor, Tensor>();
    copies.set(kernel, own);
    const uncopied = ({ inputs }: Compute): Compute[] =>
      producersOf(inputs.filter((input) => !own.has(input))).filter((each) => large.has(each));
    for (const { definition, labels, outputs } of postOrder([stage], uncopied)) {
      const copy = new Compute(
        withInputs(definition, (input) => own.get(input) ?? input),
        { ...labels, kernel },
      );
      for (const [i, output] of outputs.entries()) own.set(output, copy.outputs[i]);
    }
    return stage.outputs.map((output) => own.get(output) as Tensor);
  });
}
