import { createSchedule, te, topi } from '../../../index.ts';
import { campaign } from '../../support/campaigns.ts';
import { input, nested, randomConstant } from '../../support/tensors.ts';
import { BOTH_DEVICES, buildWebGpu, describeWithWebGpu, expectRightOnWebGpu } from '../../support/webgpu.ts';
import { loadOnDevice } from '../../support/webgpu-device.ts';

const n = te.size('n');
const refusal = (code, words) => ({ code, message: expect.stringContaining(words) });

function doubledOn(threads) {
  const x = input('x', [n]);
  const y = te.compute(x.shape, (i) => x.at(i).mul(2));
  const schedule = createSchedule([y]);
  const stage = schedule.stage(y);
  const [block, thread] = stage.split(stage.axes[0], { factor: threads });
  stage.bind(block, 'blockIdx.x').bind(thread, 'threadIdx.x');
  return { inputs: [x], outputs: { y }, schedule };
}

test('float64 is refused at build time, as an input or inside a kernel', async () => {
  const [wide, x] = [input('wide', [3], 'float64'), input('x', [3])];
  await expect(buildWebGpu({ inputs: [wide], outputs: { y: topi.relu(wide) } })).rejects.toMatchObject(
    refusal('unsupported', 'input "wide" is float64'),
  );
  const y = te.compute([3], (i) => x.at(i).cast('float64').mul(0.1).cast('float32'), { name: 'tenth' });
  await expect(buildWebGpu({ inputs: [x], outputs: { y } })).rejects.toMatchObject(
    refusal('unsupported', '"tenth" computes in float64'),
  );
});

test('a hand schedule past the default limits is refused', async () => {
  await expect(buildWebGpu(doubledOn(512))).rejects.toMatchObject(refusal('schedule', 'at most 256'));
});

