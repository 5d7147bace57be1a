import { build, readGraph } from '../../../../index.ts';
import { float, node, onnxModel } from '../../../support/onnx.ts';
import { fed, modelOfNode, runBuilt, testAgainstOnnxRuntime, uniform } from '../../../support/onnx-peer.ts';
import { runOnOnnxRuntime } from '../../../support/onnx-runtime.ts';
import { onBothTargets } from '../../../support/targets.ts';
import { expectClose, int64, nested, randomTensor } from '../../../support/tensors.ts';

const int32 = (values) => nested(values, 'int32');
const HALF = { dtype: 'float16', tolerance: { atol: 4e-3, rtol: 4e-3 } };

/** Four heads of 16 over two heads of keys. `lengths` has each sequence's length after the step. */
function grouped({ tokens = 1, held = 5, lengths, total, pairs, packed, attrs, more = [], ...rest } = {}) {
  const { dtype = 'float32' } = rest;
  const after = lengths ?? Array(2).fill((held ?? 0) + tokens);
  const batch = after.length;
  const random = (shape, seed, free) => fed(randomTensor(shape, dtype, seed), free);
  const step = (width, seed) => random([batch, tokens, width], seed, [0, 1]);
  const past = (seed) => (held === null ? undefined : random([batch, 2, held, 16], seed, [0, 2]));
  const table = (seed) => pairs && randomTensor([20, pairs], dtype, seed);
  return {
    type: 'com.microsoft.GroupQueryAttention',
    operands: [
      ...(packed ? [step(128, 1), undefined, undefined] : [step(64, 1), step(32, 2), step(32, 3)]),
      past(4),
      past(5),
      fed(int32(after.map((length) => length - 1)), [0]),
      fed(int32(total ?? Math.max(...after))),
      table(6),
      table(7),
      ...more,
    ],
    attrs: { num_heads: 4, kv_num_heads: 2, do_rotary: Number(Boolean(pairs)), ...attrs },
    outputs: ['y', 'keys', 'values'],
    ...rest,
  };
}

const prompt = (options) => grouped({ tokens: 6, held: 0, ...options });
const _ = undefined;

describe('GroupQueryAttention', () => {
  testAgainstOnnxRuntime({
    'a prompt': prompt({ pairs: 8, onCuda: true }),
    'a prompt with no past': prompt({ held: null }),
    'a padded prompt': prompt({ lengths: [3, 6], pairs: 8 }),
    'a prompt with a window': prompt({ attrs: { local_window_size: 2 } }),
    'a prompt into a buffer': prompt({ held: 9, lengths: [6, 4] }),
    'a token': grouped({ pairs: 8, attrs: { scale: 0.4 } }),
    'a token in a padded batch': grouped({ lengths: [3, 6, 5], pairs: 8, onCuda: true }),
    'a token into a buffer': grouped({ held: 9, lengths: [7, 4], pairs: 8 }),
    'a second prompt': grouped({ tokens: 7, lengths: [12], pairs: 8, attrs: { local_window_size: 4 } }),
    'a packed input': grouped({ tokens: 3, lengths: [8], packed: true, pairs: 8 }),
    'interleaved pairs': grouped({ pairs: 8, attrs: { rotary_interleaved: 1 } }),
    'a window and a soft cap': grouped({ attrs: { local_window_size: 3, softcap: float(0.5) } }),
    'position ids': grouped({ pairs: 8, more: [fed(int64([[11], [2]]))] }),
    'position ids in a prompt': prompt({ tokens: 3, lengths: [3], pairs: 8, more: [fed(int64([[4, 5, 6]]))] }),
    'a bias': prompt({ more: [_, [1, 4, 6, 6]], attrs: { softcap: float(2) } }),
    'a bias that is shorter than the buffer': grouped({ held: 9, lengths: [7, 7], more: [_, [2, 1, 1, 7]] }),
    'a smooth softmax': prompt({ attrs: { smooth_softmax: 1 } }),
    'head sinks': grouped({ more: [_, _, uniform([4], 'float32', -3, 3)], onCuda: true }),
    'no causal mask': prompt({ lengths: [4, 6], attrs: { causal: 0 } }),
    'its scores': prompt({ attrs: { qk_output: 1 }, outputs: ['y', 'keys', 'values', 'scores'] }),
    'its weights': grouped({ attrs: { qk_output: 2 }, outputs: ['y', 'keys', 'values', 'weights'] }),
    float16: grouped({ pairs: 8, ...HALF }),
    'a partial rotation': {
      ...grouped({ pairs: 8 }),
      operands: grouped({ pairs: 8 }).operands.with(3, [2, 1, 5, 32]).with(4, [2, 1, 5, 32]),
      attrs: { num_heads: 2, kv_num_heads: 1, do_rotary: 1 },
    },
  });

  test.each([[[0, 6]], [[6, 8]]])(
    'the lengths %j fail the run, and touch nothing outside the cache',
    async (lengths) => {
      const { model, inputs } = modelOfNode(grouped({ lengths, total: 6 }), true);
      await expect(runBuilt(model, inputs)).rejects.toThrow('has an entry of seqlens_k that does not fit');
    },
  );
});

