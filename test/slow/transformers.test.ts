import { cpSync, mkdirSync, readdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeInBrowser, ISOLATED, serve } from '../support/browser.ts';
import { ROOT, temporaryFolder } from '../support/folders.ts';
import { packInto, succeedIn } from '../support/package.ts';
import { writeTransformersModels } from '../support/transformers-models.ts';

// The real transformers.js, installed by the manual's lines, runs one program on sessions and on ONNX Runtime.

const FILES = {
  'tasks.js': `import { env, interpolate_4d, pipeline, random, rfft, slice, Tensor } from '@huggingface/transformers';
    const localModelPath = globalThis.document ? '/models/' : process.env.MODELS;
    Object.assign(env, { allowRemoteModels: false, allowLocalModels: true, localModelPath });
    const wave = (length) => Float32Array.from({ length }, (_, i) => Math.sin((i * i) / 5000));
    export async function embed() {
      const extract = await pipeline('feature-extraction', 'encoder', { dtype: 'fp32' });
      return [...(await extract(['the cat sat on the mat', 'a bird'], { pooling: 'mean', normalize: true })).data];
    }
    export async function generate(dtype) {
      const generator = await pipeline('text-generation', 'decoder', { dtype });
      random.seed(1);
      return (await generator('the dog ran', { do_sample: true, top_k: 8, max_new_tokens: 24 }))[0].generated_text;
    }
    export async function transcribe() {
      const transcriber = await pipeline('automatic-speech-recognition', 'whisper', { dtype: 'fp32' });
      return (await transcriber(wave(12000), { max_new_tokens: 12 })).text;
    }
    export async function helpers() {
      const picture = new Tensor('float32', wave(3 * 20 * 30), [1, 3, 20, 30]);
      const results = [await slice(picture, [1, 2], [3, 9], [1, 3]), await rfft(new Tensor('float32', wave(48), [2, 24]), new Tensor('int64', [1n], []))];
      for (const mode of ['nearest', 'bilinear', 'bicubic'])
        for (const size of [[8, 9], [33, 41]]) results.push(await interpolate_4d(picture, { size, mode }));
      return results.flatMap(({ dims, data }) => [...dims, ...data]);
    }`,
  'main.js': `import { embed, generate, helpers, transcribe } from './tasks.js';
    const texts = { q8: await generate('q8'), q4: await generate('q4'), speech: await transcribe() };
    console.log(JSON.stringify({ texts, embedding: await embed(), helpers: await helpers() }));`,
  'index.html': '<!doctype html><script type="module" src="./page.js"></script>',
  'page.js': "import { generate } from './tasks.js'; globalThis.generate = generate;",
};

const [home, peer, cache] = [temporaryFolder(), temporaryFolder(), temporaryFolder()];
const variables = { MODELS: join(home, 'public/models'), TOPI_CACHE: cache };
const resultsIn = (folder) => JSON.parse(succeedIn(folder, process.execPath, ['main.js'], variables));
let wanted = null;

beforeAll(() => {
  const [, lines] = /```json\n([^`]*)```/.exec(readFileSync(join(ROOT, 'docs/onnxruntime.md'), 'utf8'));
  for (const folder of [home, peer]) {
    writeFileSync(join(folder, 'package.json'), JSON.stringify({ type: 'module', ...JSON.parse(lines) }));
    for (const [name, text] of Object.entries(FILES)) writeFileSync(join(folder, name), text);
  }
  packInto(home);
  succeedIn(home, 'npm', ['install', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund']);
  writeTransformersModels(variables.MODELS);

  // A copy of the same transformers.js, which finds the real onnxruntime-node.
  const [from, to] = [home, peer].map((folder) => join(folder, 'node_modules'));
  mkdirSync(to);
  cpSync(join(from, '@huggingface'), join(to, '@huggingface'), { recursive: true });
  symlinkSync(join(from, 'sharp'), join(to, 'sharp'));
  for (const name of ['onnxruntime-node', 'onnxruntime-common'])
    symlinkSync(join(ROOT, 'node_modules', name), join(to, name));
  wanted = resultsIn(peer);
}, 300_000);

test('no ONNX Runtime is installed', () => {
  const engines = readdirSync(join(home, 'node_modules'), { recursive: true }).filter((path) =>
    /(^|node_modules\/)onnxruntime-(node|web)$/.test(path),
  );
  expect(engines.map((path) => realpathSync(join(home, 'node_modules', path)))).toEqual(
    Array(2).fill(realpathSync(join(home, 'node_modules/topi-ts/onnxruntime/stand-in'))),
  );
});

test('in Node it embeds, samples, transcribes and resizes as on ONNX Runtime, cold and warm', () => {
  for (const text of Object.values(wanted.texts)) expect(new Set(text.split(' ')).size).toBeGreaterThan(2);
  const got = resultsIn(home);
  expect(got.texts).toEqual(wanted.texts);
  for (const name of ['embedding', 'helpers']) {
    expect(got[name]).toHaveLength(wanted[name].length);
    expect(Math.max(...got[name].map((value, i) => Math.abs(value - wanted[name][i])))).toBeLessThan(1e-4);
  }
  const entries = readdirSync(cache);
  expect(entries).not.toEqual([]);
  expect(resultsIn(home)).toEqual(got);
  expect(readdirSync(cache)).toEqual(entries);
}, 300_000);

test("the declarations are onnxruntime-common's, also under the other names", () => {
  const program = `import ort, { env, InferenceSession, type Progress, Tensor } from 'topi-ts/onnxruntime';
    import * as web from 'onnxruntime-web/webgpu';
    import type * as common from 'onnxruntime-common';
    const options: InferenceSession.SessionOptions = { freeDimensionOverrides: { n: 1 } };
    const session: common.InferenceSession = await web.InferenceSession.create('model.onnx', options);
    const outputs: InferenceSession.ReturnType = await session.run({ x: new ort.Tensor('float32', [1]) }, ['y']);
    const type: Tensor.Type = outputs.y.type;
    env.wasm.numThreads = 2;
    env.topi.onProgress = ({ done }: Progress) => done.toFixed();
    // @ts-expect-error no such setting
    env.topi.folder = '';`;
  writeFileSync(join(home, 'use.ts'), program);
  const flags = ['--strict', '--noEmit', '--module', 'nodenext', '--target', 'es2023'];
  expect(succeedIn(home, join(ROOT, 'node_modules/.bin/tsc'), [...flags, 'use.ts'])).toBe('');
});

describeInBrowser('in Chromium', (open) => {
  test('it samples as on ONNX Runtime, and asks no other server for anything', async () => {
    succeedIn(home, join(ROOT, 'node_modules/.bin/vite'), ['build']);
    const policy = "default-src 'self' 'wasm-unsafe-eval'; worker-src blob:";
    const page = await open(await serve(join(home, 'dist'), { ...ISOLATED, 'Content-Security-Policy': policy }));
    const refused = [];
    page.on('console', (message) => /Content Security Policy/i.test(message.text()) && refused.push(message.text()));
    await page.waitForFunction(() => globalThis.generate);
    for (const dtype of ['q8', 'q4'])
      expect(await page.evaluate((each) => generate(each), dtype)).toBe(wanted.texts[dtype]);
    expect(refused).toEqual([]);
  });
});
