import { build, evaluate, gradient, te, topi } from '../../../index.ts';
import { input, nested, numbersOf, randomInputs } from '../../support/tensors.ts';
import { expectRightOnWasm } from '../../support/wasm.ts';

/** The gradient of the sum of what `define` gives, at `values`. */
function slopes(define, values, dtype = 'float32') {
  const given = nested(values, dtype);
  const x = input('x', given.shape, dtype);
  const [g] = te.gradient(define(x), [x]);
  expect([g.dtype, g.shape]).toEqual([dtype, x.shape]);
  return numbersOf(evaluate({ inputs: [x], outputs: { g } }, { x: given }).g).map(
    (value) => Number(value.toFixed(6)) + 0,
  );
}

describe('at ties and kinks the result is that of PyTorch', () => {
  const indices = te.constant(nested([0, 0], 'int64'));
  test.each([
    ['relu', topi.relu, [-1, 0, 1], [0, 0, 1]],
    ['leaky_relu', (x) => topi.leakyRelu(x, { alpha: 0.25 }), [0], [0.25]],
    ['prelu', (x) => topi.prelu(x, 0.25), [0], [0.25]],
    ['elu', (x) => topi.elu(x, { alpha: 0.5 }), [0], [0.5]],
    ['abs', topi.abs, [-2, 0, 2], [-1, 0, 1]],
    ['clip', (x) => topi.clip(x, { min: 0, max: 1 }), [-1, 0, 1, 2], [0, 1, 1, 0]],
    ['hard_sigmoid', (x) => topi.hardSigmoid(x, { alpha: 0.25 }), [-2, 0, 2], [0, 0.25, 0]],
    ['maximum', (x) => topi.maximum(x, 1), [0, 1, 2], [0, 0.5, 1]],
    ['max', topi.max, [3, 1, 3], [0.5, 0, 0.5]],
    ['a max pool', (x) => topi.maxPool1d(x, { poolSize: 2 }), [[[3, 3, 3]]], [1, 1, 0]],
    [
      'one whose padding ties',
      (x) => topi.maxPool1d(x, { poolSize: 3, padding: 1 }),
      [[Array(4).fill(-Infinity)]],
      [2, 1, 1, 0],
    ],
    ['a global one', topi.globalMaxPool, [[[1, 3, 3]]], [0, 1, 0]],
    ['atan2', (x) => te.map([x], (v) => te.atan2(v, v)), [0], [0]],
    ['norm', topi.norm, [0, 0], [0, 0]],
    ['a power of 0', (x) => topi.power(x, 0), [0, 2], [0, 0]],
    ['0 to a power', (x) => topi.power(0, x), [0, 2], [0, 0]],
    ['a product with one zero', topi.prod, [2, 0, 3], [0, 6, 0]],
    ['a product with two', topi.prod, [0, 0, 3], [0, 0, 0]],
    ['a running product', topi.cumprod, [2, 0, 3], [1, 8, 0]],
    [
      'a scattered product',
      (x) => topi.scatterElements(te.constant(nested([2])), indices, x, { reduction: 'mul' }),
      [0, 3],
      [6, 0],
    ],
    [
      'a scattered maximum',
      (x) => topi.scatterElements(te.constant(nested([2])), indices, x, { reduction: 'max' }),
      [2, 1],
      [0.5, 0],
    ],
  ])('%s', (_, define, values, expected) => expect(slopes(define, values)).toEqual(expected));
});

describe("a user's reducer shares one gradient among equal terms", () => {
  const reducedBy = (combine, identity) => (x) =>
    te.compute([], () => {
      const k = te.reduceAxis(4);
      const terms = [x.at(k), k.cast('int32')].slice(0, identity.length);
      return [te.commReducer(combine, () => identity)(terms, k)].flat()[0];
    });
  test.each([
    ['a choice', ([a], [b]) => [te.select(a.ge(b), a, b)], [-9], [1, 0, 0, 0]],
    [
      'a maximum and its place',
      ([a, i], [b, j]) => [a.max(b), te.select(a.ge(b), i, j)],
      [-9, -1],
      [0.25, 0.25, 0.25, 0.25],
    ],
  ])('%s', (_, combine, identity, expected) =>
    expect(slopes(reducedBy(combine, identity), [2, 2, 2, 2])).toEqual(expected),
  );
});

test('a second gradient in a value that the backward pass computes again', () => {
  const x = input('x', [2]);
  const h = topi.multiply(x, 2);
  const [slope] = te.gradient(topi.multiply(topi.multiply(h, h), h), [h]);
  const [g] = te.gradient(slope, [h]);
  expect(numbersOf(evaluate({ inputs: [x], outputs: { g } }, { x: nested([1, 2]) }).g)).toEqual([12, 24]);
});

