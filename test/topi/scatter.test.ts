import { topi } from '../../index.ts';
import { applied, counting, expectResult } from '../support/operators.ts';
import { int64, nested } from '../support/tensors.ts';

const x = counting([2, 3]);

// biome-ignore format: a table
test.each([
  ['none', [10, 20, 30, 40], [[20, 1, 30], [3, 40, 5]]],
  ['add', [10, 20, 30, 40], [[30, 1, 32], [3, 44, 5]]],
  ['min', [-20, -10, 30, 1], [[-20, 1, 2], [3, 1, 5]]],
])('scatter_nd combines repeated positions by %s', (reduction, updates, want) => {
  const operands = [x, int64([[0, 0], [0, 0], [0, -1], [1, 1]]), nested(updates)];
  expect(applied((...all) => topi.scatterNd(...all, { reduction }), operands)).toEqual(nested(want));
});

test('scatters of elements and of slices', () => {
  const column = nested([[8], [9]]);
  expectResult(
    (...all) => topi.scatterElements(...all, { axis: 1 }),
    [x, int64([[2], [0]]), column],
    nested([
      [0, 1, 8],
      [9, 4, 5],
    ]),
  );
  const operands = [
    x,
    nested([
      [6, 7],
      [8, 9],
    ]),
    int64([0, 2]),
  ];
  expectResult(
    (...all) => topi.scatterSlice(...all, { axis: 1, circular: true }),
    operands,
    nested([
      [6, 7, 2],
      [9, 4, 8],
    ]),
  );
  expect(() => applied((...all) => topi.scatterSlice(...all, { axis: 1 }), operands)).toThrow('out of range');
});
