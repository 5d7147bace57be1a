import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, runScript, temporaryFolder } from '../support/folders.ts';
import { describeWith } from '../support/installed.ts';
import { node, onnxModel } from '../support/onnx.ts';
import { installPackage, succeedIn } from '../support/package.ts';

const home = temporaryFolder();
const installed = join(home, 'node_modules/topi-ts');

const succeed = (command, args) => succeedIn(home, command, args);
const topi = (command, ...args) => succeed(join(installed, `bin/topi-${command}.js`), args);
const TSC_FLAGS = ['--strict', '--noEmit', '--module', 'nodenext', '--target', 'es2023'];
const typeCheck = (...files) => succeed(join(ROOT, 'node_modules/.bin/tsc'), [...TSC_FLAGS, ...files]);

beforeAll(() => {
  installPackage(home);
  cpSync(join(ROOT, 'tutorials/graph.json'), join(home, 'graph.json'));
  topi('build', 'graph.json', '--draw', 'groups.html');
});

test('the commands work', () => {
  expect(topi('run', 'out', '--random')).toContain('classes: float32[1,10]');
  expect(topi('run', 'graph.json', '--random', '--check')).toContain('The outputs agree');
});

// One kernel with one knob, so that the search ends by running out of candidates, and not out of time.
test('the tuner tries candidates', () => {
  writeFileSync(join(home, 'twice.tc'), 'def twice(float(4096) X) -> (Y) { Y(i) = 2 * X(i) }');
  const report = topi('tune', 'twice.tc', '--seconds', '1000', '-o', 'twice.jsonl');
  const records = readFileSync(join(home, 'twice.jsonl'), 'utf8').trim().split('\n').map(JSON.parse);
  expect(new Set(records.map(({ knobs }) => JSON.stringify(knobs))).size).toBeGreaterThan(1);
  // A failed candidate would be counted between these two sentences.
  expect(report).toContain(`Tried ${records.length} candidates. Nothing is left to try.`);
  expect(topi('run', 'twice.tc', '--tuning', 'twice.jsonl', '--random', '--check')).toContain('The outputs agree');
});

describeWith('g++', 'the emulator', () => {
  test('comes along', () => {
    topi('build', 'graph.json', '--target', 'cuda', '-o', 'gpu');
    expect(topi('run', 'gpu', '--emulate', '--random')).toContain('classes: float32[1,10]');
  });
});

test('the library works', () => {
  const script = `import { build, tc, te, tensorOf } from 'topi-ts';
    const x = te.placeholder([2], { name: 'x' });
    const y = tc\`def twice(float(N) X) -> (Y) { Y(i) = 2 * X(i) }\`(x);
    const model = await (await build({ inputs: [x], outputs: { y } })).load();
    console.log(String((await model.run({ x: tensorOf('float32', [2], [1, 2]) })).y.data));`;
  expect(runScript(script, home)).toMatchObject({ stdout: '2,4\n', stderr: '' });
});

test("the declarations type the library, and a model's own inputs and outputs", () => {
  const program = `import { build, readGraph, registerOperator, te, type TensorValue, topi } from 'topi-ts';
    import { load } from './out/model.mjs';
    const roll = registerOperator({
      name: 'roll',
      attrs: { by: 1 },
      define: (x, { by }) => te.compute(x.shape, (i) => x.at(i.sub(by).floorMod(x.shape[0]))),
    });
    topi.relu(roll(te.placeholder([3]), { by: 2 }));
    const graph = await readGraph('graph.json');
    (await (await build(graph)).load({ threads: 2 })).prepare();
    const gpu = await (await build(graph, { target: 'cuda' })).load({ emulate: true });
    // @ts-expect-error only wasm has it
    gpu.prepare();
    const model = await load();
    const { inputs } = model.prepare();
    const { classes } = await model.run(inputs);
    const [data, count, value]: [Float32Array, 10, TensorValue] = [classes.data, classes.shape[1], classes];
    // @ts-expect-error an input is missing
    await model.run({ image: inputs.image });
    // @ts-expect-error the wrong array
    await model.run({ ...inputs, image: { ...inputs.image, data: new Int32Array() } });
    // @ts-expect-error no such output
    (await model.run(inputs)).scores;`;
  writeFileSync(join(home, 'use.ts'), program);
  expect(typeCheck('use.ts')).toBe('');
});

describe('topi-ts/onnxruntime', () => {
  test('can be required, and outlasts a change of folder; and the process ends by itself', () => {
    const spec = { inputs: { a: ['n'], b: ['n'] }, nodes: [node('Add', ['a', 'b'], 'y')] };
    writeFileSync(join(home, 'sum.onnx'), onnxModel(spec));
    // Extents that differ need a second version, for which the file is read again.
    const script = `const { env, InferenceSession, Tensor } = require('topi-ts/onnxruntime');
      env.topi.cache = false;
      InferenceSession.create('sum.onnx', { intraOpNumThreads: 2, logSeverityLevel: 3 }).then(async (session) => {
        process.chdir('node_modules');
        const { y } = await session.run({ a: new Tensor('float32', [1, 2]), b: new Tensor('float32', [10]) });
        console.log(String(y.data));
      });`;
    writeFileSync(join(home, 'use.cjs'), script);
    expect(succeed(process.execPath, ['use.cjs'])).toBe('11,12\n');
  });

  test("has all of onnxruntime-common's types, also under the default import", () => {
    const program = `import ort, { type FileType, type Tensor } from 'topi-ts/onnxruntime';
      const data: FileType = new Uint8Array();
      const options: ort.InferenceSession.SessionOptions = { externalData: [{ path: 'w.bin', data }] };
      const x: ort.Tensor = new ort.Tensor('float32', [1]);
      export const y: Promise<Tensor> = ort.InferenceSession.create('m.onnx', options).then(async (s) => (await s.run({ x })).y);
      ort.env.topi.cache = false;
      // @ts-expect-error it is not there when the program runs
      ort.registerBackend;`;
    const files = ['session.mts', 'session.cts'];
    for (const file of files) writeFileSync(join(home, file), program);
    expect(typeCheck(...files)).toBe('');
  });
});
