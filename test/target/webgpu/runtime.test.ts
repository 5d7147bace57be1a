import { spawnSync } from 'node:child_process';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { te, tensorOf, topi } from '../../../index.ts';
import { ROOT, temporaryFolder } from '../../support/folders.ts';
import { input, nested, numbersOf } from '../../support/tensors.ts';
import { buildWebGpu, describeWithWebGpu } from '../../support/webgpu.ts';
import { loadOnDevice, newDevice, watched } from '../../support/webgpu-device.ts';

const refusal = (code, words) => ({ code, message: expect.stringContaining(words) });
const n = te.size('n');

function buildLookup() {
  const at = input('at', [n], 'int64');
  const picked = topi.take(te.constant(nested([10, 20, 30])), at);
  return buildWebGpu({ inputs: [at], outputs: { y: topi.cumsum(picked, { axis: 0 }) } }, { fuse: false });
}
const lookup = await buildLookup();
const at = (...indices) => ({ at: nested(indices, 'int64') });

test("model.d.mts types tensors on the device, and compiles without WebGPU's own types too", async () => {
  const folder = temporaryFolder();
  await lookup.write(folder);
  const use = `import { load } from './model.mjs';
    const model = await load();
    const buffer = model.device.createBuffer({ size: 8, usage: 4 });
    const inputs = { at: { dtype: 'int64', shape: [1], buffer } } as const;
    export const both: [GPUBuffer, Float32Array] = [(await model.run(inputs, { onDevice: true })).y.buffer, (await model.run(inputs)).y.data];`;
  writeFileSync(join(folder, 'use.mts'), use);
  for (const [libraries, file] of [
    ['es2022,dom', 'use.mts'],
    ['es2022', 'model.d.mts'],
  ]) {
    const flags = ['--noEmit', '--strict', '--module', 'nodenext', '--target', 'es2022', '--lib', libraries, file];
    expect(spawnSync(join(ROOT, 'node_modules/.bin/tsc'), flags, { cwd: folder, encoding: 'utf8' })).toMatchObject({
      status: 0,
      stdout: '',
    });
  }
});

