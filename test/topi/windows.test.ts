import fc from 'fast-check';
import { topi } from '../../index.ts';
import { fuzz } from '../support/fuzz.ts';
import { applied, elementsOf, expectResult, indicesOf, sumOver, tabulate } from '../support/operators.ts';
import { nested, randomTensor } from '../support/tensors.ts';

const small = (max) => fc.integer({ min: 1, max });
const axis = fc
  .record({ size: small(6), taps: small(3), stride: small(3), dilation: small(2), before: fc.nat(2), after: fc.nat(2) })
  .filter(({ size, taps, dilation, before, after }) => before + size + after > (taps - 1) * dilation);
const axes = fc.array(axis, { minLength: 1, maxLength: 3 });

function geometry(list, ceilMode = false) {
  const all = (key) => list.map((each) => each[key]);
  const extents = list.map(({ size, taps, stride, dilation, before, after }) => {
    const steps = (before + size + after - (taps - 1) * dilation - 1) / stride;
    let count = (ceilMode ? Math.ceil(steps) : Math.floor(steps)) + 1;
    while (ceilMode && (count - 1) * stride >= before + size) count--;
    return count;
  });
  return {
    sizes: all('size'),
    window: all('taps'),
    extents,
    attrs: { strides: all('stride'), dilation: all('dilation'), padding: [...all('before'), ...all('after')] },
    place: (position, tap) =>
      list.map(({ stride, dilation, before }, i) => position[i] * stride + tap[i] * dilation - before),
  };
}

test('convolutions of each rank agree with plain loops', async () => {
  await fuzz(
    fc.property(axes, small(2), small(2), (list, groups, depth) => {
      const { sizes, window, extents, attrs, place } = geometry(list);
      const operands = [
        randomTensor([1, groups * depth, ...sizes]),
        randomTensor([2 * groups, depth, ...window], 'float32', 2),
      ];
      const [x, w] = operands.map(elementsOf);
      const want = tabulate([1, 2 * groups, ...extents], (n, f, ...position) =>
        sumOver(
          [depth, ...window],
          (c, ...tap) => (x(n, (f >> 1) * depth + c, ...place(position, tap)) ?? 0) * w(f, c, ...tap),
        ),
      );
      expectResult((...all) => topi[`conv${list.length}d`](...all, { ...attrs, groups }), operands, want);
    }),
    30,
  );
});

test('pooling of each rank agrees with plain loops', async () => {
  await fuzz(
    fc.property(axes, fc.boolean(), fc.boolean(), (list, ceilMode, countIncludePad) => {
      const { sizes, window, extents, attrs, place } = geometry(list, ceilMode);
      const image = randomTensor([1, 1, ...sizes]);
      const x = elementsOf(image);
      const pooled = (combine) =>
        tabulate([1, 1, ...extents], (n, c, ...position) => {
          const places = indicesOf(window).map((tap) => place(position, tap));
          const padded = places.filter((at) => at.every((i, k) => i < sizes[k] + list[k].after));
          return combine(
            places.flatMap((at) => x(n, c, ...at) ?? []),
            padded.length,
          );
        });
      const all = { ...attrs, poolSize: window, ceilMode, countIncludePad };
      expectResult(
        (v) => ['max', 'avg'].map((kind) => topi[`${kind}Pool${list.length}d`](v, all)),
        [image],
        [
          pooled((inside) => Math.max(...inside)),
          pooled((inside, padded) => inside.reduce((a, b) => a + b, 0) / (countIncludePad ? padded : inside.length)),
        ],
      );
    }),
    60,
  );
});

test.each([false, true])('a window or channels that do not fit are refused (symbolic: %s)', (symbolic) => {
  const image = randomTensor([1, 2, 3, 3]);
  expect(() => applied((v) => topi.maxPool2d(v, { poolSize: 4 }), [image], { symbolic })).toThrow(
    'cannot fit a window of 4',
  );
  expect(() => applied(topi.conv2d, [image, randomTensor([1, 3, 1, 1])], { symbolic })).toThrow('2 is not 3');
});

test('an integer convolution pads with the zero point', () => {
  const operands = [
    nested([[[255, 0]]], 'uint8'),
    nested([[[-128, 127]]], 'int8'),
    nested(5, 'uint8'),
    nested(-1, 'int8'),
  ];
  expectResult(
    (...all) => topi.convInteger(...all, { padding: 1 }),
    operands,
    nested([[[32000, -32390, 635]]], 'int32'),
  );
});
