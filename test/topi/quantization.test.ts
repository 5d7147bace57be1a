import { topi } from '../../index.ts';
import { applied, expectResult } from '../support/operators.ts';
import { nested } from '../support/tensors.ts';

test('quantize rounds halves to even before it adds the zero point, and saturates', () => {
  const operands = [nested([1, 3, 5, 1000, -1000]), nested(2), nested(1, 'int8')];
  expectResult(topi.quantize, operands, nested([1, 3, 3, 127, -128], 'int8'));
  expectResult(topi.quantize, operands.slice(0, 2), nested([0, 2, 2, 255, 0], 'uint8'));
});

test('a scale may serve a position along an axis, or a block', () => {
  const levels = nested(
    [
      [1, 2, 3],
      [4, 5, 255],
    ],
    'uint8',
  );
  const perRow = [levels, nested([1, 10]), nested([0, 5], 'uint8')];
  expectResult(
    (...all) => topi.dequantize(...all, { axis: 0 }),
    perRow,
    nested([
      [1, 2, 3],
      [-10, 0, 2500],
    ]),
  );
  const perBlock = [
    levels,
    nested([
      [1, 2],
      [3, 4],
    ]),
  ];
  expectResult(
    (...all) => topi.dequantize(...all, { blockSize: 2 }),
    perBlock,
    nested([
      [1, 2, 6],
      [12, 15, 1020],
    ]),
  );
  expect(() => applied(topi.dequantize, perRow)).toThrow('to have the shape [3]');
});

test.each([
  [[-20, 0, 490], [0, 10, 255], 2, 10],
  [[255, 510], [128, 255], 2, 0],
  [[0, 0], [0, 0], 1, 0],
])('the dynamic range of %j includes zero', (x, levels, scale, zero) => {
  expectResult(topi.dynamicQuantize, [nested(x)], [nested(levels, 'uint8'), nested(scale), nested(zero, 'uint8')]);
});

test('an integer product has zero points for rows and for columns, and narrows again', () => {
  const operands = [
    nested(
      [
        [255, 255],
        [1, 2],
      ],
      'uint8',
    ),
    nested(
      [
        [127, 1],
        [127, 3],
      ],
      'int8',
    ),
    nested([0, 1], 'uint8'),
    nested([-128, 1], 'int8'),
  ];
  const sums = nested(
    [
      [130050, 510],
      [255, 2],
    ],
    'int32',
  );
  expectResult(topi.matmulInteger, operands, sums);
  expectResult(
    (v) => topi.requantize(v, 0.1, 3),
    [sums],
    nested(
      [
        [255, 54],
        [29, 3],
      ],
      'uint8',
    ),
  );
});
