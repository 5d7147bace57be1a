import { cpus } from 'node:os';
import { parser } from '../../cli/command.ts';
import { print } from '../../cli/terminal.ts';
import { enableEngineFlags } from '../../node/engine-flags.ts';
import type { Tensors } from '../../runtime/model.ts';
import { OnnxWriter } from '../wasm/onnx-writer.ts';
import { type Runner, race } from '../wasm/race.ts';
import { jaxTraining } from './jax.ts';
import { MODELS, type TrainedModel } from './models.ts';
import { ourForward, ourTraining, type Step } from './ours.ts';
import { tfjsTraining } from './tfjs.ts';

const { laps, wide } = await parser('npm run bench:training --')
  .usage('$0 [options]\n\nTimes a step of Adam beside the forward pass, jax-js and TensorFlow.js, on one thread.')
  .options({
    laps: { type: 'number', default: 7, describe: 'How many turns each gets' },
    wide: { type: 'boolean', describe: "Build for V8's 256-bit mode, and turn the engine's flags on" },
  })
  .parse();

const TRAINERS: Record<string, (model: TrainedModel, batch: Tensors, weights: Tensors) => Promise<Step>> = {
  step: (model, batch, weights) => ourTraining(model, batch, weights, wide),
  'jax-js': jaxTraining,
  tfjs: tfjsTraining,
};
/** The loss of this step shows that the gradients and the updates before it agree. */
const CHECKED_STEP = 3;
/** Training takes thousands of steps, so each library runs this long before it is timed. */
const WARM_UP_MS = 1000;

const source = new OnnxWriter();
const drawn = (shapes: TrainedModel['data'], least: number, most: number): Tensors =>
  Object.fromEntries(Object.entries(shapes).map(([name, shape]) => [name, source.uniform(shape, least, most)]));
const runnerOf = (run: Step): Runner => ({ run, outputs: async () => ({}), dispose: async () => {} });

if (wide && !enableEngineFlags(true)) print('V8 has no 256-bit mode here.');
print(`Node ${process.versions.node}, ${cpus()[0]?.model}${wide ? ', wide' : ''}`);
print('Milliseconds, and each time over that of our step.\n');
print(''.padEnd(14) + [...Object.keys(TRAINERS), 'forward', 'inference'].map((name) => name.padStart(18)).join(''));
for (const model of MODELS) {
  const [batch, weights] = [drawn(model.data, 0, 1), drawn(model.weights, -0.1, 0.1)];
  const runners = new Map<string, Runner>();
  let expected: number | undefined;
  for (const [name, trainer] of Object.entries(TRAINERS)) {
    const step = await trainer(model, batch, weights);
    for (let i = 1; i < CHECKED_STEP; i++) await step();
    const loss = await step();
    expected ??= loss;
    if (!(Math.abs(loss / expected - 1) < 1e-4))
      throw new Error(`${name} reaches the loss ${loss}, and topi-ts ${expected}`);
    runners.set(name, runnerOf(step));
  }
  for (const kind of ['forward', 'inference'] as const)
    runners.set(kind, runnerOf(await ourForward(model, batch, weights, kind === 'inference', wide)));
  for (const { run } of runners.values()) {
    const end = performance.now() + WARM_UP_MS;
    while (performance.now() < end) await run();
  }
  const timings = [...(await race(runners, laps, 1)).values()];
  print(
    model.name.padEnd(14) +
      timings.map(({ ms, ratio }) => `${ms.toFixed(2)}${`${ratio.toFixed(2)}x`.padStart(8)}`.padStart(18)).join(''),
  );
}
process.exit();
