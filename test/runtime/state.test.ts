import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build, te, topi } from '../../index.ts';
import { flattened } from '../../ir/instructions.ts';
import { printSize } from '../../runtime/sizes.ts';
import { written } from '../support/cuda.ts';
import { ROOT } from '../support/folders.ts';
import { describeWith } from '../support/installed.ts';
import { onBothTargets } from '../support/targets.ts';
import { input, int64, nested, numbersOf } from '../support/tensors.ts';

const [batch, seen] = [te.size('batch'), te.size('seen')];
const [x, at, past] = [input('x', [batch, 1]), input('at', [1], 'int64'), input('past.keys', [batch, seen])];
const keys = topi.concatenate([past, x], { axis: 1 });
const y = topi.add(topi.sum(keys, { axis: 1, keepdims: true }), topi.take(keys, at, { axis: 1 }));
const GRAPH = { inputs: [x, at, past], outputs: { y, 'present.keys': keys } };
const state = { 'past.*': 'present.*' };

const load = async (target) => (await build(GRAPH, { target, state })).load({ emulate: true });
const step = async (stream, value, more) =>
  numbersOf((await stream.run({ x: nested([[value], [-value]]), at: int64([0]), ...more })).y);
const kept = async (stream) => numbersOf((await stream.getState())['past.keys']);

onBothTargets('a cache grows along an inner axis for many runs, and is not given out', async (target) => {
  const model = await load(target);
  expect(await model.getState()).toEqual({});
  const values = Array.from({ length: 150 }, (_, i) => i + 1);
  for (const value of values) expect((await step(model, value))[0]).toBe((value * (value + 1)) / 2 + 1);
  expect(await kept(model)).toEqual([...values, ...values.map((value) => -value)]);
  expect(Object.keys(await model.run({ x: nested([[0], [0]]), at: int64([0]) }))).toEqual(['y']);
  await model.dispose();
});

test('a run writes only the new piece of that cache', async () => {
  const { manifest } = await build(GRAPH, { state });
  expect(flattened(manifest.body).filter(({ kind }) => kind === 'append')).toHaveLength(1);
  // No other memory grows with the cache, so nothing copies it.
  const reserved = flattened(manifest.body).filter(({ kind }) => kind === 'reserve');
  expect(reserved.map(({ bytes }) => printSize(bytes, manifest.sharedSizes)).join()).toMatch(/^(?!.*seen).*batch/);
  expect(manifest.version).toBe(2);
  expect((await build(GRAPH)).manifest.version).toBe(1);
});

onBothTargets('a failed run and a profile leave the state as it was', async (target) => {
  const model = await load(target);
  await step(model, 1);
  await expect(step(model, 2, { at: int64([9]) })).rejects.toThrow('the index is 9');
  await expect(step(model, 2, { at: int64([9]), 'past.keys': nested([[5], [6]]) })).rejects.toThrow('the index is 9');
  await expect(model.run({ x: nested([[2]]), at: int64([0]) })).rejects.toThrow('reset drops it');
  await model.profile({ x: nested([[2], [2]]), at: int64([0]) });
  expect(await kept(model)).toEqual([1, -1]);
  await model.dispose();
});

onBothTargets('streams are independent, and a state can be moved, given and dropped', async (target) => {
  const model = await load(target);
  const other = await model.createStream();
  await Promise.all([step(model, 1), step(other, 10), step(model, 2), step(other, 20)]);
  expect([await kept(model), await kept(other)]).toEqual([
    [1, 2, -1, -2],
    [10, 20, -10, -20],
  ]);
  await other.setState(await model.getState());
  await model.reset();
  expect([await step(model, 4), await step(other, 4)]).toEqual([
    [8, -8],
    [8, -8],
  ]);
  await step(model, 3, { 'past.keys': nested([[5], [6]]) });
  expect([await kept(model), await kept(other)]).toEqual([
    [5, 3, 6, -3],
    [1, 2, 4, -1, -2, -4],
  ]);
  await expect(other.setState({ keys: nested([[1]]) })).rejects.toThrow('there is no state "keys"');
  await model.dispose();
  await expect(step(other, 1)).rejects.toThrow('disposed');
});

test.each([
  [{ 'past.key': 'present.keys' }, /no input "past.key".*"past.keys"/],
  [{ 'past.keys': 'present' }, /no output "present"/],
  [{ 'past.*': 'present.keys' }, /one \* each/],
  [{ at: 'y' }, /cannot take the output "y"/],
  [{ 'past.keys': 'y', x: 'y' }, /"y" is named twice/],
])('the state %j is refused', (names, message) => expect(build(GRAPH, { state: names })).rejects.toThrow(message));

