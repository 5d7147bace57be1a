import { mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { bytesIn } from '../../ir/dtype.ts';
import ort, { env, InferenceSession, Tensor } from '../../onnxruntime/node.ts';
import { serve } from '../support/browser.ts';
import { temporaryFolder } from '../support/folders.ts';
import { node, onnxModel } from '../support/onnx.ts';
import { compilations, feedsOf, seen, sessionOf } from '../support/sessions.ts';
import { int64, nested } from '../support/tensors.ts';

const PAIR = {
  inputs: { x: ['n', 2] },
  nodes: [node('Neg', ['x'], 'y'), node('Abs', ['x'], 'z')],
  outputs: { y: ['n', null], z: { dtype: 'float32' } },
};
const x = () => feedsOf({ x: nested([[1, -2]]) });
const yOf = async (session) => [...(await session.run(x())).y.data];
const refusal = (code, words) => ({ name: 'TopiError', code, message: expect.stringContaining(words) });

test('the default export has the named ones', () => {
  expect(ort).toEqual({ InferenceSession, Tensor, env });
});

test('a session has names and metadata, and gives Tensors', async () => {
  const session = await sessionOf({ ...PAIR, inputs: { x: ['n', 2], w: [1] }, initializers: { w: nested([1]) } });
  expect(session).toBeInstanceOf(InferenceSession);
  expect(session).toMatchObject({
    inputNames: ['x'],
    outputNames: ['y', 'z'],
    inputMetadata: [{ name: 'x', isTensor: true, type: 'float32', shape: ['n', 2] }],
    outputMetadata: [{ shape: ['n', ''] }, { shape: [] }],
  });
  const { y, z } = await session.run({ ...x(), other: x().x });
  expect(y).toBeInstanceOf(Tensor);
  expect([y.type, y.dims, [...y.data], [...z.data]]).toEqual(['float32', [1, 2], [-1, 2], [1, 2]]);
});

test('a model comes from a path, a URL, bytes or a part of a buffer', async () => {
  const [bytes, folder] = [onnxModel(PAIR), temporaryFolder()];
  const path = join(folder, 'no extension');
  writeFileSync(path, bytes);
  const padded = Uint8Array.from([9, 9, 9, ...bytes, 9]).buffer;
  const url = pathToFileURL(path);
  writeFileSync(join(folder, 'm.onnx'), bytes);
  const forms = [
    [path],
    [url],
    [url.href],
    [`${await serve(folder)}m.onnx`],
    [bytes.slice().buffer, {}],
    [padded, 3, bytes.length, {}],
    [padded.slice(0, -1), 3],
  ];
  for (const form of forms) expect(await yOf(await InferenceSession.create(...form))).toEqual([-1, 2]);
  expect(compilations()).toBe(1);
  await expect(InferenceSession.create(padded, 3, 1e6)).rejects.toMatchObject(
    refusal('usage', 'do not lie in a buffer'),
  );
  await expect(InferenceSession.create(7)).rejects.toMatchObject(refusal('usage', 'path of a model'));
  await expect(InferenceSession.create(`${path}x`)).rejects.toMatchObject(refusal('file', 'no such file'));
  await expect(InferenceSession.create(`${await serve(folder)}x`)).rejects.toMatchObject(refusal('file', '404'));
  await expect(InferenceSession.create(bytes.slice(0, 30))).rejects.toMatchObject(refusal('model', 'truncated'));
});

describe('external data', () => {
  const storedIn = (value) => ({
    dataType: 1,
    dims: [2n],
    dataLocation: 1,
    externalData: [{ key: 'location', value }],
  });
  const modelWith = (file) =>
    onnxModel({ inputs: { x: ['n', 2] }, initializers: { w: storedIn(file) }, nodes: [node('Add', ['x', 'w'], 'y')] });
  const [model, data] = [modelWith('w.bin'), bytesIn(nested([10, 20]))];
  const folder = temporaryFolder();
  mkdirSync(join(folder, 'inner'));
  const files = { 'm.onnx': model, 'w.bin': data, 'inner/m.onnx': modelWith('../w.bin') };
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(folder, name), bytes);

  test('is found beside a path or a URL, and not outside the folder', async () => {
    for (const base of [`${folder}/`, await serve(folder)]) {
      expect(await yOf(await InferenceSession.create(`${base}m.onnx`))).toEqual([11, 18]);
      await expect(InferenceSession.create(`${base}inner/m.onnx`)).rejects.toMatchObject(refusal('file', 'outside'));
    }
  });

  test('is given in every form, and other weights are another model', async () => {
    const path = join(folder, 'w.bin');
    for (const entry of [
      path,
      ...[path, data, data.slice().buffer, new Blob([data])].map((each) => ({ path: './w.bin', data: each })),
    ])
      expect(await yOf(await InferenceSession.create(model, { externalData: [entry] }))).toEqual([11, 18]);
    const externalData = [{ path: 'w.bin', data: bytesIn(nested([30, 40])) }];
    expect(await yOf(await InferenceSession.create(join(folder, 'm.onnx'), { externalData }))).toEqual([31, 38]);
    await expect(InferenceSession.create(model)).rejects.toMatchObject(refusal('file', '[{ path: "w.bin", data: … }]'));
  });

  test('goes to the longest name that its path ends with', async () => {
    const [outer, inner] = [join(folder, 'w.bin'), join(folder, 'inner/w.bin')];
    writeFileSync(inner, bytesIn(nested([1, 2])));
    const initializers = { w: storedIn('w.bin'), v: storedIn('inner/w.bin') };
    const nodes = [node('Add', ['x', 'w'], 'sum'), node('Sub', ['sum', 'v'], 'y')];
    const both = onnxModel({ inputs: { x: ['n', 2] }, initializers, nodes });
    const base = await serve(folder);
    for (const externalData of [
      [inner, outer],
      [outer, inner, outer],
      [`${base}inner/w.bin?v=2`, `${base}w.bin?v=2`],
    ])
      expect(await yOf(await InferenceSession.create(both, { externalData }))).toEqual([10, 16]);
    await expect(InferenceSession.create(both, { externalData: [inner] })).rejects.toThrow('cannot read "w.bin"');
    await expect(InferenceSession.create(model, { externalData: [inner, outer] })).rejects.toThrow('has both');
    expect(seen.warnings).toEqual([]);
  });

  test('that is passed over for the file in the folder draws a warning', async () => {
    await InferenceSession.create(join(folder, 'm.onnx'), { externalData: [{ path: 'tuned.bin', data }] });
    expect(seen.warnings).toEqual([expect.stringMatching(/reads "w.bin" from its folder.*"tuned.bin"/)]);
  });
});