describeWithWebGpu('kernels on WebGPU', () => {
  test('a hand schedule runs, also with no block and with more than a dispatch has', async () => {
    const truth = ({ x }) => ({ y: { ...x, data: x.data.map((value) => 2 * value) } });
    await expectRightOnWebGpu(doubledOn(1), { dims: [{ n: 0 }, { n: 5 }, { n: 70_000 }], truth });
  });

  test('a vector runs on from one row of a shared stage into the next', async () => {
    const x = input('x', [8, 1]);
    const y = te.compute([8], (i) => x.at(i, 0).mul(2));
    const schedule = createSchedule([y]);
    const cached = schedule.cacheRead(x, 'shared', [y]);
    const stage = schedule.stage(y);
    const [block, lane] = stage.split(stage.axes[0], { factor: 8 });
    stage.bind(block, 'blockIdx.x').vectorize(lane);
    schedule.stage(cached).computeAt(stage, block);
    await expectRightOnWebGpu({ inputs: [x], outputs: { y }, schedule });
  });

  test('a product with an epilogue is right at sizes that its tiles do not divide', async () => {
    const x = input('x', [n, 19]);
    const y = topi.relu(topi.matmul(x, randomConstant([19, 37])));
    const { groups } = await expectRightOnWebGpu({ inputs: [x], outputs: { y } }, { dims: [{ n: 1 }, { n: 45 }] });
    expect(groups.map(({ rule }) => rule)).toEqual(['contraction']);
  });

  test('reductions across threads are right with subgroups and without', async () => {
    const [x, z] = [input('x', [3, 700]), input('z', [300, 6])];
    const outputs = { soft: topi.softmax(x), best: topi.argmax(x, { axis: 1 }), columns: topi.sum(z, { axis: 0 }) };
    await expectRightOnWebGpu({ inputs: [x, z], outputs }, { devices: BOTH_DEVICES });
  });

  test.each(['bool', 'int8', 'float16', 'int64'])('threads store neighbouring elements of %s', async (dtype) => {
    const x = input('x', [n, 7], dtype);
    const outputs = { turned: topi.transpose(x), copy: te.compute(x.shape, (i, j) => x.at(i, j).max(x.at(0, j))) };
    await expectRightOnWebGpu({ inputs: [x], outputs }, { dims: [{ n: 3 }, { n: 301 }] });
  });

  test('a loss that ignores a label needs no float64', async () => {
    const [x, labels, bytes] = [input('x', [3, 4]), input('labels', [3], 'int64'), input('bytes', [3], 'uint8')];
    // No byte is -255, though that wraps to 1.
    const [some, all] = [labels, bytes].map((each) => topi.nllLoss(x, each, { ignoreIndex: -255, reduction: 'none' }));
    const given = {
      x: nested([
        [1, 2, 3, 4],
        [5, 6, 7, 8],
        [9, 10, 11, 12],
      ]),
      labels: nested([1, -255, 0], 'int64'),
      bytes: nested([1, 1, 0], 'uint8'),
    };
    const truth = () => ({ some: nested([-2, 0, -9]), all: nested([-2, -6, -9]) });
    await expectRightOnWebGpu({ inputs: [x, labels, bytes], outputs: { some, all } }, { runs: [given], truth });
  });

  test('a suppression whose limit is an input needs no float64', async () => {
    const inputs = [input('boxes', [1, 2, 4]), input('scores', [1, 1, 2]), input('most', [1], 'int64')];
    const model = await loadOnDevice(await buildWebGpu({ inputs, outputs: { y: topi.nonMaxSuppression(...inputs) } }));
    const given = {
      boxes: nested([
        [
          [0, 0, 1, 1],
          [2, 2, 3, 3],
        ],
      ]),
      scores: nested([[[1, 2]]]),
    };
    const runs = [-1n, 1n, 2n ** 32n].map((most) => model.run({ ...given, most: nested([most], 'int64') }));
    expect((await Promise.all(runs)).map(({ y }) => y.shape[0])).toEqual([0, 1, 2]);
    await model.dispose();
  });

  test('a kernel may have more tensors than bindings', async () => {
    const xs = Array.from({ length: 12 }, (_, i) => input(`x${i}`, [n, 3], i % 2 ? 'int8' : 'int32'));
    const terms = [...xs, ...xs.map((_, i) => randomConstant([3], 'int32', i))];
    const total = terms.map((term) => topi.cast(term, { dtype: 'int32' })).reduce((sum, term) => topi.add(sum, term));
    const outputs = Object.fromEntries(
      xs.map(({ dtype }, i) => [`y${i}`, te.compute(total.shape, (r, c) => total.at(r, c).add(i).cast(dtype))]),
    );
    const { manifest } = await expectRightOnWebGpu({ inputs: xs, outputs }, { dims: [{ n: 5 }, { n: 33 }, { n: 5 }] });
    expect(manifest.functions[0].bindings.filter(({ pool }) => pool)).toHaveLength(2);
  });

  test("users' names stay text, whatever they mean in WGSL", async () => {
    const xs = ['filter', 'args', 'select', 'thread', '#if subgroups\n}', '__', 'x'].map((name) =>
      input(name, [te.size('let')]),
    );
    const y = te.compute(xs[0].shape, (i) => xs.map((x) => x.at(i)).reduce((a, b) => a.max(b)), {
      name: '#if subgroups\n\nfn',
    });
    await expectRightOnWebGpu({ inputs: xs, outputs: { y } }, { dims: [{ let: 9 }] });
  });

  test('choices nest deeper than WGSL allows braces', async () => {
    const [x, at] = [input('x', [200]), input('at', [4], 'int32')];
    const chain = (i) =>
      Array.from({ length: 150 }).reduce((rest, _, k) => te.ifThenElse(at.at(i).eq(k - 8), x.at(k), rest), x.at(199));
    await expectRightOnWebGpu({ inputs: [x, at], outputs: { y: te.compute([4], chain) } });
  });

  test.each([
    ['webgpu', 20],
    ['webgpu-control', 4],
    ['webgpu-schedules', 25],
  ])('the campaign %s finds nothing in %i cases', (kind, count) => campaign(kind, count), 300_000);
});