describeWithWebGpu('the WebGPU runtime', () => {
  test('a lookup out of range fails the run with its index, and the next run succeeds', async () => {
    const model = await loadOnDevice(lookup);
    await expect(model.run(at(0, -(2n ** 40n)))).rejects.toMatchObject(
      refusal('bounds', `the index is ${-(2n ** 40n)}`),
    );
    const runs = await Promise.all([model.run(at(0, -1)), model.run(at(1, 1, 1))]);
    expect(runs.map(({ y }) => numbersOf(y))).toEqual([
      [10, 40],
      [20, 40, 60],
    ]);
    await model.dispose();
    await expect(model.run(at(0))).rejects.toMatchObject(refusal('usage', 'disposed'));
  });

  test('an input may lie in shared memory', async () => {
    const [model, data] = [await loadOnDevice(lookup), new BigInt64Array(new SharedArrayBuffer(24), 8)];
    data.set([2n, 1n]);
    expect(numbersOf((await model.run({ at: { dtype: 'int64', shape: [2], data } })).y)).toEqual([30, 50]);
    await model.dispose();
  });

  test('a run of several kernels is one submission', async () => {
    const [real, counts] = [await newDevice(), { submissions: 0 }];
    const submit = (buffers) => {
      counts.submissions++;
      real.queue.submit(buffers);
    };
    const model = await lookup.load({ device: watched(real, { queue: watched(real.queue, { submit }) }) });
    counts.submissions = 0;
    await model.run(at(0, 1));
    expect([lookup.manifest.calls.length > 1, counts.submissions]).toEqual([true, 1]);
    real.destroy();
  });

  test("one model's outputs stay on the device as the next run's inputs", async () => {
    const x = input('x', [n], 'int8');
    const model = await loadOnDevice(await buildWebGpu({ inputs: [x], outputs: { y: topi.add(x, x) } }));
    const { y } = await model.run({ x: nested([1, -2, 3], 'int8') }, { onDevice: true });
    expect([y.dtype, y.shape, y.data]).toEqual(['int8', [3], undefined]);
    expect(numbersOf((await model.run({ x: y })).y)).toEqual([4, -8, 12]);
    await expect(model.run({ x: { ...y, shape: [99] } })).rejects.toMatchObject(
      refusal('input', 'a buffer of 100 bytes'),
    );
    const unreadable = model.device.createBuffer({ size: 4, usage: 128 });
    await expect(model.run({ x: { ...y, buffer: unreadable } })).rejects.toMatchObject(refusal('input', 'COPY_SRC'));
    y.buffer.destroy();
    await expect(model.run({ x: y })).rejects.toMatchObject(refusal('environment', 'destroyed'));
    expect(numbersOf((await model.run({ x: nested([5], 'int8') })).y)).toEqual([10]);
    await model.dispose();
  });

  test('a state of bytes grows on the device, and outlasts a run that fails', async () => {
    const [past, index] = [input('past', [2, n], 'int8'), input('index', [2, 3], 'int32')];
    const added = topi.take(te.constant(nested([1, 2, 3], 'int8')), index);
    const next = topi.concatenate([past, added], { axis: 1 });
    const model = await loadOnDevice(
      await buildWebGpu({ inputs: [past, index], outputs: { next } }, { state: { past: 'next' } }),
    );
    const good = { index: tensorOf('int32', [2, 3], [0, 1, 2, 2, 2, 0]) };
    for (let run = 0; run < 7; run++) await model.run(good);
    await expect(model.run({ index: tensorOf('int32', [2, 3], [0, 0, 0, 0, 0, 7]) })).rejects.toMatchObject({
      code: 'bounds',
    });
    const { past: kept } = await model.getState();
    expect(numbersOf(kept)).toEqual(
      [
        [1, 2, 3],
        [3, 3, 1],
      ].flatMap((row) => Array(7).fill(row).flat()),
    );
    await model.dispose();
  });

  test('a profile has a time for each kernel, and needs timestamps', async () => {
    const [timed, plain] = [await loadOnDevice(lookup, { hasFeatures: true }), await loadOnDevice(lookup)];
    const times = await timed.profile(at(0, 1));
    expect(times.map((time) => time > 0 && time < 60_000)).toEqual(lookup.manifest.kernels.map(() => true));
    await expect(plain.profile(at(0))).rejects.toMatchObject(refusal('environment', 'timestamp-query'));
    await Promise.all([timed.dispose(), plain.dispose()]);
  });

  test('a lost device fails the run that it meets, and later runs and loads', async () => {
    const device = await newDevice();
    const model = await lookup.load({ device });
    device.destroy();
    for (const action of [() => model.run(at(0)), () => model.run(at(0)), () => lookup.load({ device })])
      await expect(action()).rejects.toMatchObject(refusal('environment', 'device was lost'));
  });

  test('a tensor past the limits of the device is refused, and smaller ones still run', async () => {
    const x = input('x', [n]);
    const model = await loadOnDevice(
      await buildWebGpu({ inputs: [x], outputs: { y: te.compute([n, n], (i, j) => x.at(i).mul(x.at(j))) } }),
    );
    const ones = (count) => ({ x: tensorOf('float32', [count], Array(count).fill(1)) });
    await expect(model.run(ones(9000))).rejects.toMatchObject(refusal('limit', 'maxBufferSize'));
    await expect(model.run(ones(6000))).rejects.toMatchObject(refusal('limit', 'maxStorageBufferBindingSize'));
    expect(numbersOf((await model.run(ones(2))).y)).toEqual([1, 1, 1, 1]);
    await model.dispose();
  });

  test('too little memory fails the run, and the next one gets new buffers', async () => {
    const [real, scopes, state] = [await newDevice(), [], { isFull: false }];
    const device = watched(real, {
      pushErrorScope: (filter) => {
        scopes.push(filter);
        real.pushErrorScope(filter);
      },
      popErrorScope: () => {
        const [filter, error] = [scopes.pop(), real.popErrorScope()];
        return state.isFull && filter === 'out-of-memory' ? Promise.resolve({ message: 'full' }) : error;
      },
      // With no usage, it is as invalid as a buffer that got no memory.
      createBuffer: (wanted) => real.createBuffer(state.isFull ? { ...wanted, usage: 0 } : wanted),
    });
    const model = await lookup.load({ device });
    state.isFull = true;
    await expect(model.run(at(0, 1))).rejects.toMatchObject(refusal('limit', 'too little memory'));
    state.isFull = false;
    expect(numbersOf((await model.run(at(0, 1))).y)).toEqual([10, 30]);
    real.destroy();
  });

  // In a process of its own, since a checksum of so many bytes is slow in Jest's sandbox.
  test('a weight past one binding is split', () => {
    const script = `import { build, te, tensorOf, topi } from 'topi-ts';
      const rows = 2 ** 23 + 2, data = new Int32Array(4 * rows), at = te.placeholder([3], { name: 'at', dtype: 'int32' });
      data.set([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12], data.length - 12);
      const y = topi.take(te.constant({ dtype: 'int32', shape: [rows, 4], data }), at, { axis: 0 });
      const artifact = await build({ inputs: [at], outputs: { y } }, { target: 'webgpu' });
      const got = await (await artifact.load()).run({ at: tensorOf('int32', [3], [-1, rows - 3, 0]) });
      console.log(artifact.manifest.functions[0].bindings.length, got.y.data.join());`;
    const { stdout } = spawnSync(process.execPath, ['--input-type=module', '-e', script], {
      cwd: ROOT,
      encoding: 'utf8',
    });
    expect(stdout).toBe('4 9,10,11,12,1,2,3,4,0,0,0,0\n');
  });

  const USE = `import { load } from './model.mjs';
    const at = { dtype: 'int64', shape: [2], data: BigInt64Array.of(2n, 0n) };
    await load().then((model) => model.run({ at })).then(({ y }) => console.log(y.data.join()), (error) => console.log(error.message));`;

  test('model.mjs finds the package webgpu, and says what is missing or damaged', async () => {
    const folder = temporaryFolder();
    await lookup.write(folder);
    const use = (env) =>
      spawnSync(process.execPath, ['use.mjs'], { cwd: folder, encoding: 'utf8', env: { ...process.env, ...env } })
        .stdout;
    writeFileSync(join(folder, 'use.mjs'), USE);
    expect(use()).toContain('only through the package webgpu');
    symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
    const source = readFileSync(join(folder, 'kernels.wgsl'), 'utf8');
    writeFileSync(join(folder, 'kernels.wgsl'), `\ufeff${source.replaceAll('\n', '\r\n')}`);
    expect(use()).toBe('30,40\n');
    if (process.platform === 'linux')
      expect(use({ VK_ICD_FILENAMES: join(folder, 'none.json') })).toContain('no adapter');
    const command = spawnSync(
      process.execPath,
      [join(ROOT, 'bin/topi-run.js'), folder, '--random', '--dim', 'n=2', '--profile'],
      { encoding: 'utf8' },
    );
    expect([command.status, command.stdout]).toEqual([0, expect.stringContaining('float32[2]')]);
    writeFileSync(join(folder, 'kernels.wgsl'), source.replace('+', '-'));
    expect(use()).toContain('kernels.wgsl is damaged');
    await expect(
      lookup.load({ device: await newDevice(), weights: new Uint8Array(lookup.manifest.weightBytes) }),
    ).rejects.toMatchObject(refusal('artifact', 'weights.bin is damaged'));
  });
});