describe('layers of GroupQueryAttention with state', () => {
  const caches = (layers) => Array.from({ length: 2 * layers }, (_, i) => `${i >> 1}.${'kv'[i % 2]}`);
  const decoder = (layers) =>
    onnxModel({
      domains: ['com.microsoft'],
      inputs: {
        x0: ['batch', 'tokens', 64],
        kv: ['batch', 'tokens', 32],
        lasts: { dtype: 'int32', shape: ['batch'] },
        mask: ['batch', 'total'],
        ...Object.fromEntries(caches(layers).map((name) => [`past.${name}`, ['batch', 2, 'seen', 16]])),
      },
      initializers: {
        cos: randomTensor([40, 8]),
        sin: randomTensor([40, 8], 'float32', 2),
        one: int64(1),
        from: int64([0]),
        to: int64([32]),
        axis: int64([2]),
      },
      nodes: [
        node('Shape', ['mask'], 'shape'),
        node('Gather', ['shape', 'one'], 'length'),
        node('Cast', ['length'], 'total', { to: 6 }),
        ...Array.from({ length: layers }, (_, i) => [
          node('Slice', [`x${i}`, 'from', 'to', 'axis'], `k${i}`),
          node(
            'com.microsoft.GroupQueryAttention',
            [`x${i}`, `k${i}`, 'kv', `past.${i}.k`, `past.${i}.v`, 'lasts', 'total', 'cos', 'sin'],
            [`x${i + 1}`, `present.${i}.k`, `present.${i}.v`],
            { num_heads: 4, kv_num_heads: 2, do_rotary: 1 },
          ),
        ]).flat(),
      ],
      outputs: [`x${layers}`, ...caches(layers).map((name) => `present.${name}`)],
    });
  const built = async (layers, target) =>
    build(await readGraph(decoder(layers)), { target, state: { 'past.*': 'present.*' } });
  const step = (tokens, total, last = total - 1) => ({
    x0: randomTensor([1, tokens, 64], 'float32', total),
    kv: randomTensor([1, tokens, 32], 'float32', total + 1),
    lasts: int32([last]),
    mask: randomTensor([1, total]),
  });

  onBothTargets('a prompt and tokens after it are as in ONNX Runtime', async (target) => {
    const model = await (await built(2, target)).load({ emulate: true });
    let [want, total] = [{}, 0];
    for (const tokens of [9, 1, 1, 14, 1]) {
      total += tokens;
      const pasts = caches(2).map((name) => [`past.${name}`, want[`present.${name}`] ?? randomTensor([1, 2, 0, 16])]);
      want = await runOnOnnxRuntime(decoder(2), { ...step(tokens, total), ...Object.fromEntries(pasts) });
      expectClose((await model.run(step(tokens, total))).x2, want.x2, { atol: 1e-4 });
    }
    await expect(model.run(step(1, total + 1, 5))).rejects.toThrow('each sequence must fill all of it');
    expectClose((await model.getState())['past.1.k'], want['present.1.k'], { atol: 1e-4 });
    await model.dispose();
  });

  test('they grow their caches in place, and more of them need no more code', async () => {
    const [few, many] = [(await built(3)).manifest, (await built(6)).manifest];
    expect(many.states.filter(({ growth }) => growth)).toHaveLength(12);
    expect(many.functions).toHaveLength(few.functions.length);
  });
});

const flags = (shape) => fed(uniform(shape, 'int32', 0, 1.9));
const multiHead = (operands, attrs, rest) => ({
  type: 'com.microsoft.MultiHeadAttention',
  operands,
  attrs: { num_heads: 2, ...attrs },
  ...rest,
});
const [q, k, v] = [
  [2, 3, 8],
  [2, 5, 8],
  [2, 5, 12],
];
const cache = [2, 2, 4, 4];