describe('it is stable where the forward pass is', () => {
  const first = (y) => topi.take(y, 0);
  const byHand = (x) => {
    const weights = topi.exp(topi.subtract(x, topi.max(x)));
    return topi.divide(weights, topi.sum(weights));
  };
  test.each([
    ['softmax', (x) => first(topi.softmax(x)), [0.25, -0.25, 0]],
    ['softmax from primitives', (x) => first(byHand(x)), [0.25, -0.25, 0]],
    ['log_softmax', (x) => first(topi.logSoftmax(x)), [0.5, -0.5, 0]],
    ['logsumexp', topi.logsumexp, [0.5, 0.5, 0]],
  ])('%s of large and masked scores', (_, define, expected) =>
    expect(slopes(define, [1e30, 1e30, -Infinity])).toEqual(expected),
  );

  test('an arm that is not chosen gets nothing, even where its slope is infinite', () => {
    expect(slopes((x) => te.map([x], (v) => te.select(v.gt(0), te.sqrt(v), 0)), [-1, 0, 4])).toEqual([0, 0, 0.25]);
  });

  test('a query that sees no key', () => {
    const mask = te.constant(
      nested(
        [
          [0, 0],
          [1, 0],
        ],
        'bool',
      ),
    );
    expect(slopes((x) => topi.attention(x, x, x, mask), [[[[1], [2]]]])).toEqual([1, 0]);
  });

  test('16-bit floats are summed in float32', () => {
    expect(slopes((x) => topi.broadcastTo(x, { shape: [3000] }), [1], 'float16')).toEqual([3000]);
  });
});

describe('a gradient that is given', () => {
  test('passes straight through a rounding', () => {
    const rounded = (x) => te.withGradient(topi.round(x), [x], (head) => [head]);
    expect(slopes((x) => topi.multiply(rounded(x), x), [1.25, 2.75])).toEqual([2.25, 5.75]);
  });

  test('holds in a loop', () => {
    const doubled = (x) => te.withGradient(x, [x], (head) => [topi.multiply(head, 2)]);
    expect(slopes((x) => te.loop([x], ([h]) => [doubled(h)], { turns: 3 })[0], [1])).toEqual([8]);
  });

  test('may go to a tensor that the result does not read, also in a loop or a branch', () => {
    const rounded = (x) => te.withGradient(topi.round(x), [topi.multiply(x, 3)], (head) => [head]);
    const branched = (x) =>
      te.branch(
        topi.greater(topi.sum(x), 0),
        () => rounded(x),
        () => x,
      );
    const looped = (x) => te.loop([x], ([h]) => [rounded(h)], { turns: 2 })[0];
    expect([rounded, branched, looped].flatMap((define) => slopes(define, [1]))).toEqual([3, 3, 9]);
  });

  test('may be none', () => {
    expect(slopes((x) => topi.multiply(x, te.stopGradient(x)), [3])).toEqual([3]);
    expect(slopes((x) => te.stopGradient(topi.exp(x)), [3])).toEqual([0]);
  });
});

describe('refusals', () => {
  const [x, n] = [input('x', [2]), input('n', [2], 'int32')];
  const zeros = topi.full({ shape: [1], value: 0 });
  const decayed = te.scatter(zeros, [2], (old, i) => ({ at: [0], value: old.mul(0.5).add(x.at(i)) }), {
    name: 'decayed',
  });
  const bits = te.compute([2], (i) => te.bitcast(te.bitcast(x.at(i), 'int32').shiftRight(1), 'float32'), {
    name: 'root',
  });
  const graph = { inputs: [x, n], outputs: { y: topi.multiply(x, te.constant(nested(2), { name: 'gain' })) } };
  test.each([
    [() => te.gradient(x, [n]), 'tensor "n" (int32[2]) has no gradient'],
    [() => te.gradient(n, [x]), 'tensor "n" (int32[2]) has no gradient'],
    [() => te.gradient(x, [x], input('head', [3])), 'the head must have the type and shape of tensor "x"'],
    [() => te.gradient(x, [te.constant(nested(2))]), 'make it an input'],
    [() => te.gradient(decayed, [x]), /the gradient of "decayed".*te\.withGradient/],
    [() => te.gradient(bits, [x]), /the gradient of "root".*te\.withGradient/],
    [
      () =>
        te.gradient(
          te.withGradient(x, [x], () => [zeros]),
          [x],
        ),
      'must have its type and shape',
    ],
    [
      () =>
        te.gradient(
          te.withGradient(x, [x], (head) => head),
          [x],
        ),
      'must be a list of 1',
    ],
    [
      () =>
        te.scan([2], (y, t) =>
          te.stopGradient(te.compute([], () => x.at(t).add(te.ifThenElse(t.gt(0), y.at(t.sub(1)), 0)))).at(),
        ),
      'use te.loop',
    ],
    [() => gradient(graph, { of: 'yy', wrt: ['x'] }), 'no output "yy"'],
    [
      () => gradient(graph, { of: 'y', wrt: ['gain'] }),
      'no input "gain", and reads no such constant, unless as a literal',
    ],
    [() => gradient(graph, { of: 'y', wrt: ['x', 'x'] }), 'named twice'],
    [() => gradient(graph, { of: 'y' }), '"wrt", a list of names'],
  ])('%#', (action, message) => expect(action).toThrow(message));

  test('sizes that the forward pass refuses fail a run that needs only the gradient', () => {
    const inputs = [input('a', [te.size('n')]), input('b', [te.size('m')])];
    const [g] = te.gradient(topi.add(...inputs), inputs);
    expect(() => evaluate({ inputs, outputs: { g } }, randomInputs(inputs, { n: 2, m: 3 }))).toThrow(
      'cannot broadcast',
    );
  });
});

