import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadFolder } from '../../node/api.ts';
import { readManifest } from '../../node/build-folder.ts';
import { readerOf } from '../../runtime/files.ts';
import { runScript, temporaryFolder } from '../support/folders.ts';
import { floats, handMadeArtifact } from '../support/hand-made-wasm.ts';

const artifact = handMadeArtifact();
const [folder, otherFolder] = [temporaryFolder(), temporaryFolder()];
const file = (name, from = folder) => readFileSync(join(from, name));
const answer = async (model) => [...(await model.run({ x: floats([1, 2]) })).y.data];

beforeAll(() => Promise.all([artifact.write(folder), handMadeArtifact({ shifts: [2, 20] }).write(otherFolder)]));

test('model.mjs runs by itself, without eval, whatever the names are', async () => {
  const [input, output] = ['</script>*/\u2028"\'`\\', '__proto__'];
  const alone = temporaryFolder();
  await handMadeArtifact({ input, output }).write(alone);
  const script = `import { load } from './model.mjs';
    const x = { dtype: 'float32', shape: [2], data: new Float32Array([1, 2]) };
    const outputs = await (await load()).run({ [${JSON.stringify(input)}]: x });
    console.log(Object.keys(outputs) + ' ' + outputs.__proto__.data);`;
  const { stdout, stderr } = runScript(script, alone, ['--disallow-code-generation-from-strings']);
  expect(stdout + stderr).toBe('__proto__ 12,13\n');
  expect(String(file('model.mjs', alone))).not.toContain('</script');
});

test('an error that nothing catches is not buried under the line of the runtime that Node prints', () => {
  const { stderr } = runScript("await (await (await import('./model.mjs')).load()).run({});", folder);
  expect(stderr).toContain('missing input');
  expect(stderr.length).toBeLessThan(3000);
});

test('load takes the weights and the module from the caller', async () => {
  const bytes = file('model.wasm');
  for (const module of [
    bytes,
    await WebAssembly.compile(bytes),
    await WebAssembly.compile(file('model.threads.wasm')),
  ]) {
    const model = await loadFolder('nowhere', artifact.manifest, { module, weights: file('weights.bin') });
    expect(await answer(model)).toEqual([12, 13]);
  }
});

test.each([
  [
    'truncated',
    () => file('weights.bin').subarray(0, 100),
    'truncated or belongs to another build: it has 100 bytes, not 160',
  ],
  ['empty', () => Buffer.alloc(0), 'it has 0 bytes'],
  ['longer', () => Buffer.concat([file('weights.bin'), Buffer.alloc(1)]), 'it has 161 bytes'],
  ["another build's", () => file('weights.bin', otherFolder), 'weights.bin belongs to another build'],
])('%s weights are refused, as bytes and as a file', async (_, weights, words) => {
  await expect(artifact.load({ weights: weights() })).rejects.toThrow(words);
  const copy = temporaryFolder();
  await artifact.write(copy);
  writeFileSync(join(copy, 'weights.bin'), weights());
  await expect(loadFolder(copy, readManifest(copy))).rejects.toThrow(words);
});

test('a missing, damaged or foreign module is refused', async () => {
  await expect(artifact.load({ module: Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0) })).rejects.toThrow('another build');
  await expect(artifact.load({ module: file('model.wasm').subarray(0, 30) })).rejects.toThrow('damaged');
  rmSync(join(otherFolder, 'model.wasm'));
  await expect(loadFolder(otherFolder, readManifest(otherFolder))).rejects.toThrow(/cannot read .*model\.wasm/);
});

test.each([{ threads: 0 }, { threads: 1.5 }, { weights: 'weights.bin' }])('load refuses %j', async (options) => {
  await expect(artifact.load(options)).rejects.toMatchObject({ code: 'usage' });
});

test.each([1, 2, 3, 4, 9])('a file that arrives in chunks of %i bytes fills its parts', async (step) => {
  const bytes = Uint8Array.of(1, 2, 3, 4, 5, 6, 7, 8, 9);
  const chunks = Array.from({ length: Math.ceil(9 / step) }, (_, i) => bytes.subarray(i * step, (i + 1) * step));
  const parts = [new Uint8Array(5), new Uint8Array(3)];
  expect(await readerOf(chunks)(parts)).toBe(9);
  expect(parts.map(String)).toEqual(['1,2,3,4,5', '6,7,8']);
});

test('relaxed SIMD is detected when the engine has it', () => {
  const flags = Number.parseInt(process.versions.node, 10) < 22 ? ['--experimental-wasm-relaxed-simd'] : [];
  const script = `import { hasRelaxedSimd } from '${new URL('../../dist/runtime/wasm/features.js', import.meta.url)}';
    console.log(hasRelaxedSimd());`;
  expect(runScript(script, folder, flags).stdout).toBe('true\n');
  if (flags.length > 0) expect(runScript(script, folder).stdout).toBe('false\n');
});
