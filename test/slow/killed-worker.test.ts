import { availableParallelism } from 'node:os';
import { workerScript } from '../../runtime/wasm/team.ts';
import { temporaryFolder } from '../support/folders.ts';
import { floats, handMadeArtifact, loadWithWorker } from '../support/hand-made-wasm.ts';

// A worker that ends in the middle of its tasks can tell nobody, so the run has to notice by itself.
(availableParallelism() > 1 ? test : test.skip)('a worker that dies with tasks claimed rejects the run', async () => {
  const [artifact, folder] = [handMadeArtifact(), temporaryFolder()];
  await artifact.write(folder);
  const dying = 'WebAssembly.Instance = class { exports = { shift: () => process.exit() } };';
  const model = await loadWithWorker(folder, dying + workerScript());
  const x = floats(new Float32Array(1e6));
  const runUntilItJoins = async () => {
    for (let run = 0; run < 1000; run++) await model.run({ x });
  };
  await expect(runUntilItJoins()).rejects.toThrow('a thread failed');
  expect((await model.run({ x })).y.data.every((y) => y === 11)).toBe(true);
});
