import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parser } from '../../cli/command.ts';
import { print } from '../../cli/terminal.ts';
import { build, readGraph } from '../../index.ts';
import { median } from '../../tune/timing.ts';
import { type OrtTensor, openSession } from '../wasm/peers.ts';
import { raceInChromium } from './chromium.ts';
import { type Decoder, inputsFor, type Laps, LONG, ourDecoder, raceDecoders, SHORT, softmax } from './generate.ts';
import { ggufOf } from './gguf.ts';
import { onnxOf } from './onnx.ts';
import { randomWeights, SHAPE } from './weights.ts';

const { layers, threads, laps, ...flags } = await parser('npm run bench:decoder --')
  .usage('$0 [options]\n\nTimes a 4-bit decoder beside native ONNX Runtime, and in a browser beside wllama.')
  .options({
    layers: { type: 'number', default: 30, describe: 'Thirty make 135 million parameters' },
    threads: { type: 'number', default: 1, describe: 'For every runtime' },
    laps: { type: 'number', default: 5, describe: 'How many turns each runtime gets' },
    'accuracy-level': {
      type: 'number',
      default: 4,
      describe: 'Of MatMulNBits: 4 rounds activations to 8 bits, as Q4_0 does',
    },
    chromium: { type: 'string', describe: 'The path of Chromium. Without it, the race is in Node alone' },
    onnx: { type: 'string', describe: 'A file for the model' },
  })
  .parse();

async function nativeDecoder(bytes: Uint8Array): Promise<Decoder> {
  const { ort, session } = await openSession('node', { bytes }, threads);
  const empty = new ort.Tensor('float32', new Float32Array(), [1, SHAPE.keyHeads, 0, SHAPE.head]);
  const caches = Array.from({ length: layers }, (_, i) => [`${i}.key`, `${i}.value`]).flat();
  let outputs: Record<string, OrtTensor> = {};
  return {
    reset: async () => {
      outputs = {};
    },
    feed: async (tokens) => {
      const past = caches.map((name) => outputs[`present.${name}`] ?? empty);
      const feeds = Object.fromEntries(caches.map((name, i) => [`past.${name}`, past[i]]));
      for (const [name, { dtype, data, shape }] of Object.entries(inputsFor(tokens, past[0].dims[2])))
        feeds[name] = new ort.Tensor(dtype, data, shape);
      outputs = await session.run(feeds);
    },
    probabilities: async () => softmax(outputs.logits.data as Float32Array),
  };
}

function report(title: string, times: Record<string, Laps>): void {
  const row = (name: string, cells: readonly string[]): void =>
    print(name.padEnd(24) + cells.map((cell) => cell.padStart(18)).join(''));
  print('');
  row(title, [`a prompt of ${SHORT}`, `after ${SHORT}`, `after ${LONG}`]);
  for (const [name, own] of Object.entries(times)) {
    const cell = (phase: keyof Laps): string => {
      const ratio = median(own[phase].map((ms, lap) => ms / times['topi-ts'][phase][lap]));
      return (1000 / median(own[phase])).toFixed(0) + (name === 'topi-ts' ? '' : `${ratio.toFixed(2)}x`).padStart(7);
    };
    row(name, (['prompt', 'early', 'late'] as const).map(cell));
  }
}

const weights = randomWeights(layers);
const bytes = onnxOf(weights, flags['accuracy-level']);
if (flags.onnx) writeFileSync(flags.onnx, bytes);
const start = performance.now();
const artifact = await build(await readGraph(bytes), { state: { 'past.*': 'present.*' } });
const [seconds, megabytes] = [(performance.now() - start) / 1000, artifact.manifest.weightBytes / 1e6];
print(
  `${cpus()[0]?.model}, ${threads} thread(s). Built in ${seconds.toFixed(1)} s, with ${megabytes.toFixed(0)} MB of weights.`,
);
print('Tokens a second, and each time over that of topi-ts.');

const model = await artifact.load({ threads });
const decoders = { 'topi-ts': ourDecoder(model), 'ort-native': await nativeDecoder(bytes) };
report(`Node ${process.versions.node}`, await raceDecoders(decoders, laps));
await model.dispose();
if (flags.chromium) {
  const { version, times } = await raceInChromium(artifact, ggufOf(weights), {
    executablePath: flags.chromium,
    threads,
    laps,
  });
  report(`Chromium ${Number.parseInt(version, 10)}`, times);
}
// ONNX Runtime's own workers would keep Node alive.
process.exit();
