import { topi } from '../../../index.ts';
import { float, runNode } from '../../support/onnx.ts';
import { applied, elementsOf, tabulate } from '../../support/operators.ts';
import { expectClose, int64, nested, numbersOf, randomTensors } from '../../support/tensors.ts';

const grid = nested([
  [1, 5, 2],
  [6, 3, 4],
]);

test.each([
  ['CumSum', [grid, int64(1)], { reverse: 1 }, [8, 7, 2, 13, 7, 4]],
  ['CumProd', [grid, int64([0])], { exclusive: 1 }, [1, 1, 1, 1, 5, 2]],
  ['Einsum', [grid, grid], { equation: 'ij,ij->j' }, [37, 34, 20]],
  ['ReverseSequence', [grid, int64([2, 1, 2])], {}, [6, 5, 4, 1, 3, 2]],
  ['ScatterElements', [grid, int64([[1, 0]]), nested([[2, 3]])], { reduction: 'mul' }, [1, 15, 2, 12, 3, 4]],
  ['ScatterND', [grid, int64([[1]]), nested([[7, 0, 7]])], { reduction: 'max' }, [1, 5, 2, 7, 3, 7]],
  ['TensorScatter', [grid, nested([[8], [9]]), int64([4, 2])], { axis: 1, mode: 'circular' }, [1, 8, 2, 6, 3, 9]],
  ['TopK', [grid, int64([2])], { largest: 0 }, [1, 2, 3, 4]],
  ['QuantizeLinear', [grid, nested([2, -1])], { axis: 0, output_dtype: 3 }, [0, 2, 1, -6, -3, -4]],
  ['DequantizeLinear', [nested([0, 200], 'uint8'), nested([0.5]), nested([100], 'uint8')], {}, [-50, 50]],
  ['DynamicQuantizeLinear', [nested([0, 1, 5])], {}, [0, 51, 255]],
  ['MatMulInteger', [nested([[200, 3]], 'uint8'), nested([[-1], [2]], 'int8'), nested(1, 'uint8')], {}, [-195]],
  [
    'ConvInteger',
    [nested([[[1, 2, 3]]], 'uint8'), nested([[[2, 3]]], 'uint8'), undefined, nested(1, 'uint8')],
    {},
    [5, 8],
  ],
  [
    'RotaryEmbedding',
    [nested([[[1, 2, 3, 4]]]), nested([[1], [0]]), nested([[0], [1]]), int64([[1]])],
    { num_heads: 2 },
    [-2, 1, -4, 3],
  ],
])('%s', async (type, operands, attrs, want) => {
  expect(numbersOf((await runNode(type, operands, attrs, { opset: 26 })).y)).toEqual(want);
});

test('TopK has k as an attribute before opset 10', async () => {
  const { y, i } = await runNode('TopK', [grid], { k: 1 }, { opset: 9, outputs: ['y', 'i'] });
  expect([y, i]).toEqual([nested([[5], [6]]), int64([[1], [0]])]);
});

test('quantized products scale each column or filter by its own factor', async () => {
  const quantized = (levels, scale, zero) => [nested(levels, 'int8'), nested(scale), nested(zero, 'int8')];
  const output = [nested(2), nested(10, 'int8')];
  const product = [
    ...quantized([[3, 5]], 0.5, 1),
    ...quantized(
      [
        [1, 2],
        [3, 4],
      ],
      [2, 40],
      [0, 0],
    ),
    ...output,
  ];
  expect((await runNode('QLinearMatMul', product)).y).toEqual(nested([[17, 127]], 'int8'));
  const bias = nested([2, -22], 'int32');
  const convolution = [
    ...quantized([[[3, 5]]], 0.5, 1),
    ...quantized([[[1, 3]], [[2, 4]]], [2, 40], [0, 0]),
    ...output,
    bias,
  ];
  expect((await runNode('QLinearConv', convolution)).y).toEqual(nested([[[18], [-10]]], 'int8'));
});

test('Attention splits heads, extends its cache, and hides the keys that a short mask leaves out', async () => {
  const [q, k, v, pastKeys, pastValues] = randomTensors([1, 2, 8], [1, 2, 4], [1, 2, 4], [1, 1, 3, 4], [1, 1, 3, 4]);
  const attrs = { q_num_heads: 2, kv_num_heads: 1, is_causal: 1 };
  const mask = nested([0, 1, 1, 1], 'bool');
  const { y, keys } = await runNode('Attention', [q, k, v, mask, pastKeys, pastValues], attrs, {
    opset: 24,
    outputs: ['y', 'keys'],
  });

  const extended = (past, fresh) =>
    tabulate([1, 1, 5, 4], (b, h, j, d) => elementsOf(past)(b, h, j, d) ?? elementsOf(fresh)(b, j - 3, d));
  const heads = tabulate([1, 2, 2, 4], (b, h, i, d) => elementsOf(q)(b, i, 4 * h + d));
  const operands = [heads, extended(pastKeys, k), extended(pastValues, v), nested([0, 1, 1, 1, 0], 'bool')];
  const want = elementsOf(applied((...all) => topi.attention(...all, { causal: true, offset: 3 }), operands));
  expectClose(keys, operands[1]);
  expectClose(
    y,
    tabulate([1, 2, 8], (b, i, e) => want(b, e >> 2, i, e & 3)),
  );
});

test.each([
  ['RNN', 1],
  ['GRU', 3],
  ['LSTM', 4],
])('a bidirectional, batch-first %s has weights and a state for each direction', async (type, gates) => {
  const rows = 2 * gates;
  const [x, w, r, b, h] = randomTensors([3, 4, 5], [2, rows, 5], [2, rows, 2], [2, 2 * rows], [3, 2, 2]);
  const attrs = { direction: 'bidirectional', layout: 1, hidden_size: 2 };
  const { y, last } = await runNode(type, [x, w, r, b, undefined, h], attrs, { outputs: ['y', 'last'] });
  const oneWay = (d) =>
    applied(
      (x, w, r, b, h) => {
        const operands = [
          topi.take(w, d),
          topi.take(r, d),
          ...topi.split(topi.take(b, d), { sections: 2 }),
          topi.take(h, d, { axis: 1 }),
        ];
        return topi[type.toLowerCase()](topi.transpose(x, { axes: [1, 0, 2] }), ...operands, { reverse: d === 1 });
      },
      [x, w, r, b, h],
    ).map(elementsOf);
  const ways = [oneWay(0), oneWay(1)];
  expectClose(
    y,
    tabulate([3, 4, 2, 2], (n, t, d, j) => ways[d][0](t, n, j)),
  );
  expectClose(
    last,
    tabulate([3, 2, 2], (n, d, j) => ways[d][1](n, j)),
  );
});

test('activations take their parameters in turn, after the clip', async () => {
  const attrs = {
    direction: 'bidirectional',
    activations: ['Relu', 'Affine'],
    activation_alpha: float([3]),
    clip: float(2),
  };
  const { y } = await runNode('RNN', [nested([[[5]]]), nested([[[1]], [[-1]]]), nested([[[0]], [[0]]])], attrs);
  expect(numbersOf(y)).toEqual([2, -6]);
});
