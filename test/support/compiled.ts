import { build, createSchedule, evaluate, lower } from '../../index.ts';
import { stagesOf } from '../../te/definition.ts';
import { describeWith } from './cuda.ts';
import { expectClose, randomInputs } from './tensors.ts';

/** Builds a graph, with its hand schedule if it has one, and compares a run at each of `sizes` with the evaluator. */
export async function expectAsEvaluated(graph, { sizes = [{}], threads, ...options } = {}) {
  const artifact = await build(graph, options);
  const model = await artifact.load(
    options.target === 'cuda' ? { emulate: true, threadOrder: 'reverse' } : { threads },
  );
  try {
    for (const dims of sizes) {
      const inputs = randomInputs(graph.inputs, dims);
      const got = await model.run(inputs);
      for (const [name, want] of Object.entries(evaluate(graph, inputs))) expectClose(got[name], want);
    }
  } finally {
    await model.dispose();
  }
}

/** A test for each target. `body` gets its name. */
export function onBothTargets(title, body) {
  test(`${title}, on wasm`, () => body('wasm'));
  describeWith('g++', title, () => test('on the emulator', () => body('cuda')));
}

/** Schedules `y` with `arrange(stage, schedule)`, compares it with the evaluator, and gives the printed nests. */
export async function expectScheduled(y, arrange, options) {
  const outputs = [y].flat();
  const schedule = createSchedule(outputs);
  arrange(schedule.stage(outputs[0]), schedule);
  const inputs = [...new Set(stagesOf(outputs).flatMap((stage) => stage.inputs))].filter(
    ({ op }) => op.kind === 'placeholder',
  );
  await expectAsEvaluated({ inputs, outputs: { ...outputs }, schedule }, options);
  return String(lower(schedule));
}
