import { spawnSync } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, temporaryFolder } from '../support/folders.ts';
import { node, onnxModel } from '../support/onnx.ts';
import { describeWithWebGpu } from '../support/webgpu.ts';

const SCRIPT = `import { InferenceSession, Tensor, env } from 'topi-ts/onnxruntime';
  const [folder, type, ...executionProviders] = process.argv.slice(1);
  env.topi.cache = folder;
  env.topi.onProgress = ({ phase }) => phase === 'emitting' && console.log('compiled');
  console.warn = console.log;
  await InferenceSession.create(folder + '/model.onnx', { executionProviders })
    .then((session) => session.run({ x: new Tensor(type, [1, -2], [2]) }))
    .then(({ y }) => console.log(y.data.join()), (error) => console.log(error.code, error.message));`;

/** Gives the function that runs a session in a new process, and the function that lists the kinds of code in its cache. */
function negation(dtype) {
  const folder = temporaryFolder();
  const model = { inputs: { x: { dtype, shape: ['n'] } }, nodes: [node('Neg', ['x'], 'y')], outputs: { y: { dtype } } };
  writeFileSync(join(folder, 'model.onnx'), onnxModel(model));
  const run = (providers, env) =>
    spawnSync(process.execPath, ['--input-type=module', '-e', SCRIPT, folder, dtype, ...providers], {
      cwd: ROOT,
      encoding: 'utf8',
      env: { ...process.env, ...env },
    }).stdout;
  return [
    run,
    () => [
      ...new Set(
        readdirSync(folder)
          .join(' ')
          .match(/wgsl|wasm/g),
      ),
    ],
  ];
}

describeWithWebGpu('the provider webgpu', () => {
  test('runs the model as WGSL, the second time from the cache', () => {
    const [run, cached] = negation('float32');
    expect([run(['cuda', 'webgpu', 'wasm']), run(['webgpu'])]).toEqual(['compiled\n-1,2\n', '-1,2\n']);
    expect(cached()).toEqual(['wgsl']);
  });

  test('leaves float64 to the CPU, with a warning', () => {
    const [run, cached] = negation('float64');
    expect(run(['webgpu'])).toMatch(/on the CPU, since input "x" is float64.*-1,2/s);
    expect(cached()).toEqual(['wasm']);
  });

  (process.platform === 'linux' ? test : test.skip)('without an adapter, fails unless the CPU is listed too', () => {
    const [[run], env] = [negation('float32'), { VK_ICD_FILENAMES: join(temporaryFolder(), 'none.json') }];
    expect(run(['webgpu'], env)).toMatch(/^environment .*no adapter/);
    expect(run(['webgpu', 'wasm'], env)).toMatch(/on the CPU, since .*no adapter.*-1,2/s);
  });
});
