import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { build, gradient, te, tensorOf, topi } from '../../index.ts';
import { EMULATOR_FOLDER } from '../../node/cuda/compilers.ts';
import { temporaryFolder } from '../support/folders.ts';
import { describeWithPython } from '../support/installed.ts';

const PRELUDE = `
import sys, torch, model
def refusal(action):
    try: action()
    except Exception as error: print(type(error).__name__, error)
net = model.load(emulator=sys.argv[1])
`;

async function printedBy(graph, script, options) {
  const [folder, cache] = [temporaryFolder(), temporaryFolder()];
  await (await build(graph, { target: 'cuda', python: true, ...options })).write(folder);
  const { stdout, stderr } = spawnSync('python3', ['-c', PRELUDE + script, EMULATOR_FOLDER], {
    cwd: folder,
    env: { ...process.env, XDG_CACHE_HOME: cache },
    encoding: 'utf8',
  });
  expect(stderr).not.toContain('Traceback');
  expect(readdirSync(join(cache, 'topi-ts'))).toHaveLength(1);
  return stdout.trim().split('\n');
}

describeWithPython('torch', 'the module for PyTorch, through the emulator', () => {
  const n = te.size('n');

  test('agrees with PyTorch for any size and any strides, and compiles once', async () => {
    const x = te.placeholder([n, 3], { name: 'x' });
    const w = te.constant(tensorOf('float32', [2, 3], [1, 2, 3, -1, 0, 0.5]));
    const script = `
w = torch.tensor([[1, 2, 3], [-1, 0, 0.5]])
for x in torch.randn(70, 3), torch.randn(0, 3), torch.randn(3, 5).T, torch.randn(16)[1:].view(5, 3):
    torch.testing.assert_close(net(x), torch.softmax(x @ w.T, 1))
    print(list(net(x=x).shape))
model.subprocess.run, run = lambda command, **rest: run(command, **rest) if "--version" in command else 1 / 0, model.subprocess.run
model.load(emulator=sys.argv[1])
refusal(model.load if not torch.cuda.is_available() else lambda: model.load("cpu"))`;
    expect(await printedBy({ inputs: [x], outputs: { y: topi.softmax(topi.dense(x, w)) } }, script)).toEqual([
      '[70, 2]',
      '[0, 2]',
      '[5, 2]',
      '[5, 2]',
      expect.stringContaining('RuntimeError the model needs a GPU'),
    ]);
  });

  test('gives several outputs, and says what is wrong with an input', async () => {
    const table = te.placeholder([n, 2], { name: 'the "table"', dtype: 'bfloat16' });
    const rows = te.placeholder([n.add(1)], { name: 'rows', dtype: 'int64' });
    const outputs = { taken: topi.take(table, rows, { axis: 0 }), small: topi.less(rows, 1) };
    const script = `
table, rows = torch.tensor([[1, 2], [3, 4]], dtype=torch.bfloat16), torch.tensor([1, 0, -1])
print(net.outputs, [each.tolist() for each in net(table, rows=rows)])
refusal(lambda: net(table, torch.tensor([0, 7, 0])))
refusal(lambda: net(table, rows[:2]))
refusal(lambda: net(table[0], rows))
refusal(lambda: net(table.float(), rows))
refusal(lambda: net(table, [1, 0, 1]))
refusal(lambda: net(table, rows.to("meta")))
refusal(lambda: net(table, rows, rows=rows))
refusal(lambda: net(table.requires_grad_(), rows))`;
    expect(await printedBy({ inputs: [table, rows], outputs }, script, { name: 'lookup' })).toEqual([
      "('taken', 'small') [[[3.0, 4.0], [1.0, 2.0], [3.0, 4.0]], [False, True, True]]",
      expect.stringMatching(/^RuntimeError .*out of range.*the index is 7$/),
      "ValueError input 'rows' must have the shape [3], not [2]",
      `ValueError input 'the "table"' must have 2 axes, not the shape [2]`,
      `TypeError input 'the "table"' must be torch.bfloat16, not torch.float32`,
      "TypeError input 'rows' must be a torch.Tensor, not list",
      "ValueError input 'rows' must be on cpu, not meta",
      'TypeError the model takes each of these inputs once: the "table", rows',
      expect.stringContaining('requires a gradient'),
    ]);
  });
});

describeWithPython('torch', 'an autograd.Function, through the emulator', () => {
  test.each([
    [undefined, '.sum()'],
    ['dy', ''],
  ])('with the head %s agrees with PyTorch', async (head, finish) => {
    const [x, w] = [te.placeholder([te.size('n'), 3], { name: 'x' }), te.placeholder([2, 3], { name: 'w' })];
    const graph = gradient(
      { inputs: [x, w], outputs: { y: topi.tanh(topi.dense(x, w)) } },
      { of: 'y', wrt: ['w'], head },
    );
    const script = `
x, w = torch.randn(5, 3), torch.randn(2, 3, requires_grad=True)
ours, theirs = [torch.autograd.grad(y.sin().sum(), w) for y in (net.Function.apply(x, 2 * w), torch.tanh(x @ (2 * w).T)${finish})]
torch.testing.assert_close(ours, theirs)
refusal(lambda: net.Function.apply(x.requires_grad_(), w))`;
    expect(await printedBy(graph, script)).toEqual([
      "ValueError input 'x' requires a gradient; build the model with --wrt x",
    ]);
  });
});
