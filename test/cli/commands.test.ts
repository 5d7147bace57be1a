import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { decodeNpy, encodeNpy } from '../../frontend/npy.ts';
import { tensorOf } from '../../ir/tensor-of.ts';
import { contentsOf, ROOT, temporaryFolder } from '../support/folders.ts';
import { describeWith } from '../support/installed.ts';

// Each test starts Node, so these cover the wiring. test/cli/flags.test.ts has the forms that values may take.

const cwd = temporaryFolder();
const read = (path) => readFileSync(join(cwd, path));

function topi(line) {
  const [command, ...args] = line.split(' ');
  return spawnSync(process.execPath, [join(ROOT, `bin/topi-${command}.js`), ...args], { cwd, encoding: 'utf8' });
}

beforeAll(() => {
  const graph = {
    inputs: [
      { name: 'x', shape: ['n', 2] },
      { name: 'k', shape: [] },
    ],
    nodes: [
      { name: 'scaled', op: 'multiply', inputs: ['x', 'k'] },
      { name: '../total', op: 'double', inputs: ['scaled'] },
    ],
    outputs: ['../total'],
  };
  writeFileSync(join(cwd, 'graph.json'), JSON.stringify(graph));
  writeFileSync(
    join(cwd, 'ops.mjs'),
    "export default ({ topi }) => ({ name: 'double', define: (x) => topi.add(x, x) });",
  );
  writeFileSync(join(cwd, 'x.npy'), encodeNpy(tensorOf('float64', [2, 2], [1, 2, 3, 4])));
});

test('topi-build writes a folder that topi-run runs, and a failed build leaves it alone', () => {
  const built = topi('build graph.json --ops ops.mjs --const k=0.5 --explain --dump lower --draw groups.dot');
  expect(built).toMatchObject({ status: 0, stderr: '' });
  expect(built.stdout).toMatch(/after lower\nfor [\s\S]*scaled +multiply +elemwise[\s\S]*Built 1 kernel into out/);
  expect(String(read('groups.dot'))).toContain('scaled');

  const ran = topi('run out --input x=x.npy -o results --profile');
  expect(ran).toMatchObject({ status: 0, stderr: 'note: input "x" was converted from float64 to float32\n' });
  expect(ran.stdout).toMatch(/^\.\.\/total: float32\[2,2\] = \[1, 2, 3, 4\]\n[\s\S]*100\.0%/);
  expect(readdirSync(join(cwd, 'results'))).toEqual(['_._total.npy']);
  expect([...decodeNpy(read('results/_._total.npy')).data]).toEqual([1, 2, 3, 4]);
  expect(topi('run out --random --dim n=3').stdout).toContain('float32[3,2]');
  expect(topi('run out')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('--input x=FILE.npy, or --random'),
  });
  expect(topi('run out --random --check')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('already built'),
  });

  const before = contentsOf(join(cwd, 'out'));
  const failed = topi('build graph.json');
  expect(failed).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringMatching(/^topi-build: graph\.json.*unknown operator.*\n$/),
  });
  expect(contentsOf(join(cwd, 'out'))).toEqual(before);
});

test('a flag for the other target draws a warning', () => {
  expect(topi('build graph.json --ops ops.mjs --arch sm_80 -o other')).toMatchObject({
    status: 0,
    stderr: 'warning: the option arch is for the target cuda, and has no effect on wasm\n',
  });
});

test('topi-run builds a model, and checks it against the reference evaluator', () => {
  const { status, stdout } = topi(
    'run graph.json --ops ops.mjs --shape x=5,2 --output scaled --no-fuse --random --check',
  );
  expect([status, stdout]).toEqual([
    0,
    expect.stringMatching(/^scaled: float32\[5,2\] = .*, \.\.\.\]\nThe outputs agree/),
  ]);
});

test.each([
  ['build', 'give a model'],
  ['build graph.json --fuze', 'fuze'],
  ['build graph.json --draw groups.png -o never', '.svg, .dot or .html'],
  ['build graph.json --ops ops.mjs --target cuda --dump lowr -o never', 'did you mean "lower"'],
  ['tune graph.json --seconds soon', 'a number above 0'],
])('bad usage has exit status 2: %s', (line, words) => {
  expect(topi(line)).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining(words) });
  expect(existsSync(join(cwd, 'never'))).toBe(false);
});

test.each(['build', 'run', 'tune'])('topi-%s --help has examples, and only flags that the manual has', (command) => {
  const { status, stdout } = topi(`${command} --help`);
  expect([status, stdout]).toEqual([0, expect.stringContaining(`Examples:\n  topi-${command} `)]);
  const manual = readFileSync(join(ROOT, 'docs/commands.md'), 'utf8');
  const documented = manual.match(/(?<=`)--[a-z\d-]+/g);
  expect(stdout.match(/--[a-z\d-]+/g).filter((flag) => !documented.includes(flag))).toEqual([]);
});

describeWith('g++', 'on the emulator', () => {
  test('--profile prints the counters of each launch', () => {
    const ran = topi('run graph.json --ops ops.mjs --random --dim n=4096 --emulate --profile');
    expect(ran.status).toBe(0);
    expect(ran.stdout).toMatch(
      /float32\[4096,2\][\s\S]*sectors used[\s\S]*_kernel +8 +256 +9\d% +- +0% [\s\S]*not timed/,
    );
  });
});

test('topi-run --profile puts its times and sizes into the page that it draws', () => {
  expect(topi('run graph.json --ops ops.mjs --input x=x.npy --random --profile --draw timed.html').status).toBe(0);
  const { title, profile } = JSON.parse(/id="data">(.*?)<\/script>/s.exec(read('timed.html'))[1]);
  expect([title, profile]).toEqual(['graph.json', { times: [expect.any(Number)], sizes: [['n', 2]] }]);
});

test('--gradient adds an output for each --wrt', () => {
  const ran = topi('run graph.json --ops ops.mjs --gradient ../total --wrt k --wrt x --input x=x.npy --random');
  expect(ran.stdout).toMatch(/\ngrad_k: float32\[\] = \[?20\]?\ngrad_x: float32\[2,2\]/);
  expect(topi('build graph.json --wrt k')).toMatchObject({ status: 2, stderr: expect.stringContaining('needs both') });
});
