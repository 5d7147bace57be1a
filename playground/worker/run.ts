import { evaluate } from '../../compile/evaluate.ts';
import { isFloat, type TensorValue } from '../../ir/dtype.ts';
import { interpretProgram } from '../../ir/interpret/program.ts';
import type { Program } from '../../ir/program.ts';
import { scalarsOf } from '../../ir/scalar.ts';
import type { Sizes } from '../../report/explorer-data.ts';
import { measuresAt, sizesOf, totalOf } from '../../report/page/measures.ts';
import type { Model, Tensors } from '../../runtime/model.ts';
import { TopiError } from '../../support/errors.ts';
import { RUN_COUNTER } from '../../te/sources.ts';
import { firstDifference } from '../../tune/compare.ts';
import { randomInputs } from '../../tune/random-inputs.ts';
import { sizesGivenBy, withNextState } from '../../tune/run-values.ts';
import { settledMedians } from '../../tune/timing.ts';
import type { Output, Tell } from '../protocol.ts';
import type { Build } from './build.ts';

/** The evaluator does this many operations, or moves this many bytes, in well under a second. */
const QUICK_WORK = 1e6;
const [SAMPLES, BATCH_MS, MAX_TIMING_MS] = [12, 15, 3000];
const MAX_TURNS = 1e7;
const SHOWN_VALUES = 12;

const runsHere = ({ artifact }: Build): boolean => artifact.manifest.files.includes('model.mjs');

/** Whether to run it after each edit, without being asked. */
export function isQuick(build: Build, sizes: Sizes): boolean {
  const { operations, bytes } = totalOf(measuresAt(build.data, sizesOf(build.data, sizes)));
  return Math.max(operations, bytes) <= QUICK_WORK && (runsHere(build) || !build.drawable.program.body);
}

function outputOf([name, { dtype, shape, data }]: [string, TensorValue]): Output {
  const first = Array.from(scalarsOf({ dtype, shape, data: data.subarray(0, SHOWN_VALUES) } as TensorValue));
  const texts = first.map((value) => String(isFloat(dtype) ? Number(Number(value).toPrecision(4)) : value));
  const more = data.length > SHOWN_VALUES ? ['…'] : [];
  return { name, type: `${dtype}[${shape}]`, values: [...texts, ...more].join('  ') };
}

/** A browser's clock is too coarse for one run of a small kernel, so a sample is the mean of a batch of runs. */
async function sampleOf(model: Model, inputs: Tensors): Promise<number[]> {
  const [runs, end] = [[] as number[][], performance.now() + BATCH_MS];
  do runs.push(await model.profile(inputs));
  while (performance.now() < end);
  return runs[0].map((_, kernel) => runs.reduce((sum, times) => sum + times[kernel], 0) / runs.length);
}

async function timesOf(model: Model, inputs: Tensors): Promise<number[]> {
  const [samples, end] = [[] as number[][], performance.now() + MAX_TIMING_MS];
  do samples.push(await sampleOf(model, inputs));
  while (samples.length < SAMPLES && performance.now() < end);
  return settledMedians(samples);
}

async function timed({ artifact }: Build, inputs: Tensors): Promise<[Tensors, number[]?]> {
  const model = await artifact.load();
  try {
    const outputs = await model.run(inputs, { maxTurns: MAX_TURNS });
    const hasClock = !('device' in model) || model.device.features.has('timestamp-query');
    return [
      withNextState(artifact.manifest, outputs, await model.getState()),
      hasClock ? await timesOf(model, inputs) : undefined,
    ];
  } finally {
    await model.dispose();
  }
}

/** A browser cannot run CUDA, but the nest interpreter runs the same blocks, threads and barriers. */
function interpreted(program: Program, inputs: Tensors, sizes: Sizes): [Tensors] {
  if (program.body)
    throw new TopiError('environment', 'CUDA with control flow or state cannot run here; choose WebAssembly');
  const values = program.inputs.map(({ name }) => inputs[name]);
  const symbols = new Map(program.symbols.map((symbol) => [symbol, sizes.get(symbol.name) as number]));
  const outputs = interpretProgram(program, values, symbols, { pass: 'the last', nestOf: ({ body }) => body });
  return [Object.fromEntries(program.outputs.map(({ name }, i) => [name, outputs[i]]))];
}

export async function runAndCheck(build: Build, chosen: Sizes, tell: Tell): Promise<void> {
  const { artifact, data, drawable, graph, values = {} } = build;
  const { manifest } = artifact;
  tell({ kind: 'busy', doing: 'Running' });
  const sizes = new Map([...sizesOf(data, chosen), ...sizesGivenBy(manifest, values)]);
  const ports = manifest.inputs.filter(({ name }) => !Object.hasOwn(values, name) && name !== RUN_COUNTER.name);
  const inputs = { ...randomInputs(manifest, sizes, ports), ...values };
  const [outputs, times] = runsHere(build) ? await timed(build, inputs) : interpreted(drawable.program, inputs, sizes);
  // The reader's guess at a size that the run works out for itself has no part in it.
  const profile = times && { times, sizes: [...sizesGivenBy(manifest, inputs)] };
  const random = ports.map(({ name }) => name);
  tell({ kind: 'ran', run: { outputs: Object.entries(outputs).map(outputOf), random, profile } });

  tell({ kind: 'busy', doing: 'Checking against the evaluator, which is slow' });
  tell({ kind: 'checked', difference: firstDifference(outputs, evaluate(graph, inputs)) });
}