test('a graph gains the gradients of inputs and constants, also of those in a branch', () => {
  const [x, unused] = [input('x', [2]), input('unused', [1])];
  const w = te.constant(nested([3, 4]), { name: 'w' });
  const y = te.branch(
    topi.greater(topi.sum(x), 0),
    () => topi.multiply(x, topi.negative(w)),
    () => x,
  );
  const trained = gradient({ inputs: [x, unused], outputs: { y } }, { of: 'y', wrt: ['w', 'x', 'unused'], head: 'dy' });
  const outputs = evaluate(trained, { x: nested([1, 2]), unused: nested([5]), dy: nested([1, 10]) });
  expect(Object.entries(outputs).map(([name, value]) => [name, numbersOf(value)])).toEqual([
    ['y', [-3, -8]],
    ['grad_w', [-1, -20]],
    ['grad_x', [-3, -40]],
    ['grad_unused', [0]],
  ]);
});

describe('the backward pass as it is compiled', () => {
  const tolerance = { rtol: 1e-3, atol: 1e-4 };
  const backward = (inputs, y) => ({ inputs, outputs: { ...te.gradient(topi.sin(y), inputs) } });

  test.each([
    [{ padding: 1 }, 2],
    [{ strides: 2, padding: 1 }, 5],
    [{ strides: 3 }, 2],
    [{ dilation: 2 }, 2],
  ])('that of a convolution with %j is %i more', async (attrs, count) => {
    const inputs = [input('x', [2, 8, 9, 9]), input('w', [8, 8, 3, 3])];
    const { rules } = await expectRightOnWasm(backward(inputs, topi.conv2d(...inputs, attrs)), { tolerance });
    expect(rules.filter((rule) => rule !== 'pointwise')).toEqual(Array(1 + count).fill('contraction'));
  });

  test('only a lookup scatters', async () => {
    const x = input('x', [6, 4]);
    const moves = [
      topi.tile(x, { repeats: [2, 1] }),
      topi.pad(x, { before: 1 }),
      topi.repeat(x, { repeats: 2 }),
      topi.stridedSlice(x, { begin: [5], end: [0], strides: -2 }),
    ];
    const scatters = async (y) => (await build(backward([x], y))).groups.some(({ rule }) => rule === 'sequential');
    expect(await Promise.all([...moves, topi.take(x, te.constant(nested([1, 1], 'int64')))].map(scatters))).toEqual([
      false,
      false,
      false,
      false,
      true,
    ]);
  });

  test('a backward stage is named after its node', async () => {
    const x = input('x', [4]);
    const { groups } = await build(backward([x], topi.exp(topi.exp(x))), { fuse: false });
    expect(groups.map(({ members }) => members[0].name).filter((name) => name.includes('exp'))).toEqual([
      'exp',
      'exp_2',
      'exp_2.backward',
      'exp.backward',
    ]);
  });

  const byPrimitives = (q, k, v) =>
    topi.matmul(topi.softmax(topi.multiply(topi.matmul(q, topi.transpose(k, { axes: [0, 1, 3, 2] })), 0.5)), v);
  test.each([
    ['the operator', (q, k, v) => topi.attention(q, k, v)],
    ['a causal one', (q, k, v) => topi.attention(q, k, v, { causal: true })],
    ['one with a window', (q, k, v) => topi.attention(q, k, v, { leftWindow: 9 })],
    ['primitives', byPrimitives],
  ])('an attention never stores its scores: %s', async (_, attend) => {
    const graphFor = (length) => {
      const inputs = ['q', 'k', 'v'].map((name) => input(name, [1, 2, length, 4]));
      return backward(inputs, attend(...inputs));
    };
    await expectRightOnWasm(graphFor(21), { tolerance });
    expect((await build(graphFor(1024))).manifest.scratchBytes).toBeLessThan(1024 * 1024);
  });

  test('cheap values are computed again, and not kept', async () => {
    const memoryFor = async (steps) => {
      const x = input('x', [4096, 16]);
      const w = input('w', [16, 16]);
      const repeated = (count, step, first) => Array.from({ length: count }).reduce(step, first);
      const layer = (h) => repeated(steps, (y) => topi.multiply(topi.add(y, 1), y), topi.dense(h, w));
      return (await build(backward([x, w], repeated(6, layer, x)))).manifest.scratchBytes;
    };
    expect(await memoryFor(2)).toBeLessThan(1.5 * (await memoryFor(0)));
  });
});
