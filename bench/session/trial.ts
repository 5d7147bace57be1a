// One measurement, in a process of its own so that nothing is loaded beforehand. It prints a `Measured` as JSON.

import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { InferenceSession, OnnxRuntime, Tensor } from '../../onnxruntime/types.ts';

export interface Trial {
  readonly task: 'start' | 'generate';
  readonly engine: 'topi-ts' | 'onnxruntime-web' | 'onnxruntime-node';
  /** It lies in the folder `onnx` of a model as transformers.js keeps it. */
  readonly model: string;
  readonly dataFiles: readonly string[];
  readonly threads: number;
  /** The tokens of the first input, and how many are then generated. */
  readonly length: number;
}

export interface Measured {
  /** Milliseconds to the first result, or tokens a second. */
  readonly figure: number;
  /** Some of the results, by which the engines are compared. */
  readonly sample: readonly number[];
}

const { task, engine, model, dataFiles, threads, length }: Trial = JSON.parse(process.argv[2]);
const require = createRequire(new URL('../../../bench/package.json', import.meta.url));

async function loadEngine(): Promise<{ ort: OnnxRuntime; options: InferenceSession.SessionOptions }> {
  const ort: OnnxRuntime = engine === 'topi-ts' ? await import('../../onnxruntime/node.ts') : require(engine);
  ort.env.wasm.numThreads = threads;
  const options = { intraOpNumThreads: threads, logSeverityLevel: 3 } as const;
  if (engine !== 'onnxruntime-web') return { ort, options };
  const externalData = dataFiles.map((path) => ({ path: basename(path), data: readFileSync(path) }));
  // Left to themselves, transformers.js would fetch the engine from a CDN, and the native build would take the session.
  ort.env.wasm.wasmPaths = `${pathToFileURL(dirname(require.resolve(engine)))}/`;
  return { ort, options: { ...options, externalData, executionProviders: ['wasm'] } };
}

/** A batch of one, with empty caches, and ones everywhere else. */
function feedFor({ Tensor }: OnnxRuntime, input: InferenceSession.ValueMetadata): Tensor {
  const { name, type, shape } = input as InferenceSession.TensorValueMetadata;
  const free = name.startsWith('past') ? 0 : length;
  const dims = shape.map((dim, axis) => (typeof dim === 'number' ? dim : axis === 0 ? 1 : free));
  return new Tensor(type, Array(dims.reduce((a, b) => a * b, 1)).fill(1), dims);
}

async function start(): Promise<Measured> {
  const began = performance.now();
  const { ort, options } = await loadEngine();
  const session = await ort.InferenceSession.create(model, options);
  const outputs = await session.run(
    Object.fromEntries(session.inputMetadata.map((input) => [input.name, feedFor(ort, input)])),
  );
  const data = outputs[session.outputNames[0]].data as Float32Array;
  return { figure: performance.now() - began, sample: [...data.subarray(-64)] };
}

/** The best of some turns, each timed from its first token to its last. */
async function generate(): Promise<Measured> {
  const { ort, options } = await loadEngine();
  // This takes the place of the manual's overrides, so that one installation serves all engines.
  Object.assign(globalThis, { [Symbol.for('onnxruntime')]: ort });
  const { AutoModelForCausalLM, env, Tensor } = require('@huggingface/transformers');
  Object.assign(env, { allowRemoteModels: false, useWasmCache: false });
  const settings = { device: 'auto', dtype: 'fp32', session_options: options };
  const decoder = await AutoModelForCausalLM.from_pretrained(dirname(dirname(model)), settings);
  const row = (at: (i: number) => number): unknown =>
    new Tensor(
      'int64',
      BigInt64Array.from({ length }, (_, i) => BigInt(at(i))),
      [1, length],
    );
  const rates: number[] = [];
  let sample: number[] = [];
  for (const end = performance.now() + 3000; rates.length < 2 || performance.now() < end; ) {
    const times: number[] = [];
    const streamer = { put: () => times.push(performance.now()), end: () => {} };
    const inputs = { input_ids: row((i) => i + 1), attention_mask: row(() => 1) };
    const { data } = await decoder.generate({ ...inputs, max_new_tokens: length, streamer });
    // The streamer is first given the prompt.
    rates.push((1000 * (times.length - 2)) / (times[times.length - 1] - times[1]));
    sample = Array.from(data.subarray(length, length + 8), Number);
  }
  return { figure: Math.max(...rates), sample };
}

// ONNX Runtime's own workers would keep Node alive.
process.stdout.write(JSON.stringify(await { start, generate }[task]()), () => process.exit());