test('a model with state cannot be prepared', async () => {
  const model = await load('wasm');
  expect(() => model.prepare({ batch: 1, seen: 1 })).toThrow('use run');
  await model.dispose();
});

describeWith('nvcc', 'the CUDA for sessions', () => {
  test('compiles, and its header is plain C', async () => {
    const [sum] = te.loop([y], ([value]) => ({ next: [topi.abs(value)], condition: topi.less(topi.min(value), 0) }));
    const graph = { ...GRAPH, outputs: { ...GRAPH.outputs, y: sum } };
    const { folder } = await written(await build(graph, { target: 'cuda', state }));
    writeFileSync(
      join(folder, 'caller.c'),
      '#include "model.h"\nvoid drop(model_session_t *s) { model_session_reset(s); }\n',
    );
    for (const file of ['model.cu', 'caller.c']) {
      const { status, stderr } = spawnSync('nvcc', ['-arch=sm_80', '-c', file], { cwd: folder, encoding: 'utf8' });
      expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    }
  });
});

test('an input that binds a size cannot be state', async () => {
  const position = te.placeholder([], { name: 'position', dtype: 'int32', binds: seen });
  const graph = { inputs: [position], outputs: { next: topi.add(position, 1) } };
  await expect(build(graph, { state: { position: 'next' } })).rejects.toThrow('binds a size');
});

onBothTargets('each stream draws its own random numbers, and the same after a reset', async (target) => {
  const artifact = await build({ inputs: [], outputs: { y: topi.randomUniform({ shape: [4], seed: 1 }) } }, { target });
  const model = await artifact.load({ emulate: true });
  const streams = [model, await model.createStream(), await model.createStream()];
  const draw = () => Promise.all(streams.map(async (stream) => (await stream.run({})).y.data.join()));
  const [first, second] = [await draw(), await draw()];
  expect(new Set([...first, ...second]).size).toBe(6);
  for (const stream of streams) await stream.reset();
  expect(await draw()).toEqual(first);
  await model.dispose();
  await expect(model.createStream()).rejects.toThrow('disposed');
});

describeWith('g++', 'a session in C', () => {
  test('refuses a given state whose size is left open', async () => {
    const { folder } = await written(await build(GRAPH, { target: 'cuda', state }));
    const caller = `#include "model.cu"
      int main() {
        model_t *model; model_session_t *session; void *zeros;
        if (model_create(nullptr, 0, &model) || model_session_create(model, &session) || cudaMalloc(&zeros, 64)) return 1;
        cudaMemsetAsync(zeros, 0, 64);
        const int64_t dims[] = {1, -1};
        const void *kept[] = {zeros, zeros, nullptr}, *given[] = {zeros, zeros, zeros};
        puts(model_error(model_session_run(session, given, dims, nullptr, nullptr)));
        return model_session_run(session, kept, dims, nullptr, nullptr);
      }`;
    writeFileSync(join(folder, 'caller.cpp'), caller);
    const emulator = join(ROOT, 'target/cuda/emulator');
    const command = `g++ -std=c++17 -I"$1" caller.cpp "$1/emulator.cpp" -o caller && ./caller`;
    const { status, stdout } = spawnSync('sh', ['-c', command, '-', emulator], { cwd: folder, encoding: 'utf8' });
    expect({ status, stdout }).toEqual({ status: 0, stdout: expect.stringContaining('dimension') });
  });
});

onBothTargets('caches of one shape have one capacity, also after a run that gives only one of them', async (target) => {
  const pasts = ['a', 'b'].map((name) => input(`past.${name}`, [batch, seen]));
  const [a, b] = pasts.map((each, i) => topi.concatenate([topi.concatenate([each]), topi.add(x, i)], { axis: 1 }));
  const y = topi.add(topi.sum(topi.add(a, b), { axis: 1, keepdims: true }), topi.take(a, at, { axis: 1 }));
  const graph = { inputs: [x, at, ...pasts], outputs: { y, 'present.a': a, 'present.b': b } };
  const artifact = await build(graph, { target, state });
  if (target === 'wasm') expect(new Set(artifact.manifest.states.map(({ growth }) => growth.capacity)).size).toBe(1);
  const model = await artifact.load({ emulate: true });
  for (let count = 1; count <= 40; count++) {
    const name = { 14: 'past.a', 20: 'past.b', 30: 'past.a' }[count];
    const given = name && { [name]: (await model.getState())[name] };
    if (count === 30) await expect(step(model, 1, { ...given, at: int64([99]) })).rejects.toThrow('out of range');
    expect(await step(model, 1, count === 30 ? {} : given)).toEqual([3 * count + 1, -count - 1]);
  }
  await model.dispose();
});