describe('MultiHeadAttention', () => {
  testAgainstOnnxRuntime({
    'another sequence, with biases': multiHead([q, k, v, [28], _, [1, 2, 3, 5]], { scale: 0.3 }, { onCuda: true }),
    'keys that are in heads already': multiHead([q, cache, cache, [24]]),
    'a mask of lengths': multiHead([q, k, v, _, fed(int32([2, 4]))]),
    'a mask of keys': multiHead([q, k, v, _, flags([2, 5])], { mask_filter_value: float(-2) }),
    'a mask of queries and keys': multiHead([q, k, v, _, flags([2, 3, 5]), [2, 1, 3, 5]]),
    'a causal step after a past': multiHead(
      [q, q, q, _, _, _, cache, cache],
      { unidirectional: 1 },
      { outputs: ['y', 'k', 'v'] },
    ),
    'its scores': multiHead(
      [q, q, q, _, _, _, cache, cache],
      {},
      { outputs: ['y', 'k', 'v', 'scores'], declares: true },
    ),
    'one causal query of another sequence': multiHead([[2, 1, 8], k, v], { unidirectional: 1 }),
  });

  test('packed inputs, which ONNX Runtime takes only on a GPU, are the same as separate ones', async () => {
    const whole = randomTensor([2, 3, 2, 3, 4]);
    const parts = (kept, shape) => ({
      ...whole,
      shape,
      data: whole.data.filter((_, i) => kept.includes((i >> 2) % 3)),
    });
    const run = async (operands) => {
      const { model, inputs } = modelOfNode(multiHead(operands.map((operand) => fed(operand))));
      return (await runBuilt(model, inputs)).y;
    };
    const separate = await run([0, 1, 2].map((i) => parts([i], q)));
    expectClose(await run([whole]), separate);
    expectClose(await run([parts([0], q), parts([1, 2], [2, 3, 2, 2, 4])]), separate);
  });
});

const projecting = (others, attrs, rest, width = 24) => ({
  type: 'com.microsoft.Attention',
  operands: [[2, 3, 7], randomTensor([7, width]), randomTensor([width]), ...others],
  attrs: { num_heads: 2, ...attrs },
  ...rest,
});

describe('Attention', () => {
  testAgainstOnnxRuntime({
    'no mask': projecting([]),
    'values of another size': projecting([_, _, [2, 2, 3, 3]], { qkv_hidden_sizes: [8, 8, 12], scale: 0.7 }, {}, 28),
    'the ends of sequences': projecting([fed(int32([2, 3]))], {}, { onCuda: true }),
    'their ends and starts': projecting([fed(int32([2, 3, 0, 1]))]),
    'a mask and a past': projecting(
      [fed(uniform([2, 7], 'int32', 0.8, 1.9)), [2, ...cache]],
      { unidirectional: 1 },
      { outputs: ['y', 'present'] },
    ),
    QAttention: {
      type: 'com.microsoft.QAttention',
      operands: [
        fed(uniform([2, 3, 7], 'uint8', 0, 128)),
        uniform([7, 24], 'int8', -128, 128),
        randomTensor([24]),
        nested(0.01),
        uniform([24], 'float32', 0.005, 0.01),
        fed(int32([2, 3])),
        nested(60, 'uint8'),
        nested(2, 'int8'),
      ],
      attrs: { num_heads: 2 },
    },
  });
});

const rotary = (x, positions, pairs, attrs, rest = {}) => ({
  type: 'com.microsoft.RotaryEmbedding',
  operands: [x, fed(int64(positions)), ...[1, 2].map((seed) => randomTensor([9, pairs], rest.dtype, seed))],
  attrs,
  ...rest,
});
const positions = [
  [4, 0, 8],
  [1, 2, 3],
];

describe('RotaryEmbedding', () => {
  testAgainstOnnxRuntime({
    'heads side by side': rotary([2, 3, 16], positions, 4, {}, { onCuda: true }),
    'one head after another': rotary([2, 5, 3, 8], positions, 4, { interleaved: 1 }),
    'a first position': rotary([2, 3, 16], [5], 4),
    'a part of each head': rotary([2, 3, 16], positions, 2, { num_heads: 2, rotary_embedding_dim: 4 }),
    float16: rotary([2, 3, 16], positions, 4, {}, HALF),
  });
});
