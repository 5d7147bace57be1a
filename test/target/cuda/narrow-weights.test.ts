import { build, readGraph } from '../../../index.ts';
import { describeWith } from '../../support/installed.ts';
import { node, onnxModel } from '../../support/onnx.ts';
import { randomBytes, randomNarrow, uniform } from '../../support/onnx-peer.ts';
import { runOnOnnxRuntime } from '../../support/onnx-runtime.ts';
import { expectClose, randomTensor } from '../../support/tensors.ts';

const [K, N] = [160, 192];
const scales = (shape, dtype = 'float32') => uniform(shape, dtype, -0.02, 0.02);
const product = (weights) => node('MatMul', ['x', weights], 'y');

function blocks({ bits = 4, size = 32, dtype = 'float32', zeros, level = 0 }) {
  const count = Math.ceil(K / size);
  const attrs = { K, N, bits, block_size: size, accuracy_level: level };
  return {
    dtype,
    initializers: {
      w: randomBytes([N, count, (size * bits) / 8]),
      s: scales([N, count], dtype),
      ...(zeros && { z: randomBytes([N, Math.ceil((count * bits) / 8)]) }),
    },
    nodes: [node('com.microsoft.MatMulNBits', ['x', 'w', 's', ...(zeros ? ['z'] : [])], 'y', attrs)],
  };
}

const FORMATS = {
  '4 bits with zero points, at accuracy_level 4': blocks({ zeros: true, level: 4 }),
  '4 bits in float16, with a short last block': blocks({ size: 64, dtype: 'float16', zeros: true }),
  '8 bits in blocks': blocks({ bits: 8 }),
  'blocks of int4': {
    initializers: { w: randomNarrow([K, N], 'int4'), s: scales([K / 32, N]), z: randomNarrow([K / 32, N], 'int4') },
    nodes: [node('DequantizeLinear', ['w', 's', 'z'], 'v', { axis: 0, block_size: 32 }), product('v')],
  },
  float16: {
    initializers: { w: scales([K, N], 'float16') },
    nodes: [node('Cast', ['w'], 'v', { to: 1 }), product('v')],
  },
  'int4 that is also a table of embeddings': {
    initializers: { w: randomNarrow([N, K], 'int4'), s: scales([N, K / 32]) },
    nodes: [
      node('DequantizeLinear', ['w', 's'], 'v', { axis: 1, block_size: 32 }),
      node('ArgMax', ['x'], 'ids', { axis: 1, keepdims: 0 }),
      node('Gather', ['v', 'ids'], 'embedded'),
      node('Transpose', ['v'], 't'),
      node('MatMul', ['embedded', 't'], 'y'),
    ],
  },
};

const modelOf = ({ dtype = 'float32', ...spec }, rows) =>
  onnxModel({ opset: 21, domains: ['com.microsoft'], inputs: { x: { dtype, shape: [rows, K] } }, ...spec });

describeWith('g++', 'narrow weights', () => {
  describe.each([1, 'rows'])('with %s for its rows', (rows) => {
    test.each(Object.entries(FORMATS))('a product widens %s as it loads them', async (_, format) => {
      const model = modelOf(format, rows);
      const artifact = await build(await readGraph(model), { target: 'cuda' });
      const oneRow = await build(await readGraph(model, { shapes: { x: [1, K] } }), { target: 'cuda' });
      expect(oneRow.manifest.scratchBytes).toBeLessThan(K * N);
      const built = await artifact.load({ emulate: true });
      for (const count of rows === 1 ? [1] : [1, 37]) {
        const inputs = { x: randomTensor([count, K], format.dtype) };
        const tolerance = { atol: format.dtype === 'float16' ? 5e-3 : 1e-3 };
        expectClose((await built.run(inputs)).y, (await runOnOnnxRuntime(model, inputs)).y, tolerance);
      }
      await built.dispose();
    });
  });

  test.each([1, 64])('4-bit weights are read in whole sectors for %i rows', async (rows) => {
    const artifact = await build(await readGraph(modelOf(blocks({}), rows)), { target: 'cuda' });
    const built = await artifact.load({ emulate: true });
    const [{ accesses }] = await built
      .count({ x: randomTensor([rows, K]) }, { archs: [] })
      .finally(() => built.dispose());
    const total = (key) => accesses.reduce((sum, each) => sum + (each.memory === 'global' ? each[key] : 0), 0);
    expect(total('needed') / total('spent')).toBeGreaterThan(0.8);
  });
});
