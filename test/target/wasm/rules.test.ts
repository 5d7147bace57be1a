import { te, topi } from '../../../index.ts';
import { packElements } from '../../../ir/scalar.ts';
import { statementsOf } from '../../../ir/traverse-stmt.ts';
import { input, randomConstant } from '../../support/tensors.ts';
import { expectRightOnWasm } from '../../support/wasm.ts';

const [m, n, k] = ['m', 'n', 'k'].map(te.size);
const tolerance = { rtol: 1e-4, atol: 1e-4 };

/** Whether the innermost loops store something, and only vectors. */
function innerLoopsAreVectors(nests) {
  const loops = nests.flatMap((nest) => statementsOf(nest)).filter(({ kind }) => kind === 'for');
  const inner = loops.flatMap(({ body }) =>
    statementsOf(body).some(({ kind }) => kind === 'for') ? [] : statementsOf(body),
  );
  const writes = inner.flatMap((stmt) => (stmt.kind === 'store' ? stmt.writes : []));
  return writes.length > 0 && writes.every(({ indices }) => indices[0].lanes > 1);
}

async function expectRule(rule, inputs, y, options = {}) {
  const built = await expectRightOnWasm({ inputs, outputs: { y } }, { tolerance, ...options });
  expect(built.rules).toEqual([rule]);
  expect(innerLoopsAreVectors(built.nests)).toBe(true);
  return built;
}

describe.each([false, true])('wide: %s', (wide) => {
  test.each([
    [37, 19, 43],
    [4, 300, 8],
    [3, 5, 70],
    [70, 9, 3],
  ])('a product of %i x %i x %i', async (rows, depth, columns) => {
    const [a, b] = [input('a', [rows, depth]), input('b', [depth, columns])];
    await expectRule('contraction', [a, b], topi.relu(topi.matmul(a, b)), { wide });
  });

  test.each([2, 3, 5])('%i products that share a factor share a register tile', async (count) => {
    const [x, w] = [input('x', [m, 19]), input('w', [19, 43])];
    const weights = [w, ...Array.from({ length: count - 1 }, () => randomConstant([19, 43]))];
    const r = te.reduceAxis(19);
    const product = (i, j) => (weight) => te.sum(x.at(i, r).max(0).mul(weight.at(r, j)), r);
    const y = te.compute([m, 43], (i, j) => weights.map(product(i, j)).reduce((a, b) => a.max(b)));
    await expectRule('contraction', [x, w], y, { dims: [{ m: 1 }, { m: 14 }], wide });
  });

  test.each([
    ['a min-plus product', 'float32', (a, b, r) => te.min(a.add(b), r)],
    ['squared distances', 'float32', (a, b, r) => te.sum(a.sub(b).mul(a.sub(b)), r)],
    ['differing bits', 'uint32', (a, b, r) => te.sum(a.xor(b).and(0x55).add(a.xor(b).shiftRight(1).and(0x55)), r)],
    ['the place of the best match', 'float32', (a, b, r) => te.argmin(te.abs(a.sub(b)), r).cast('int32')],
    ['two operands on each side', 'float32', (a, b, r) => te.max(a.add(b).mul(a.neg().min(b.mul(2))), r)],
  ])('%s gets register tiles', async (_, dtype, reduce) => {
    const [a, b, r] = [input('a', [13, 9], dtype), input('b', [21, 9], dtype), te.reduceAxis(9)];
    const y = te.compute([13, 21], (i, j) => reduce(a.at(i, r), b.at(j, r), r));
    expect((await expectRightOnWasm({ inputs: [a, b], outputs: { y } }, { tolerance, wide })).rules).toEqual([
      'contraction',
    ]);
  });

  test.each([
    ['up to the diagonal', (i, _, term) => term(te.reduceAxis(i.add(1)))],
    ['between two diagonals', (i, j, term) => term(te.reduceAxis([j, i.add(1)]))],
    ['for the lower half alone', (i, j, term) => te.ifThenElse(j.le(i), term(te.reduceAxis(n)), -1)],
  ])('a product %s gets register tiles', async (_, body) => {
    const [a, b] = [input('a', [n, n]), input('b', [n, n])];
    const y = te.compute([n, n], (i, j) => body(i, j, (r) => te.sum(a.at(i, r).mul(b.at(r, j)), r)));
    await expectRule('contraction', [a, b], y, { dims: [{ n: 0 }, { n: 1 }, { n: 23 }], wide });
  });

  test('one symbolic product serves every size', async () => {
    const [a, b] = [input('a', [m, k]), input('b', [k, n])];
    const dims = [
      { m: 1, k: 1, n: 1 },
      { m: 0, k: 3, n: 2 },
      { m: 5, k: 0, n: 9 },
      { m: 13, k: 2100, n: 7 },
      { m: 530, k: 3, n: 21 },
    ];
    await expectRule('contraction', [a, b], topi.matmul(a, b), { dims, wide });
  });

  test.each([
    ['strided', [1, 3, 13, 11], [10, 3, 3, 3], { strides: 2, padding: [1, 0, 2, 1] }, 'contraction'],
    ['pointwise', [2, 6, 5, 7], [12, 6, 1, 1], {}, 'contraction'],
    ['grouped and dilated', [1, 6, 9, 9], [12, 3, 3, 3], { groups: 2, dilation: 2, padding: 2 }, 'contraction'],
    ['depthwise', [2, 5, 9, 14], [5, 1, 3, 3], { groups: 5, padding: 1 }, 'stencil'],
  ])('a %s convolution', async (_, shape, kernel, attrs, rule) => {
    const x = input('x', shape);
    await expectRule(rule, [x], topi.gelu(topi.conv2d(x, randomConstant(kernel), attrs)), { wide });
  });
});

