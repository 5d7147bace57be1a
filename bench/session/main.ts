import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parser } from '../../cli/command.ts';
import { print } from '../../cli/terminal.ts';
import { decodeModel } from '../../frontend/onnx/decode.ts';
import { describe } from '../../onnxruntime/compiler/describe.ts';
import type { Description } from '../../onnxruntime/description.ts';
import type { Measured, Trial } from './trial.ts';

const { threads, laps, length, ...flags } = await parser('npm run bench:session --')
  .usage(
    '$0 MODEL.onnx... [options]\n\nTimes topi-ts/onnxruntime beside ONNX Runtime: from the import to the first result, and for a decoder, tokens a second through transformers.js.',
  )
  .options({
    threads: { type: 'number', default: 1, describe: 'For every runtime' },
    laps: { type: 'number', default: 3, describe: 'Of how many starts the least is given. There is one cold start' },
    length: { type: 'number', default: 32, describe: 'The tokens that are given, and the tokens that are generated' },
  })
  .demandCommand(1, 'give at least one model')
  .parse();

const ENGINES = ['topi-ts', 'onnxruntime-web', 'onnxruntime-node'] as const;
const scratch = mkdtempSync(join(tmpdir(), 'topi-bench-'));

function measure(trial: Trial): Measured {
  const script = fileURLToPath(new URL('trial.js', import.meta.url));
  const env = { ...process.env, TOPI_CACHE: join(scratch, 'cache') };
  return JSON.parse(execFileSync(process.execPath, [script, JSON.stringify(trial)], { env, encoding: 'utf8' }));
}

/** What transformers.js must be told of a decoder. Nothing for any other model. */
function configOf({ inputs }: Description): object | undefined {
  const keys = inputs.filter(({ name }) => /^past_key_values\.\d+\.key$/.test(name));
  const [, heads, , head] = keys[0]?.shape ?? [];
  const sizes = { num_hidden_layers: keys.length, num_key_value_heads: heads, head_dim: head };
  return keys.length > 0 ? { model_type: 'llama', ...sizes } : undefined;
}

const row = (title: string, cells: readonly string[]): void =>
  print(title.padEnd(32) + cells.map((cell) => cell.padStart(18)).join(''));

function report(title: string, results: readonly Measured[]): void {
  const [ours] = results;
  const scale = Math.max(...ours.sample.map(Math.abs));
  const apart = results.flatMap(({ sample }) => sample.map((value, i) => Math.abs(value - ours.sample[i]) / scale));
  row(title, [...results.map(({ figure }) => figure.toFixed(0)), Math.max(...apart).toExponential(0)]);
}

function race(path: string): void {
  const description = describe(decodeModel(readFileSync(path)));
  const folder = mkdtempSync(join(scratch, 'model-'));
  const placed = (from: string, name: string): string => {
    cpSync(from, join(folder, 'onnx', name), { dereference: true });
    return join(folder, 'onnx', name);
  };
  const dataFiles = description.dataFiles.map((name) => placed(join(dirname(path), name), name));
  const common = { model: placed(path, 'model.onnx'), dataFiles, threads, length };
  const start = (engine: Trial['engine']): Measured => measure({ ...common, task: 'start', engine });

  print('');
  row(basename(basename(path) === 'model.onnx' ? dirname(resolve(path)) : path), [...ENGINES, 'results apart']);
  row('cold start, ms', [start('topi-ts').figure.toFixed(0)]);
  const turns = Array.from({ length: laps }, () => ENGINES.map(start));
  const least = (i: number): Measured => turns.map((turn) => turn[i]).reduce((a, b) => (b.figure < a.figure ? b : a));
  report('warm start, ms', [...ENGINES.keys()].map(least));
  const config = configOf(description);
  if (!config) return;
  writeFileSync(join(folder, 'config.json'), JSON.stringify(config));
  report(
    'transformers.js, tokens/s',
    ENGINES.map((engine) => measure({ ...common, task: 'generate', engine })),
  );
}

print(`Node ${process.versions.node}, ${cpus()[0]?.model}, ${threads} thread(s), ${length} tokens.`);
try {
  for (const path of flags._) race(String(path));
} finally {
  rmSync(scratch, { recursive: true });
}
