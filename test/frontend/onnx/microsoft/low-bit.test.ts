import { statSync } from 'node:fs';
import { join } from 'node:path';
import { shareCommonStages } from '../../../../graph/common-stages.ts';
import { build, readGraph, tensorOf } from '../../../../index.ts';
import { stagesOf } from '../../../../te/definition.ts';
import { temporaryFolder } from '../../../support/folders.ts';
import { importModel, node, onnxModel, typeCode } from '../../../support/onnx.ts';
import {
  expectAsOnOnnxRuntime,
  fed,
  modelOfNode,
  randomBytes,
  randomNarrow,
  runBuilt,
  testAgainstOnnxRuntime,
  uniform,
} from '../../../support/onnx-peer.ts';
import { tabulate } from '../../../support/operators.ts';
import { int64, nested, numbersOf, randomTensor } from '../../../support/tensors.ts';

const scales = (shape, dtype = 'float32') => uniform(shape, dtype, -0.05, 0.05);
const HALF = { dtype: 'float16', tolerance: { atol: 2e-3, rtol: 2e-3 } };

function product({ K = 64, N = 5, bits = 4, block = 32, rows = [2, 3], zeros, groups, bias, level = 0, ...rest } = {}) {
  const { dtype = 'float32' } = rest;
  const blocks = Math.ceil(K / block);
  const zeroPoints = {
    packed: randomBytes([N, Math.ceil((blocks * bits) / 8)]),
    float: uniform([N, blocks], dtype, 0, 2 ** bits),
  };
  const operands = [
    [...rows, K],
    randomBytes([N, blocks, (block * bits) / 8]),
    scales(rest.flat ? [N * blocks] : [N, blocks], dtype),
    zeroPoints[zeros],
    groups && tabulate([K], (k) => (7 * k) % blocks, 'int32'),
    bias && randomTensor([N], dtype),
  ];
  const attrs = { K, N, bits, block_size: block, accuracy_level: level };
  return { type: 'com.microsoft.MatMulNBits', operands, attrs, ...rest };
}

const lookUp = (table, scale, zero, attrs, rest) => ({
  type: 'com.microsoft.GatherBlockQuantized',
  operands: [
    table,
    fed(
      int64([
        [2, 0, -1],
        [1, 1, 2],
      ]),
    ),
    scale,
    zero,
  ],
  attrs: { block_size: 16, ...attrs },
  ...rest,
});

const dequantized = (type, shape, parameters, attrs, rest) => ({
  type: 'DequantizeLinear',
  operands: [randomNarrow(shape, type), fed(scales(parameters)), randomNarrow(parameters, type, 3)],
  attrs,
  opset: 25,
  ...rest,
});

testAgainstOnnxRuntime({
  MatMulNBits: product(),
  'MatMulNBits of one row, with flat scales': product({ rows: [1], flat: true }),
  'MatMulNBits of 2 bits': product({ bits: 2 }),
  'MatMulNBits of 2 bits with zero points': product({ bits: 2, K: 80, block: 16, zeros: 'packed' }),
  'MatMulNBits of 8 bits': product({ bits: 8, tolerance: { atol: 1e-3 } }),
  'MatMulNBits of 8 bits with zero points': product({ bits: 8, zeros: 'packed', tolerance: { atol: 1e-3 } }),
  'MatMulNBits with a short last block': product({ K: 77, zeros: 'packed', bias: true, onCuda: true }),
  'MatMulNBits with a block longer than a row': product({ K: 40, block: 128 }),
  'MatMulNBits with float zero points': product({ K: 96, zeros: 'float' }),
  'MatMulNBits with g_idx': product({ K: 96, zeros: 'float', groups: true }),
  'MatMulNBits in float16': product({ zeros: 'packed', bias: true, ...HALF }),
  'MatMulNBits at accuracy_level 4': product({ K: 96, level: 4, onCuda: true }),
  'MatMulNBits at accuracy_level 4, with a short last block': product({ K: 77, zeros: 'packed', level: 4 }),
  'GatherBlockQuantized of int4': lookUp(
    randomNarrow([4, 40], 'int4'),
    scales([4, 3]),
    undefined,
    {},
    { onCuda: true },
  ),
  'GatherBlockQuantized of uint4': lookUp(randomNarrow([3, 33], 'uint4'), scales([3, 3])),
  'GatherBlockQuantized along other axes': lookUp(
    randomNarrow([20, 3, 5], 'int4'),
    scales([2, 3, 5]),
    randomNarrow([2, 3, 5], 'int4'),
    { gather_axis: -2, quantize_axis: 0 },
  ),
  'GatherBlockQuantized in float16': lookUp(
    randomNarrow([4, 32], 'int4'),
    scales([4, 2], 'float16'),
    undefined,
    {},
    HALF,
  ),
  ...Object.fromEntries(
    [2, 4, 8].flatMap((bits) => {
      const [table, zeros] = [randomBytes([4, 6 * bits]), randomBytes([4, Math.ceil((3 * bits) / 8)])];
      const title = `GatherBlockQuantized of bytes with ${bits} bits`;
      return [
        [title, lookUp(table, scales([4, 3]), undefined, { bits })],
        [`${title} and zero points`, lookUp(table, scales([4, 3]), zeros, { bits })],
      ];
    }),
  ),
  'DequantizeLinear of blocks of int4': dequantized(
    'int4',
    [7, 6],
    [2, 6],
    { axis: 0, block_size: 4 },
    { onCuda: true },
  ),
  'DequantizeLinear of odd rows of uint4': dequantized('uint4', [3, 5], [3, 3], { block_size: 2 }),
  'DequantizeLinear of int2': dequantized('int2', [3, 8], [8], {}),
  'DequantizeLinear of uint2': dequantized('uint2', [3, 3], [], {}),
});

