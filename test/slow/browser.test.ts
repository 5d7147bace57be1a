import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { build, te, topi } from '../../index.ts';
import { describeInBrowser, ISOLATED, serve } from '../support/browser.ts';
import { ROOT, temporaryFolder } from '../support/folders.ts';

// y = x · w, where w[k][j] = j and x is all ones: so every row of y is 0, 64, 128, …
async function buildProduct() {
  const x = te.placeholder([512, 64], { name: 'x' });
  const w = te.constant({ dtype: 'float32', shape: [64, 64], data: new Float32Array(64 * 64).map((_, i) => i % 64) });
  return build({ inputs: [x], outputs: { y: topi.matmul(x, w) } });
}

const USE = `import { load } from './out/model.mjs';
export async function use(options) {
  try {
    const model = await load(options);
    const { inputs, outputs, run } = model.prepare();
    inputs.x.data.fill(1);
    let isRight = true;
    for (let turn = 0; turn < 20; turn++) {
      outputs.y.data.fill(-1);
      run();
      isRight &&= outputs.y.data.every((y, i) => y === 64 * (i % 64));
    }
    const { threads, threadsReason } = model;
    await model.dispose();
    return { isRight, threads, threadsReason };
  } catch (error) {
    return { error: error.message };
  }
}`;

const FILES = {
  'index.html': '<!doctype html><script type="module" src="./main.js"></script>',
  'use.js': USE,
  'main.js': `import { use } from './use.js';
    globalThis.use = use;
    globalThis.useInWorker = (options) => new Promise((resolve) => {
      const worker = new Worker(new URL('./worker.js', import.meta.url), { type: 'module' });
      worker.onmessage = ({ data }) => resolve(data);
      worker.postMessage(options);
    });`,
  'worker.js': `import { use } from './use.js';
    onmessage = async ({ data }) => postMessage(await use(data));`,
  'worklet.js': `import { use } from './use.js';
    registerProcessor('model', class extends AudioWorkletProcessor {
      constructor({ processorOptions }) {
        super();
        use(processorOptions).then((result) => this.port.postMessage(result));
      }
      process() { return true; }
    });`,
};

const building = buildProduct();
async function site() {
  const folder = temporaryFolder();
  await (await building).write(join(folder, 'out'));
  for (const [name, text] of Object.entries(FILES)) writeFileSync(join(folder, name), text);
  return folder;
}

const threads = Math.min(2, availableParallelism());
const VITE = join(ROOT, 'node_modules/vite/bin/vite.js');

describeInBrowser('model.mjs', (open) => {
  const useIn = async (url, options, how = 'use') => (await open(url)).evaluate(`${how}(${JSON.stringify(options)})`);

  test.each(['use', 'useInWorker'])('has threads under COOP and COEP: %s', async (how) => {
    expect(await useIn(await serve(await site(), ISOLATED), { threads }, how)).toEqual({ isRight: true, threads });
  });

  test('has one thread without those headers, and says why', async () => {
    const threadsReason = expect.stringContaining('COOP and COEP');
    expect(await useIn(await serve(await site()), { threads: 2 })).toEqual({
      isRight: true,
      threads: 1,
      threadsReason,
    });
  });

  test('needs no eval, and does without workers where a policy forbids them', async () => {
    const url = await serve(await site(), {
      ...ISOLATED,
      'Content-Security-Policy': "default-src 'self' 'wasm-unsafe-eval'",
    });
    expect(await useIn(url, { threads: 2 })).toEqual({ isRight: true, threads: 1, threadsReason: expect.any(String) });
  });

  test('names a file that the server lacks or has cut short', async () => {
    const folder = await site();
    const url = await serve(folder);
    writeFileSync(join(folder, 'out/weights.bin'), 'short');
    expect((await useIn(url, {})).error).toContain('weights.bin is truncated');
    rmSync(join(folder, 'out/weights.bin'));
    expect((await useIn(url, {})).error).toContain('weights.bin: the server answered 404');
  });

  test('loads in an AudioWorklet from a module and bytes, and asks for them otherwise', async () => {
    const page = await open(await serve(await site()));
    const [given, bare] = await page.evaluate(`(async () => {
      const bytes = async (file) => (await fetch('out/' + file)).arrayBuffer();
      const module = await WebAssembly.compile(await bytes('model.relaxed.wasm'));
      const context = new AudioContext();
      await context.audioWorklet.addModule('worklet.js');
      const start = (processorOptions) => new Promise((resolve) => {
        new AudioWorkletNode(context, 'model', { processorOptions }).port.onmessage = ({ data }) => resolve(data);
      });
      return [await start({ module, weights: await bytes('weights.bin') }), await start({})];
    })()`);
    expect(given).toEqual({ isRight: true, threads: 1 });
    expect(bare.error).toContain('give load the options module and weights');
  });

  test("goes through Vite's build with no configuration and no warning", async () => {
    const folder = await site();
    expect(spawnSync(process.execPath, [VITE, 'build'], { cwd: folder, encoding: 'utf8' })).toMatchObject({
      status: 0,
      stderr: '',
    });
    const url = await serve(join(folder, 'dist'), ISOLATED);
    for (const how of ['use', 'useInWorker'])
      expect(await useIn(url, { threads }, how)).toEqual({ isRight: true, threads });
  });

  test("goes through Vite's development server", async () => {
    const env = { ...process.env, NO_COLOR: '1' };
    const vite = spawn(process.execPath, [VITE, '--host', '127.0.0.1', '--port', '0'], { cwd: await site(), env });
    try {
      let printed = '';
      while (!/http:\S+\s/.test(printed)) printed += (await once(vite.stdout, 'data'))[0];
      expect(await useIn(/http:\S+/.exec(printed)[0], {})).toEqual({ isRight: true, threads: 1 });
    } finally {
      vite.kill();
    }
  });
});
