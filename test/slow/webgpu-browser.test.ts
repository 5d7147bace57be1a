import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build, evaluate, topi } from '../../index.ts';
import { describeInBrowser, serve } from '../support/browser.ts';
import { ROOT, temporaryFolder } from '../support/folders.ts';
import { expectClose, input, randomConstant, randomInputs } from '../support/tensors.ts';

const MAIN = `import { load } from './out/model.mjs';
globalThis.classify = async (pixels) => {
  const model = await load();
  const { y } = await model.run({ x: { dtype: 'float32', shape: [2, 64], data: Float32Array.from(pixels) } });
  await model.dispose();
  return [...y.data];
};`;

describeInBrowser('model.mjs for WebGPU', (open) => {
  test("goes through Vite's build with no configuration and no warning, and runs", async () => {
    const x = input('x', [2, 64]);
    const hidden = topi.relu(topi.matmul(x, randomConstant([64, 32])));
    const graph = { inputs: [x], outputs: { y: topi.softmax(topi.matmul(hidden, randomConstant([32, 10]))) } };
    const folder = temporaryFolder();
    await (await build(graph, { target: 'webgpu' })).write(join(folder, 'out'));
    writeFileSync(join(folder, 'index.html'), '<!doctype html><script type="module" src="./main.js"></script>');
    writeFileSync(join(folder, 'main.js'), MAIN);
    const vite = spawnSync(process.execPath, [join(ROOT, 'node_modules/vite/bin/vite.js'), 'build'], {
      cwd: folder,
      encoding: 'utf8',
    });
    expect(vite).toMatchObject({ status: 0, stderr: '' });

    const [page, inputs] = [await open(await serve(join(folder, 'dist'))), randomInputs([x])];
    const data = Float32Array.from(await page.evaluate(`classify(${JSON.stringify([...inputs.x.data])})`));
    expectClose({ dtype: 'float32', shape: [2, 10], data }, evaluate(graph, inputs).y);
  });
});