test('freeDimensionOverrides fix sizes, and may name what the model lacks', async () => {
  const session = await sessionOf(PAIR, { freeDimensionOverrides: { n: 3, other: 1 } });
  expect(session.inputMetadata[0].shape).toEqual([3, 2]);
  await expect(session.run(x())).rejects.toMatchObject(refusal('input', 'must have the shape [3,2], not [1,2]'));
});

test('fetches choose outputs, and may give tensors to fill', async () => {
  const session = await sessionOf(PAIR);
  expect(Object.keys(await session.run(x(), ['z']))).toEqual(['z']);
  expect(Object.keys(await session.run(x(), { y: null }, { tag: 'a' }))).toEqual(['y']);
  expect(Object.keys(await session.run(x(), { tag: 'a' }))).toEqual(['y', 'z']);
  const y = new Tensor('float32', new Float32Array(4).subarray(2), [1, 2]);
  expect((await session.run(x(), { y })).y).toBe(y);
  expect([...y.data]).toEqual([-1, 2]);
  await expect(session.run(x(), { y: y.reshape([2]) })).rejects.toMatchObject(refusal('input', 'must be float32[1,2]'));
  await expect(session.run(x(), ['w'])).rejects.toMatchObject(refusal('input', 'no output "w"'));
  await expect(session.run(x(), [])).rejects.toMatchObject(refusal('usage', 'one or more'));
});

test('an output that is no tensor fails only the runs that fetch it', async () => {
  const nodes = [node('Neg', ['x'], 'y'), node('SequenceConstruct', ['x'], 'list')];
  const session = await sessionOf({ ...PAIR, nodes, outputs: { y: ['n', 2], list: { sequence: ['n', 2] } } });
  expect(session.outputMetadata[1]).toEqual({ name: 'list', isTensor: false });
  await expect(session.run(x())).rejects.toMatchObject(refusal('unsupported', 'run(feeds, ["y"])'));
  expect([...(await session.run(x(), ['y'])).y.data]).toEqual([-1, 2]);
});

