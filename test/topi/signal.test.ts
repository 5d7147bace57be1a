import { build, te, topi } from '../../index.ts';
import { elementsOf, expectResult, sumOver, tabulate } from '../support/operators.ts';
import { expectRightOn, onBothTargets } from '../support/targets.ts';
import { input, nested, randomTensor } from '../support/tensors.ts';

const EXACT = { rtol: 0, atol: 1e-10 };

/** The transform of (rows, points, parts) by its definition. */
function direct(x, { length = x.shape[1], inverse = false, onesided = false }) {
  const at = elementsOf(x);
  const element = (row, n, part) =>
    inverse && onesided && 2 * n > length ? (at(row, length - n, part) ?? 0) * (1 - 2 * part) : (at(row, n, part) ?? 0);
  const shape = [x.shape[0], onesided && !inverse ? (length >> 1) + 1 : length, onesided && inverse ? 1 : 2];
  const term = (row, k, part, n) => {
    const angle = ((inverse ? 2 : -2) * Math.PI * n * k) / length - (part * Math.PI) / 2;
    return element(row, n, 0) * Math.cos(angle) - element(row, n, 1) * Math.sin(angle);
  };
  const result = (row, k, part) => sumOver([length], (n) => term(row, k, part, n)) / (inverse ? length : 1);
  return tabulate(shape, result, x.dtype);
}

const KINDS = [
  ['complex', 2, {}],
  ['real', 1, {}],
  ['one-sided', 1, { onesided: true }],
  ['inverse', 2, { inverse: true }],
  ['inverse real', 2, { inverse: true, onesided: true }],
];

describe.each(KINDS)('a %s transform', (_, parts, kind) => {
  test.each([1, 2, 3, 7, 11, 16, 22, 48, 70, 128])('of 12 points at length %i is its definition', (length) => {
    const [x, attrs] = [randomTensor([1, 12, parts], 'float64'), { ...kind, length }];
    expectResult((x) => topi.dft(x, attrs), [x], direct(x, attrs), EXACT);
  });

  test.each([2, 9, 20])('of a free number of points, %i, is its definition', (points) => {
    const x = randomTensor([3, points, parts], 'float64');
    const length = kind.inverse && kind.onesided ? 2 * (points - 1) : points;
    expectResult((x) => topi.dft(x, kind), [x], direct(x, { ...kind, length }), EXACT);
  });
});

test('the first and the middle bin of a real signal are exactly real, also at a free length', async () => {
  const x = input('x', [1, te.size('n'), 1]);
  const model = await (await build({ inputs: [x], outputs: { y: topi.dft(x, { onesided: true }) } })).load();
  const { y } = await model.run({ x: tabulate([1, 16, 1], (_, n) => 100 + n, 'float32') });
  expect([y.data[1], y.data[17]]).toEqual([0, 0]);
  expect(y.data[16]).toBeCloseTo(-8, 2);
});

test('an axis in the middle is transformed as the last one is', () => {
  const x = randomTensor([2, 10, 3, 2]);
  const moved = (x) => topi.transpose(x, { axes: [0, 2, 1, 3] });
  const difference = (x) => topi.subtract(topi.dft(x, { axis: 1 }), moved(topi.dft(moved(x))));
  expectResult(
    difference,
    [x],
    tabulate(x.shape, () => 0),
  );
});

test('the work of a transform grows as n log n, at a smooth length and at a prime one', async () => {
  for (const length of [4000, 4001]) {
    const x = input('x', [1, length, 2]);
    const { groups } = await build({ inputs: [x], outputs: { y: topi.dft(x) } });
    expect(groups.reduce((total, { operations }) => total + operations, 0)).toBeLessThan(
      200 * length * Math.log2(length),
    );
  }
}, 60_000);

onBothTargets('transforms agree with the evaluator', (target) => {
  const [x, z] = [input('x', [2, te.size('n'), 1]), input('z', [te.size('n'), 3, 2])];
  const outputs = {
    frames: topi.stft(x, topi.cosineWindow({ length: 40 }), { step: 7 }),
    prime: topi.dft(z, { axis: 0, length: 13 }),
    real: topi.dft(z, { axis: 0, length: 36, inverse: true, onesided: true }),
    free: topi.dft(z, { axis: 0 }),
  };
  return expectRightOn(
    target,
    { inputs: [x, z], outputs },
    { dims: [{ n: 40 }, { n: 61 }], tolerance: { atol: 1e-4 } },
  );
});

test('a window is periodic, or ends as it starts', () => {
  expectResult(() => topi.cosineWindow({ length: 4 }), [], nested([0, 0.5, 1, 0.5]));
  expectResult(() => topi.cosineWindow({ length: 5, periodic: false }), [], nested([0, 0.5, 1, 0.5, 0]));
});

test.each([
  [() => topi.dft(input('x', [8, 3])), 'needs 1 or 2 parts of a number in the last axis, not 3'],
  [() => topi.dft(input('x', [8, 2]), { axis: -1 }), 'cannot transform the last axis'],
  [() => topi.dft(input('x', [8, 2]), { onesided: true }), 'needs a real signal'],
  [() => topi.dft(input('x', [8, 2]), { length: 0 }), 'cannot have a length of 0'],
  [() => topi.dft(input('x', [8, 2], 'int32')), 'needs floats, not int32'],
  [() => topi.stft(input('x', [1, 8, 1]), { step: 0 }), 'cannot have a step of 0'],
  [() => topi.stft(input('x', [1, 8, 1]), { step: 1, length: 20 }), 'cannot fit a frame of 20 into a signal of 8'],
  [
    () => topi.stft(input('x', [1, 8, 1]), input('w', [3]), { step: 1, length: 4 }),
    'needs window to have the shape [4]',
  ],
])('a wrong transform is refused: %#', (define, message) => expect(define).toThrow(message));
