import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';
import { env } from '../../onnxruntime/node.ts';
import { ROOT, temporaryFolder } from '../support/folders.ts';
import { node, onnxModel } from '../support/onnx.ts';
import { compilations, expectSessionAgrees, seen, sessionOf } from '../support/sessions.ts';
import { randomTensor } from '../support/tensors.ts';

const product = (seed = 1) => ({
  inputs: { x: ['n', 64] },
  initializers: { w: randomTensor([64, 256], 'float32', seed) },
  nodes: [node('MatMul', ['x', 'w'], 'y')],
});
const check = (seed) => expectSessionAgrees(product(seed), [{ x: randomTensor([3, 64]) }]);
const cached = (folder = env.topi.cache) => readdirSync(folder).map((name) => join(folder, name));

test('the key is the content and the options that change a build', async () => {
  for (const seed of [1, 2, 1, 2]) await check(seed);
  expect(compilations()).toBe(2);
  await sessionOf(product(), { graphOptimizationLevel: 'basic', freeDimensionOverrides: { other: 2 } });
  expect(compilations()).toBe(2);
  await sessionOf(product(), { freeDimensionOverrides: { n: 2 } });
  expect(compilations()).toBe(3);
});

const changeBytes = (change) => (path) => writeFileSync(path, change(readFileSync(path)));

test.each([
  ['is missing', rmSync],
  ['is cut short', changeBytes((bytes) => bytes.subarray(0, bytes.length >> 1))],
  ['has one wrong bit', changeBytes((bytes) => bytes.with(bytes.length >> 1, bytes[bytes.length >> 1] ^ 1))],
])('a file that %s costs one rebuild', async (_, damage) => {
  await check();
  for (const path of cached().filter((each) => !each.includes('threads'))) {
    damage(path);
    seen.phases.length = 0;
    await check();
    // Where two kinds of SIMD are built, one is never read.
    if (!path.endsWith('model.wasm')) expect(seen.phases).toContain('reading');
    seen.phases.length = 0;
    await check();
    expect(seen.phases).toEqual([]);
  }
  expect(seen.warnings).toEqual([]);
});

test("another model's entry under this key is not used", async () => {
  await check(1);
  const first = cached();
  await check(2);
  const weightsIn = (paths) => paths.find((path) => path.endsWith('.weights.bin')).replace('weights.bin', '');
  const [from, to] = [weightsIn(first), weightsIn(cached().filter((path) => !first.includes(path)))];
  for (const path of first.filter((each) => each.startsWith(from))) cpSync(path, path.replace(from, to));
  await check(2);
  expect(compilations()).toBe(3);
});

test('a cache that cannot be written costs a rebuild and one warning', async () => {
  env.topi.cache = join(env.topi.cache, 'a file');
  writeFileSync(env.topi.cache, '');
  await check();
  await check();
  expect(compilations()).toBe(2);
  expect(seen.warnings).toEqual([expect.stringContaining('cannot cache in')]);
});

test('a full cache drops the models that were used least recently, and no other file', async () => {
  const foreign = join(env.topi.cache, 'notes.json');
  writeFileSync(foreign, '');
  const total = () => cached().reduce((sum, path) => sum + statSync(path).size, 0);
  await check(1);
  env.topi.cacheBytes = 2.5 * total();
  for (const seed of [2, 1, 3, 1]) await check(seed);
  expect(compilations()).toBe(3);
  await check(2);
  expect(compilations()).toBe(4);
  expect(total()).toBeLessThanOrEqual(env.topi.cacheBytes);
  expect(cached()).toContain(foreign);
});

describe('in processes of their own', () => {
  const SCRIPT = `import { env, InferenceSession, Tensor } from 'topi-ts/onnxruntime';
    let isCold = false;
    env.topi.onProgress = () => (isCold = true);
    const session = await InferenceSession.create('model.onnx');
    const { y } = await session.run({ x: new Tensor('float32', new Float32Array(64).fill(1), [1, 64]) });
    console.log(isCold ? 'cold' : 'warm', y.data[0].toFixed(3));`;
  const sum = product()
    .initializers.w.data.reduce((total, w, i) => (i % 256 ? total : total + w), 0)
    .toFixed(3);

  /** A project whose copy of the package may be changed. */
  function project() {
    const home = temporaryFolder();
    const installed = join(home, 'node_modules/topi-ts');
    mkdirSync(installed, { recursive: true });
    const filter = (path) => !/\.d\.ts$|libraries\/(binaryen|viz|compiler-script)/.test(path);
    for (const path of ['dist', 'package.json'])
      cpSync(join(ROOT, path), join(installed, path), { recursive: true, filter });
    symlinkSync(join(ROOT, 'node_modules'), join(installed, 'node_modules'));
    writeFileSync(join(home, 'model.onnx'), onnxModel(product()));
    const options = { cwd: home, env: { ...process.env, TOPI_CACHE: join(home, 'cache') }, timeout: 60_000 };
    const start = async () => {
      const { stdout, stderr } = await promisify(execFile)(
        process.execPath,
        ['--input-type=module', '-e', SCRIPT],
        options,
      );
      return (stdout + stderr).trim();
    };
    return { installed, start };
  }

  test('two fill one cache at once; a warm one needs no compiler; and another compiler starts anew', async () => {
    const { installed, start } = project();
    expect(await Promise.all([start(), start()])).toEqual(Array(2).fill(expect.stringMatching(`^(cold|warm) ${sum}$`)));
    const compiler = join(installed, 'dist/compile');
    rmSync(compiler, { recursive: true });
    expect(await start()).toBe(`warm ${sum}`);

    writeFileSync(join(installed, 'dist/libraries/compiler-digest.js'), "export const compilerDigest = 'next';");
    await expect(start()).rejects.toThrow("the compiler's worker failed");
    cpSync(join(ROOT, 'dist/compile'), compiler, { recursive: true });
    expect(await start()).toBe(`cold ${sum}`);
  });
});

test.each(['node', 'browser'])('the entry for %s imports the runtime and no part of the compiler', (platform) => {
  const { metafile } = buildSync({
    absWorkingDir: ROOT,
    entryPoints: [`dist/onnxruntime/${platform}.js`],
    external: ['#compiler-script'],
    bundle: true,
    format: 'esm',
    metafile: true,
    platform,
    write: false,
  });
  const allowed =
    /^dist\/(runtime\/|support\/|onnxruntime\/(?!compiler\/(?!client))|ir\/dtype|node\/read-file|libraries\/compiler-digest)|\/onnxruntime-common\//;
  expect(Object.keys(metafile.inputs).filter((path) => !allowed.test(path))).toEqual([]);
});
