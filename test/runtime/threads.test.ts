import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { controlBytes, teammate } from '../../runtime/wasm/team.ts';
import { runScript, temporaryFolder } from '../support/folders.ts';
import { floats, handMadeArtifact, loadWithWorker } from '../support/hand-made-wasm.ts';

const artifact = handMadeArtifact();
const folder = temporaryFolder();
beforeAll(() => artifact.write(folder));

test.each([2, 3, 8])('a leader whose %i - 1 workers never wake runs every task once', (threads) => {
  for (const tasks of [2, 3, 7, 100, 1001, 2 ** 31 - 1]) {
    const ranges = [];
    const control = new Int32Array(new SharedArrayBuffer(controlBytes(threads)));
    const leader = teammate(control, [(_args, _scratch, begin, end) => ranges.push([begin, end])], 0, threads);
    expect(leader.lead(0, 0, tasks, 0, 64)).toBe(true);
    ranges.sort((a, b) => a[0] - b[0]);
    expect([0, ...ranges.map(([, end]) => end)]).toEqual([...ranges.map(([begin]) => begin), tasks]);
    expect(ranges.every(([begin, end]) => begin < end)).toBe(true);
  }
});

(availableParallelism() > 1 ? describe : describe.skip)('on two threads', () => {
  test('overlapping runs of many sizes each get their own answer', async () => {
    const model = await artifact.load({ threads: 2 });
    expect([model.threads, model.threadsReason]).toEqual([2, undefined]);
    const inputs = Array.from({ length: 200 }, (_, run) =>
      new Float32Array(((run * 7919) % 60_000) + 14).map((_, i) => i + run),
    );
    const results = await Promise.all(inputs.map((data) => model.run({ x: floats(data) })));
    expect(results.findIndex(({ y }, run) => y.data.some((value, i) => value !== i + run + 11))).toBe(-1);
    await model.dispose();
  });

  test('a thread that traps rejects the run, and later runs use one thread', async () => {
    const model = await artifact.load({ threads: 2 });
    const x = floats(new Float32Array(1e6).fill(NaN, 5e5));
    await expect(model.run({ x })).rejects.toThrow('a thread failed');
    expect([model.threads, model.threadsReason]).toEqual([1, 'a thread failed in an earlier run']);
    expect([...(await model.run({ x: floats([1, 2]) })).y.data]).toEqual([12, 13]);
  });

  test('a model says why it has fewer threads', async () => {
    const module = readFileSync(join(folder, 'model.wasm'));
    expect(await artifact.load({ threads: 2, module })).toMatchObject({
      threads: 1,
      threadsReason: 'model.wasm is built for one thread',
    });
    const model = await loadWithWorker(folder, 'throw new Error("no luck")');
    expect([model.threads, model.threadsReason]).toEqual([1, 'a worker could not start: no luck']);
    expect([...(await model.run({ x: floats([1, 2]) })).y.data]).toEqual([12, 13]);
  });

  test('workers that end between runs are not waited for, and an idle pool lets Node exit', () => {
    const script = `import { load } from './model.mjs';
      const workers = [];
      process.on('worker', (worker) => workers.push(worker));
      const [kept, robbed] = [await load({ threads: 2 }), await load({ threads: 2 })];
      await workers[1].terminate();
      const x = { dtype: 'float32', shape: [1e5], data: new Float32Array(1e5) };
      for (const model of [kept, robbed]) console.log((await model.run({ x })).y.data.every((y) => y === 11));`;
    expect(runScript(script, folder)).toMatchObject({ status: 0, stdout: 'true\ntrue\n' });
  });
});
