import { evaluate, te, topi } from '../../index.ts';
import { nodesOf } from '../../ir/traverse.ts';
import { expectClose, nested } from '../support/tensors.ts';

/** The result for known sizes, which must also be the result when they are left free. */
function apply(operator, values, ...rest) {
  const x = values.data ? values : nested(values);
  const [fixed, free] = [x.shape, x.shape.map((_, i) => te.size(`d${i}`))].map((shape) => {
    const input = te.placeholder(shape, { name: 'x', dtype: x.dtype });
    return evaluate({ inputs: [input], outputs: { y: operator(input, ...rest) } }, { x }).y;
  });
  expectClose(free, fixed);
  return fixed;
}

const RAMP = [0, 1, 2, 3];

// biome-ignore format: a table
test.each([
  // On a ramp, linear interpolation gives the coordinate itself.
  [RAMP, { method: 'linear', sizes: [8] }, [0, 0.25, 0.75, 1.25, 1.75, 2.25, 2.75, 3]],
  [RAMP, { method: 'linear', sizes: [3], coordinates: 'align_corners' }, [0, 1.5, 3]],
  [RAMP, { method: 'linear', sizes: [1], coordinates: 'align_corners' }, [0]],
  [RAMP, { method: 'linear', sizes: [1] }, [1.5]],
  [RAMP, { method: 'linear', sizes: [1], coordinates: 'pytorch_half_pixel' }, [0]],
  [RAMP, { method: 'linear', scales: [0.625], coordinates: 'asymmetric' }, [0, 1.6]],
  [RAMP, { method: 'linear', scales: [0.625] }, [0.3, 1.9]],
  [RAMP, { method: 'linear', scales: [0.625], coordinates: 'half_pixel_symmetric' }, [0.7, 2.3]],
  [RAMP, { method: 'linear', sizes: [4], coordinates: 'tf_crop_and_resize', region: [0.5, 1.25], outside: 9 }, [1.5, 2.25, 3, 9]],
  [RAMP, { sizes: [2] }, [0, 2]],
  [RAMP, { sizes: [2], rounding: 'round_prefer_ceil' }, [1, 3]],
  [RAMP, { sizes: [6], coordinates: 'asymmetric', rounding: 'floor' }, [0, 0, 1, 2, 2, 3]],
  [RAMP, { sizes: [6], coordinates: 'asymmetric', rounding: 'ceil' }, [0, 1, 2, 2, 3, 3]],
  [RAMP, { scales: [0.5], coordinates: 'asymmetric' }, [0, 2]],
  [[0, 1], { scales: [3] }, [0, 0, 0, 1, 1, 1]],
  [[0, 1], { scales: [2], rounding: 'floor' }, [0, 0, 0, 1]],
  // On an impulse, a filter gives its own weights.
  [[0, 0, 0, 32, 0, 0], { method: 'cubic', scales: [2], coordinates: 'asymmetric' }, [0, 0, 0, -3, 0, 19, 32, 19, 0, -3, 0, 0]],
  [[0, 8, 0, 0], { method: 'linear', scales: [0.5], antialias: true }, [3, 1]],
  [[0, 7, 0, 0], { method: 'linear', sizes: [2], antialias: true, excludeOutside: true }, [3, 1]],
  [[[0, 2], [4, 6]], { method: 'linear', sizes: [3, 3], coordinates: 'align_corners' }, [[0, 1, 2], [2, 3, 4], [4, 5, 6]]],
  [[[0, 2], [4, 6]], { method: 'linear', sizes: [1], axes: [0] }, [[2, 4]]],
])('resizing %j with %j', (values, attrs, want) => {
  expectClose(apply(topi.resize, values, attrs), nested(want));
});

test('interpolated integers are rounded and saturate', () => {
  const got = apply(topi.resize, nested([0, 0, 255, 255], 'uint8'), {
    method: 'cubic',
    scales: [2],
    coordinates: 'asymmetric',
  });
  expectClose(got, nested([0, 0, 0, 128, 255, 255, 255, 255], 'uint8'));
});

test('a whole factor needs no table and no float', () => {
  const x = te.placeholder([te.size('h'), 5]);
  const y = topi.resize(x, { sizes: [te.size('h').mul(2), 15] });
  expect(y.op.inputs).toEqual([x]);
  expect(nodesOf(y.op.definition.values[0].indices).every(({ dtype }) => dtype === 'int32')).toBe(true);
});

// biome-ignore format: a table
test.each([
  [{}, [1, 3, 0]],
  [{ outside: 'border' }, [2, 3, 4]],
  [{ outside: 'reflection' }, [2, 3, 3]],
  [{ alignCorners: true }, [2, 3, 2]],
  [{ alignCorners: true, outside: 'reflection', method: 'nearest' }, [2, 2, 2]],
])('sampling at the edge, the centre and outside with %j', (attrs, want) => {
  const grid = te.constant(nested([[[-1], [0], [2]]]));
  expectClose(apply(topi.gridSample, [[[2, 4]]], grid, attrs), nested([[want]]));
});

test.each([false, true])('the grid of a mirror flips an image, with alignCorners %s', (alignCorners) => {
  const grid = topi.affineGrid(
    te.constant(
      nested([
        [
          [-1, 0, 0],
          [0, 1, 0],
        ],
      ]),
    ),
    { sizes: [2, 3], alignCorners },
  );
  const got = apply(
    topi.gridSample,
    [
      [
        [
          [1, 2, 3],
          [4, 5, 6],
        ],
      ],
    ],
    grid,
    { alignCorners },
  );
  expectClose(
    got,
    nested([
      [
        [
          [3, 2, 1],
          [6, 5, 4],
        ],
      ],
    ]),
  );
});
