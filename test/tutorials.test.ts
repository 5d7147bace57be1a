import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from '@swc/core';
import { runTutorial, stored, tutorialNames, withoutMeasurements } from '../scripts/tutorials.ts';
import { ROOT, runScript, temporaryFolder } from './support/folders.ts';
import { describeWith } from './support/installed.ts';
import { node, onnxModel } from './support/onnx.ts';

for (const name of tutorialNames(ROOT)) {
  describeWith(name.includes('cuda') ? 'g++' : process.execPath, name, () => {
    test('runs, and its page is fresh; if it is not, run `npm run tutorials`', () => {
      for (const [path, text] of runTutorial(ROOT, name, { ...process.env, TUTORIAL_SECONDS: '0' }))
        expect(withoutMeasurements(stored(ROOT, path))).toBe(withoutMeasurements(text));
      expect(stored(ROOT, 'README.md')).toContain(`(${name}.md)`);
    });
  });
}

test('a page may differ in its timings and its samples, and in nothing else', () => {
  const page = (nest, time, machine) =>
    withoutMeasurements(`\`\`\`text output 1\n${nest}\n${time}\n\`\`\`\n\n\`\`\`text sample\n${machine}\n\`\`\`\n`);
  expect(page('0..64', '9.5 ms, 28.1 GFLOP/s', 'EPYC')).toBe(page('0..64', '12.0 ms, 3.0 GFLOP/s', 'M4'));
  expect(page('0..64', '9.5 ms', 'EPYC')).not.toBe(page('0..32', '9.5 ms', 'EPYC'));
});

describe('the README', () => {
  const text = readFileSync(join(ROOT, 'README.md'), 'utf8');
  const folder = temporaryFolder();
  beforeAll(() => {
    mkdirSync(join(folder, 'node_modules'));
    symlinkSync(ROOT, join(folder, 'node_modules/topi-ts'));
    cpSync(join(ROOT, 'tutorials/graph.json'), join(folder, 'graph.json'));
    writeFileSync(
      join(folder, 'model.onnx'),
      onnxModel({ inputs: { x: ['n', 3] }, nodes: [node('Softmax', ['x'], 'y')] }),
    );
  });
  const found = (pattern, within = text) => [...within.matchAll(pattern)].map((match) => match.slice(1));

  test.each(found(/^ *npx (topi-\w+) (.*?) *(?:#.*)?$/gm))('runs %s %s', (command, words) => {
    const ran = spawnSync(process.execPath, [join(ROOT, `bin/${command}.js`), ...words.split(/ +/)], {
      cwd: folder,
      encoding: 'utf8',
    });
    expect(ran).toMatchObject({ status: 0, stdout: expect.stringMatching(/\w/) });
  });

  test.each(found(/^```[jt]s\n([\s\S]*?)^```$/gm))('has a program %# that prints what its comments say', (source) => {
    const { code } = transformSync(source, { jsc: { target: 'es2023', parser: { syntax: 'typescript' } } });
    const ran = runScript(code, folder);
    expect(ran).toMatchObject({ status: 0, stderr: '' });
    for (const [shown] of found(/console\.log\(.*; \/\/ (.*)/g, source)) expect(ran.stdout).toContain(shown);
  });
});
