import type { Model, Tensors } from '../runtime/model.ts';

export const median = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];

/** The median time of each kernel. The earliest runs are left out, since the engine had not optimised their code yet. */
export function settledMedians(runs: readonly (readonly number[])[]): number[] {
  const settled = runs.slice(Math.floor(runs.length / 3));
  return settled[0].map((_, kernel) => median(settled.map((times) => times[kernel])));
}

const MIN_RUNS = 3;
const MAX_RUNS = 1000;

/**
 * The median milliseconds of each kernel of each model, over about `budgetMs`. The models run in turns, so that a
 * change in the machine's speed meets them alike.
 */
export async function timeKernels(models: readonly Model[], inputs: Tensors, budgetMs: number): Promise<number[][]> {
  const samples = models.map((): number[][] => []);
  const end = performance.now() + budgetMs;
  for (let run = 0; run < MIN_RUNS || (run < MAX_RUNS && performance.now() < end); run++) {
    for (const [i, model] of models.entries()) samples[i].push(await model.profile(inputs));
  }
  return samples.map(settledMedians);
}
