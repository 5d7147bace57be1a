import { TensorProto_DataType } from 'onnx-buf';
import { tensorOf } from '../../ir/tensor-of.ts';
import { OnnxWriter } from '../wasm/onnx-writer.ts';
import { BLOCK, EPSILON, type Matrix, ROTARY_BASE, SHAPE, type Weights } from './weights.ts';

/**
 * The decoder in the operators that onnxruntime-genai uses. It takes `tokens`, a `mask` of ones for them and all
 * before, and `past.*`. It gives `present.*`, and the `logits` after the last token.
 */
export function onnxOf({ embeddings, layers }: Weights, accuracyLevel: number): Uint8Array {
  const { width, heads, keyHeads, head, positions } = SHAPE;
  const writer = new OnnxWriter();
  const floats = (shape: number[], data: Float32Array): string => writer.constant({ dtype: 'float32', shape, data });
  const stored = ({ rows, columns, codes, scales }: Matrix, shape: number[]): string[] => [
    writer.constant({ dtype: 'uint8', shape: [rows, ...shape], data: codes }),
    floats([rows, columns / BLOCK], scales),
  ];
  const product = (x: string, w: Matrix, names: number | string[] = 1): string => {
    const attributes = { K: w.columns, N: w.rows, bits: 4, block_size: BLOCK, accuracy_level: accuracyLevel };
    return writer.nodes(
      names,
      'com.microsoft.MatMulNBits',
      [x, ...stored(w, [w.columns / BLOCK, BLOCK / 2])],
      attributes,
    )[0];
  };
  const normalised = (x: string): string =>
    writer.node('SimplifiedLayerNormalization', [x, floats([width], new Float32Array(width).fill(1))], {
      epsilon: EPSILON,
    });

  const pairs = head / 2;
  const angle = (i: number): number => Math.floor(i / pairs) * ROTARY_BASE ** (-(i % pairs) / pairs);
  const tables = [Math.cos, Math.sin].map((f) =>
    floats(
      [positions, pairs],
      Float32Array.from({ length: positions * pairs }, (_, i) => f(angle(i))),
    ),
  );
  const mask = writer.declare('mask', 'int64', [1, 'total']);
  const one = (shape: number[]): string => writer.constant(tensorOf('int64', shape, [1]));
  const lengths = [
    writer.node('Sub', [writer.node('ReduceSum', [mask, one([1])], { keepdims: 0 }), one([1])]),
    writer.node('Gather', [writer.node('Shape', [mask]), one([])]),
  ].map((length) => writer.node('Cast', [length], { to: TensorProto_DataType.INT32 }));
  const [table, scales] = stored(embeddings, [width / 2]);
  let x = writer.node(
    'com.microsoft.GatherBlockQuantized',
    [table, writer.declare('tokens', 'int64', [1, 'new']), scales],
    { block_size: BLOCK },
  );
  const outputs = ['logits'];
  for (const [i, layer] of layers.entries()) {
    const caches = ['key', 'value'].map((kind) => `${i}.${kind}`);
    const past = caches.map((name) => writer.declare(`past.${name}`, 'float32', [1, keyHeads, 'seen', head]));
    const present = caches.map((name) => `present.${name}`);
    const before = normalised(x);
    const [attended] = writer.nodes(
      [`attention.${i}`, ...present],
      'com.microsoft.GroupQueryAttention',
      [...[layer.q, layer.k, layer.v].map((w) => product(before, w)), ...past, ...lengths, ...tables],
      { num_heads: heads, kv_num_heads: keyHeads, do_rotary: 1, rotary_interleaved: 1 },
    );
    outputs.push(...present);
    x = writer.node('Add', [x, product(attended, layer.output)]);
    const between = normalised(x);
    const gate = product(between, layer.gate);
    const swish = writer.node('Mul', [gate, writer.node('Sigmoid', [gate])]);
    x = writer.node('Add', [x, product(writer.node('Mul', [swish, product(between, layer.up)]), layer.down)]);
  }
  const last = writer.node('Gather', [x, writer.constant(tensorOf('int64', [1], [-1]))], { axis: 1 });
  product(normalised(last), embeddings, ['logits']);
  return writer.bytes(outputs);
}
