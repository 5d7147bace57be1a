import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from '@swc/core';
import { ROOT, runScript, temporaryFolder } from './support/folders.ts';
import { node, onnxModel } from './support/onnx.ts';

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
