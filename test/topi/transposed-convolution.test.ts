import fc from 'fast-check';
import { evaluate, te, tensorOf, topi } from '../../index.ts';
import { isConstant } from '../../ir/construct.ts';
import { stagesOf } from '../../te/definition.ts';
import { fuzz } from '../support/fuzz.ts';
import { indicesOf } from '../support/operators.ts';
import { expectClose, numbersOf, randomTensor } from '../support/tensors.ts';

const flat = (at, shape) => at.reduce((position, index, i) => position * shape[i] + index, 0);

/** Adds each input's share to the outputs that it reaches. */
function byScattering(x, w, groups, axes) {
  const extents = axes.map(
    (a) => (a.extent - 1) * a.stride + (a.taps - 1) * a.dilation + 1 - a.before - a.after + a.extra,
  );
  const shape = [x.shape[0], w.shape[1] * groups, ...extents];
  const sums = indicesOf(shape).map(() => 0);
  for (const [n, c, ...at] of indicesOf(x.shape)) {
    for (const [f, ...tap] of indicesOf(w.shape.slice(1))) {
      const to = axes.map((a, i) => at[i] * a.stride + tap[i] * a.dilation - a.before);
      if (to.some((index, i) => index < 0 || index >= extents[i])) continue;
      const filter = Math.floor((c * groups) / x.shape[1]) * w.shape[1] + f;
      sums[flat([n, filter, ...to], shape)] +=
        x.data[flat([n, c, ...at], x.shape)] * w.data[flat([c, f, ...tap], w.shape)];
    }
  }
  return tensorOf('float32', shape, sums);
}

test('it agrees with scattering, for any strides, dilation and padding, and for free sizes', () => {
  const from = (min, max) => fc.integer({ min, max });
  const axis = fc.record({
    extent: from(2, 3),
    taps: from(1, 5),
    stride: from(1, 4),
    dilation: from(1, 4),
    before: from(0, 1),
    after: from(0, 1),
    extra: from(0, 2),
  });
  const property = fc.property(
    fc.array(axis, { minLength: 1, maxLength: 2 }),
    from(1, 2),
    fc.boolean(),
    (axes, groups, isFree) => {
      const all = (key) => axes.map((each) => each[key]);
      const [x, w] = [
        randomTensor([1, 2 * groups, ...all('extent')]),
        randomTensor([2 * groups, 2, ...all('taps')], 'float32', 2),
      ];
      const input = te.placeholder(
        x.shape.map((extent, i) => (isFree ? te.size(`d${i}`) : extent)),
        { name: 'x' },
      );
      const attrs = {
        groups,
        strides: all('stride'),
        dilation: all('dilation'),
        padding: [...all('before'), ...all('after')],
        outputPadding: all('extra'),
      };
      const y = topi[`conv${axes.length}dTranspose`](input, te.constant(w), attrs);
      expectClose(evaluate({ inputs: [input], outputs: { y } }, { x }).y, byScattering(x, w, groups, axes));
    },
  );
  fuzz(property, 60);
});

test('its sums have no guards, and use each weight once for each row', () => {
  const y = topi.conv2dTranspose(te.placeholder([1, 1, 8, 8]), te.placeholder([1, 1, 3, 3]), { strides: 2 });
  const sums = stagesOf([y]).filter(({ definition }) => definition.reduction);
  const productsPerRow = sums.map(({ shape, definition: { reduction } }) =>
    [shape[3], shape[5], ...reduction.axes.map(({ extent }) => extent)].reduce((count, { value }) => count * value, 1),
  );
  expect(productsPerRow.sort()).toEqual([1, 2, 2, 4]);
  expect(sums.every(({ definition }) => isConstant(definition.reduction.where, 1))).toBe(true);
});

test('an infinite input reaches only the outputs under its window', () => {
  const [x, w] = [
    [Infinity, 1],
    [1, 1, 1],
  ].map((values) => te.constant(tensorOf('float32', [1, 1, values.length], values)));
  const y = topi.conv1dTranspose(x, w, { strides: 2 });
  expect(numbersOf(evaluate({ inputs: [], outputs: { y } }, {}).y)).toEqual([Infinity, Infinity, Infinity, 1, 1]);
});