test("a user's product is tiled whatever the order of its indices", async () => {
  const [a, b, r] = [input('a', [20, 24]), input('b', [16, 20]), te.reduceAxis(20)];
  const { text } = await expectRule(
    'contraction',
    [a, b],
    te.compute([16, 24], (j, i) => te.sum(b.at(j, r).mul(a.at(r, i)), r)),
  );
  expect(text()).toMatch(/acc\[4, 8\]/);
});

test.each([1, 2, 3, 4, 6, 8])('a transposed matrix is packed for tiles of %i rows', async (rows) => {
  const [a, b] = [input('a', [2, 19, 301]), input('b', [2, 19, 21])];
  const y = topi.matmul(topi.transpose(topi.relu(a), { axes: [0, 2, 1] }), b);
  await expectRule('contraction', [a, b], y, { knobs: { rows, lanes: 8 } });
});

describe('three products of one factor take turns in the registers', () => {
  test.each([
    ['with an epilogue that needs them all', 37, (q, k, v) => ({ y: topi.add(topi.multiply(q, k), v) })],
    ['summed in blocks', 9001, (q, k, v) => ({ q, k, v })],
  ])('%s', async (_, depth, outputsOf) => {
    const x = input('x', [10, depth]);
    const products = [1, 2, 3].map((seed) => topi.dense(x, randomConstant([20, depth], 'float32', seed)));
    const { rules, nests } = await expectRightOnWasm(
      { inputs: [x], outputs: outputsOf(...products) },
      { tolerance: { rtol: 1e-4, atol: 1e-3 } },
    );
    expect(rules).toEqual(['contraction']);
    const isUpdate = ({ writes }) => writes?.[0].buffer.scope === 'local' && writes[0].buffer.name.includes('.acc');
    const updates = nests.flatMap((nest) => statementsOf(nest)).filter(isUpdate);
    expect(new Set(updates.map(({ writes }) => writes.length))).toEqual(new Set([1]));
  });
});

