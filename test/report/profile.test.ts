import { build, te, topi } from '../../index.ts';
import { profileTable } from '../../report/profile.ts';
import { originScope } from '../../te/scope.ts';
import { weights } from '../support/fusion.ts';

async function labelsOf(graph) {
  const { manifest } = await build(graph);
  const times = manifest.kernels.map((_, i) => 9 - i);
  return profileTable(manifest, times, 200)
    .split('\n')
    .flatMap((line) => line.match(/^ *\d+ +(.*?) +\d\.\d{3}/)?.[1] ?? []);
}

test('the kernels of one node are named by its stages', async () => {
  const x = te.placeholder([8, 8], { name: 'x' });
  const y = originScope({ node: 'integral', operator: 'mine' }, () => {
    const k = te.reduceAxis(8);
    const rows = te.compute([8], (i) => te.sum(x.at(i, k), k), { name: 'rows' });
    return te.compute([], () => te.max(rows.at(k), k), { name: 'peak' });
  });
  expect(await labelsOf({ inputs: [x], outputs: { y } })).toEqual(['integral.rows', 'integral.peak']);
});

test("so are those of Winograd's method", async () => {
  const x = te.placeholder([1, 64, 56, 56], { name: 'x' });
  const y = topi.relu(topi.conv2d(x, weights(64, 64, 3, 3), { padding: 1 }));
  const labels = await labelsOf({ inputs: [x], outputs: { y } });
  for (const part of ['input_transform', 'products', 'output_transform'])
    expect(labels.filter((label) => label.includes(`conv2d.${part}`))).toHaveLength(1);
});

test('a kernel in a loop has no rates, since its time is that of all turns', async () => {
  const x = te.placeholder([1000], { name: 'x' });
  const [last] = te.loop([x], ([value]) => [topi.negative(value)], { turns: 5 });
  const { manifest } = await build({ inputs: [x], outputs: { y: topi.abs(last) } }, { target: 'cuda' });
  const text = profileTable(manifest, Array(manifest.kernels.length).fill(0.001), 200);
  expect(text).toMatch(/negative .*% +- +-$/m);
  expect(text).toMatch(/abs .*% +1\.0 +8\.0$/m);
});