test('a tensor may be of another copy of the package, and a bad one is named', async () => {
  const other = createRequire(import.meta.url)('onnxruntime-common').Tensor;
  expect(other).not.toBe(Tensor);
  const session = await sessionOf(PAIR);
  expect([...(await session.run({ x: new other('float32', [1, -2], [1, 2]) })).y.data]).toEqual([-1, 2]);
  const disposed = x();
  disposed.x.dispose();
  const mistakes = [
    [{}, 'missing input "x"'],
    [{ x: [1, 2] }, 'input "x" must be a Tensor'],
    [feedsOf({ x: int64([[1, 2]]) }), 'must be float32, not int64'],
    [feedsOf({ x: nested([1, 2]) }), 'must have the shape [n,2], not [2]'],
    [disposed, 'has been disposed'],
    [{ x: Tensor.fromGpuBuffer({}, { dataType: 'float32', dims: [1, 2] }) }, 'getData()'],
  ];
  for (const [feeds, words] of mistakes)
    await expect(session.run(feeds)).rejects.toMatchObject(refusal('input', words));
});

test('release lets earlier runs end, and refuses later ones', async () => {
  const session = await sessionOf({ ...PAIR, inputs: { x: { dtype: 'float32' } } });
  const [running] = [yOf(session), await session.release(), await session.release()];
  expect(await running).toEqual([-1, 2]);
  await expect(session.run(x())).rejects.toMatchObject(refusal('usage', 'released'));
});

test('options that cannot matter are accepted, and doubtful ones get a warning', async () => {
  const harmless = {
    executionProviders: ['cuda', { name: 'cpu' }],
    graphOptimizationLevel: 'all',
    enableCpuMemArena: false,
    preferredOutputLocation: { y: 'cpu' },
    extra: { session: { disable_prepacking: '1', set_denormal_as_zero: false } },
  };
  expect(await yOf(await sessionOf(PAIR, harmless))).toEqual([-1, 2]);
  await sessionOf(PAIR, { executionProviders: ['cuda'], logSeverityLevel: 3 });
  expect(seen.warnings).toEqual([]);
  await sessionOf(PAIR, { executionProviders: ['cuda'], freeDimensions: {} });
  expect(seen.warnings).toEqual([expect.stringContaining('"freeDimensions"'), expect.stringContaining('cuda')]);
});

test.each([
  ['optimizedModelFilePath', { optimizedModelFilePath: 'better.onnx' }],
  ['preferredOutputLocation', { preferredOutputLocation: { y: 'gpu-buffer' } }],
  ['extra.session.set_denormal_as_zero', { extra: { session: { set_denormal_as_zero: '1' } } }],
  ['extra.optimization.enable_gelu_approximation', { extra: { 'optimization.enable_gelu_approximation': true } }],
  ['freeDimensionOverrides.n', { freeDimensionOverrides: { n: -1 } }],
  ['intraOpNumThreads', { intraOpNumThreads: 1.5 }],
  ['externalData', { externalData: { 'w.bin': new Uint8Array() } }],
])('the option %s is refused by name', async (name, options) => {
  await expect(sessionOf(PAIR, options)).rejects.toThrow(`the option "${name}"`);
});

test("a run's options are refused by name", async () => {
  const session = await sessionOf(PAIR);
  await expect(session.run(x(), { activeLoraAdapters: [{}] })).rejects.toThrow('"activeLoraAdapters"');
  await expect(session.run(x(), ['y'], { terminate: true })).rejects.toThrow('"terminate"');
});

test('env.wasm.numThreads reaches the loader', async () => {
  env.wasm.numThreads = 1000;
  const session = await sessionOf(PAIR).finally(() => delete env.wasm.numThreads);
  expect(await yOf(session)).toEqual([-1, 2]);
  expect(seen.warnings).toEqual([expect.stringMatching(/fewer than 1000 threads: this machine runs \d+ at once/)]);
  await session.release();
});

test('errors keep their code, node, cause and way out, and the worker goes on', async () => {
  await expect(sessionOf({ ...PAIR, nodes: [node('Mystery', ['x'], ['y', 'z'])] })).rejects.toMatchObject({
    code: 'unsupported',
    message: expect.stringMatching(/^model.onnx: .*Mystery \(1 node\); define them with --ops.*topi-build/),
  });
  const clash = { inputs: { x: [2], w: [3] }, nodes: [node('Add', ['x', 'w'], 'y')] };
  await expect(sessionOf(clash)).rejects.toMatchObject(refusal('shape', 'node "y" (Add) cannot broadcast'));
  const lookup = { inputs: { x: [2], i: { dtype: 'int64', shape: [1] } }, nodes: [node('Gather', ['x', 'i'], 'y')] };
  await expect((await sessionOf(lookup)).run(feedsOf({ x: nested([1, 2]), i: int64([5]) }))).rejects.toMatchObject({
    code: 'bounds',
    message: expect.stringMatching(/"y".*the index is 5/),
  });
});

test('progress goes through its phases in order', async () => {
  await sessionOf(PAIR);
  expect(seen.phases.join(' ')).toMatch(/^(reading done )?reading (compiling )+emitting done$/);
});