test('a choice between a vector and a zero keeps the sign of that zero', async () => {
  const x = input('x', [9]);
  const inverse = (choose) => te.map([x], (v) => te.scalar(1, 'float32').div(choose(v)));
  const outputs = [0, -0].flatMap((zero) => [
    inverse((v) => te.select(v.gt(0), v, zero)),
    inverse((v) => te.select(v.gt(0), zero, v)),
  ]);
  await expectRightOnWasm({ inputs: [x], outputs: { ...outputs } });
});

test('constant weights are packed at build time, unless that would widen them', async () => {
  const x = input('x', [9, 32]);
  const packed = await expectRule('contraction', [x], topi.dense(x, randomConstant([24, 32])));
  expect(packed.artifact.manifest.scratchBytes).toBe(0);
  const image = input('image', [1, 8, 6, 6], 'float16');
  const halves = await expectRule(
    'contraction',
    [image],
    topi.conv2d(image, randomConstant([16, 8, 3, 3], 'float16'), { padding: 1 }),
    { tolerance: { rtol: 2e-3, atol: 4e-3 } },
  );
  expect(halves.artifact.manifest.weightBytes).toBe(16 * 8 * 9 * 2);
});

test.each([[{ rows: 1, lanes: 32 }], [{ rows: 5, lanes: 12 }], [{ rows: 8, lanes: 4, cacheKB: 24, blockRows: 32 }]])(
  'the knobs %j keep a product right',
  async (knobs) => {
    const x = input('x', [45, 17]);
    await expectRule('contraction', [x], topi.dense(x, randomConstant([50, 17])), { knobs });
  },
);

test.each([[0], [1], [[0, 2]], [2], [undefined]])('a sum over axis %j', async (axis) => {
  const x = input('x', [21, 6, 67]);
  await expectRule('reduction', [x], topi.sum(x, { axis }));
});

test.each([
  [[7, 130], 1],
  [[40, 2], 1],
  [[9, 5, 22], 1],
  [[m, n], 1],
])('softmax of %p along axis %i', async (shape, axis) => {
  const x = input('x', shape);
  await expectRule('rows', [x], topi.softmax(x, { axis }), {
    dims: [
      { m: 3, n: 1 },
      { m: 2, n: 75 },
    ],
  });
});

test('a transpose', async () => {
  const x = input('x', [35, 50]);
  await expectRule('pointwise', [x], topi.transpose(x));
});

test('a scan has vectors across its steps', async () => {
  const x = input('x', [9, 22]);
  await expectRule('sequential', [x], topi.cumsum(x, { axis: 0 }));
});

describe('quantised operands are multiplied two at a time', () => {
  const extremes = (shape, dtype) =>
    packElements(
      dtype,
      shape,
      Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => [255, 0, 128, 127, 3][i % 5]),
    );

  test.each([[10], [11]])('in a product of depth %i', async (depth) => {
    const a = input('a', [9, depth], 'uint8');
    const y = topi.matmulInteger(a, te.constant(extremes([depth, 13], 'int8')), 255, -128);
    const { text } = await expectRule('contraction', [a], y, { runs: [{ a: extremes([9, depth], 'uint8') }] });
    expect(text()).toContain('pairDot');
  });

  test('in a padded convolution', async () => {
    const a = input('a', [1, 5, 6, 6], 'int8');
    const y = topi.convInteger(a, te.constant(extremes([8, 5, 3, 3], 'uint8')), 3, 7, { padding: 1 });
    expect((await expectRule('contraction', [a], y)).text()).toContain('pairDot');
  });

  test('but not operands that may need more than 16 bits', async () => {
    const [a, b] = [input('a', [9, 10], 'uint8'), input('b', [10, 13], 'uint8')];
    const { text } = await expectRule('contraction', [a, b], topi.matmulInteger(a, b, 40000, 0));
    expect(text()).not.toContain('pairDot');
  });
});
