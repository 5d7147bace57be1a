import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bytesIn } from '../../ir/dtype.ts';
import { describeInBrowser, ISOLATED, serve } from '../support/browser.ts';
import { ROOT, runScript, temporaryFolder } from '../support/folders.ts';
import { node, onnxModel } from '../support/onnx.ts';
import { installPackage, succeedIn } from '../support/package.ts';
import { nested } from '../support/tensors.ts';

const MAIN = `import { env, InferenceSession, Tensor } from 'topi-ts/onnxruntime';
globalThis.env = env;
globalThis.start = async (options) => {
  const phases = new Set();
  env.topi.onProgress = ({ phase }) => phases.add(phase);
  const session = await InferenceSession.create('/model.onnx', options);
  const { y } = await session.run({ x: new Tensor('float32', [1, 2, 3], [1, 3]) });
  await session.release();
  return { y: [...y.data], phases: [...phases].sort() };
};`;
const WARM = { y: [11, 22, 33], phases: [] };
const COLD = { ...WARM, phases: ['compiling', 'done', 'emitting', 'reading'] };

const home = temporaryFolder();
const [VITE, ESBUILD] = ['vite', 'esbuild'].map((name) => join(ROOT, 'node_modules/.bin', name));

beforeAll(() => {
  installPackage(home);
  writeFileSync(join(home, 'index.html'), '<!doctype html><script type="module" src="./main.js"></script>');
  writeFileSync(join(home, 'main.js'), MAIN);
  const w = { dataType: 1, dims: [3n], dataLocation: 1, externalData: [{ key: 'location', value: 'w.bin' }] };
  const model = onnxModel({ inputs: { x: ['n', 3] }, initializers: { w }, nodes: [node('Add', ['x', 'w'], 'y')] });
  mkdirSync(join(home, 'public'));
  writeFileSync(join(home, 'public/w.bin'), bytesIn(nested([10, 20, 30])));
  writeFileSync(join(home, 'public/model.onnx'), model);
  succeedIn(home, VITE, ['build']);
});

test("the manual's first program runs", () => {
  const [, program] = /```js\n([^`]*)```/.exec(readFileSync(join(ROOT, 'docs/onnxruntime.md'), 'utf8'));
  const ran = runScript(`process.env.TOPI_CACHE = '../cache';\n${program}`, join(home, 'public'));
  expect(ran).toMatchObject({ status: 0, stdout: expect.stringContaining('11, 22, 33'), stderr: '' });
});

describeInBrowser('a session', (open) => {
  async function started(page, options) {
    await page.waitForFunction(() => globalThis.start);
    return page.evaluate((given) => start(given), options);
  }
  const hasFetchedCompiler = (page) =>
    page.evaluate(() => performance.getEntriesByType('resource').some(({ name }) => name.includes('compiler-script')));

  test('compiles in a worker, and after a reload needs none', async () => {
    const page = await open(await serve(join(home, 'dist'), ISOLATED));
    expect(await started(page)).toEqual(COLD);
    expect([page.workers().length, await hasFetchedCompiler(page)]).toEqual([1, true]);
    await page.reload();
    await page.evaluate(() => Object.assign(env.wasm, { numThreads: 2 }));
    expect(await started(page)).toEqual(WARM);
    expect(await hasFetchedCompiler(page)).toBe(false);

    await page.evaluate(async () => {
      const cache = await caches.open('topi-ts');
      const weights = (await cache.keys()).find(({ url }) => url.endsWith('weights.bin'));
      await cache.put(weights, new Response('damaged'));
    });
    expect([await started(page), await started(page)]).toEqual([COLD, WARM]);
  });

  test("runs on the browser's WebGPU, the second time from the cache", async () => {
    const [page, options] = [await open(await serve(join(home, 'dist'))), { executionProviders: ['webgpu'] }];
    expect([(await started(page, options)).y, await started(page, options)]).toEqual([WARM.y, WARM]);
    const cached = await page.evaluate(async () => (await (await caches.open('topi-ts')).keys()).map(({ url }) => url));
    expect(cached.join(' ').match(/wgsl|wasm/g)).toEqual(['wgsl']);
  });

  test('works when the storage is full', async () => {
    const page = await open(await serve(join(home, 'dist')));
    const protocol = await page.context().newCDPSession(page);
    await protocol.send('Storage.overrideQuotaForOrigin', { origin: new URL(page.url()).origin, quotaSize: 1 });
    expect([await started(page), await started(page)]).toEqual([COLD, COLD]);
  });

  test('says so when the page forbids its worker', async () => {
    const page = await open(await serve(join(home, 'dist'), { 'Content-Security-Policy': "worker-src 'self'" }));
    await expect(started(page)).rejects.toThrow(/may forbid blob: workers; build the model ahead/);
  });

  test("goes through esbuild's defaults", async () => {
    succeedIn(home, ESBUILD, ['main.js', '--bundle', '--outdir=bundled']);
    cpSync(join(home, 'public'), join(home, 'bundled'), { recursive: true });
    cpSync(join(home, 'index.html'), join(home, 'bundled/index.html'));
    expect(await started(await open(await serve(join(home, 'bundled'))))).toEqual(COLD);
  });

  test("goes through Vite's development server", async () => {
    const vite = spawn(VITE, ['--host', '127.0.0.1', '--port', '0'], {
      cwd: home,
      env: { ...process.env, NO_COLOR: '1' },
    });
    try {
      let printed = '';
      while (!/http:\S+\s/.test(printed)) printed += (await once(vite.stdout, 'data'))[0];
      expect(await started(await open(/http:\S+/.exec(printed)[0]))).toEqual(COLD);
    } finally {
      vite.kill();
    }
  });
});