test('a block that is rounded to bytes keeps its zeros, and passes on a NaN or an infinity', async () => {
  const { model } = modelOfNode(product({ rows: [3], N: 2, level: 4 }));
  const x0 = tabulate([3, 64], (row, k) => (k === 40 ? [0, Number.NaN, Infinity][row] : 0));
  expect(numbersOf((await runBuilt(model, { x0 })).y).map(Math.abs)).toEqual([0, 0, ...Array(4).fill(Number.NaN)]);
});

test('products of one input round it once', async () => {
  const { operands, attrs } = product({ level: 4 });
  const reductionsFor = async (outputs) => {
    const initializers = {
      w: operands[1],
      ...Object.fromEntries(outputs.map((y, i) => [`${y}s`, uniform([5, 2], 'float32', 0, 1, i + 1)])),
    };
    const nodes = outputs.map((y) => node('com.microsoft.MatMulNBits', ['x', 'w', `${y}s`], y, attrs));
    const graph = await importModel({
      domains: ['com.microsoft'],
      inputs: { x: ['n', 64] },
      initializers,
      nodes,
      outputs,
    });
    return stagesOf([...shareCommonStages(graph).outputs.values()]).filter(({ definition }) => definition.reduction)
      .length;
  };
  expect(await reductionsFor(['a', 'b', 'c'])).toBe(4);
});

test.each([
  ['MatMulNBits', () => modelOfNode(product({ K: 256, N: 256 }), true).model],
  [
    'DequantizeLinear before MatMul',
    () =>
      onnxModel({
        inputs: { x: ['n', 256] },
        initializers: { w: randomNarrow([256, 256], 'int4'), s: scales([8, 256]) },
        nodes: [
          node('DequantizeLinear', ['w', 's'], 'v', { axis: 0, block_size: 32 }),
          node('MatMul', ['x', 'v'], 'y'),
        ],
      }),
  ],
])('the weights of %s stay at 4 bits in a build', async (_, model) => {
  const folder = temporaryFolder();
  await (await build(await readGraph(model()))).write(folder);
  expect(statSync(join(folder, 'weights.bin')).size).toBeLessThan(0.7 * 256 * 256);
});

describe('narrow integers inside a model', () => {
  const quantized = (type, attrs = {}) =>
    node('QuantizeLinear', ['x', 's'], 'q', { output_dtype: typeCode(type), ...attrs });
  const spec = (nodes, initializers) => ({
    opset: 25,
    inputs: { x: [3, 4] },
    initializers: { s: nested(0.1), ...initializers },
    nodes,
  });

  test.each(['int4', 'uint4', 'int2', 'uint2'])('%s saturates, and keeps its width when it is moved', async (type) => {
    const nodes = [
      node('Constant', [], 'z', { value: { type: 4, t: randomNarrow([], type, 5) } }),
      node('QuantizeLinear', ['x', 's', 'z'], 'q'),
      node('DequantizeLinear', ['q', 's', 'z'], 'y'),
    ];
    const inputs = { x: uniform([3, 4], 'float32', -2, 2) };
    await expectAsOnOnnxRuntime({ model: onnxModel(spec(nodes)), inputs });
    const moved = [
      quantized(type),
      node('Identity', ['q'], 'i'),
      node('Transpose', ['i'], 't'),
      node('Cast', ['t'], 'y', { to: typeCode('int32') }),
    ];
    const { y } = await runBuilt(onnxModel(spec(moved)), { x: tabulate([3, 4], (i) => 99 * (i - 1)) });
    const span = 2 ** type.at(-1);
    expect(numbersOf(y).slice(0, 3)).toEqual(type[0] === 'u' ? [0, 0, span - 1] : [-span / 2, 0, span / 2 - 1]);
  });

  test('their bytes may be listed', async () => {
    const w = { dataType: typeCode('int4'), dims: [3n], int32Data: [0x8f, 0x07] };
    const { y } = await runBuilt(onnxModel(spec([node('DequantizeLinear', ['w', 's'], 'y')], { w, s: nested(1) })), {
      x: tensorOf('float32', [3, 4], Array(12).fill(0)),
    });
    expect(numbersOf(y)).toEqual([-1, -8, 7]);
  });

  const branch = { nodes: [node('Identity', ['q'], 'r')], outputs: ['r'] };
  test.each([
    [[node('Identity', ['q'], 'y')], 'the output "y" is a tensor of 4-bit integers; widen it first'],
    [[node('Add', ['q', 'q'], 'y')], 'cannot take a tensor of 4-bit integers as its input 1'],
    [[node('CastLike', ['x', 'q'], 'y')], 'cannot take a tensor of 4-bit integers as its input 2'],
    [[node('Cast', ['x'], 'y', { to: typeCode('int4') })], 'int4 is not supported, except in constants'],
    [[node('If', ['c'], 'y', { then_branch: branch, else_branch: branch })], 'gives a tensor of 4-bit integers'],
  ])('what would lose their width is refused: %#', async (nodes, message) => {
    await expect(importModel(spec([quantized('int4'), ...nodes], { c: nested(1, 'bool') }))).rejects.toThrow(message);
  });

  test('they cannot be an input', async () => {
    const inputs = { x: { dtype: 'uint4', shape: [4] } };
    await expect(importModel({ ...spec([node('DequantizeLinear', ['x', 's'], 'y')]), inputs })).rejects.toThrow(
      'input "x": the element type uint4 is not supported',
    );
  });
});
