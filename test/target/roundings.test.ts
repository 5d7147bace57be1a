import { setFlagsFromString } from 'node:v8';
import { build, te, tensorOf, topi } from '../../index.ts';
import { hasRelaxedSimd } from '../../runtime/wasm/features.ts';
import { describeWith } from '../support/installed.ts';
import { input, numbersOf, randomInputs } from '../support/tensors.ts';

// Fusion computes a value again wherever it is needed, in vector loops, in scalar ones and in other kernels.

if (!hasRelaxedSimd()) setFlagsFromString('--experimental-wasm-relaxed-simd');

const FORMULAS = {
  product: (x) => topi.multiply(x, 0.3),
  affine: (x) => topi.add(topi.multiply(x, 0.3), 0.7),
  function: (x) => topi.exp(x),
  nested: (x) => topi.add(topi.tanh(topi.multiply(x, 0.3)), x),
};
const [ROWS, COLUMNS] = [40, 23];

async function run(graph, target, inputs, options) {
  const model = await (await build(graph, { target })).load({ emulate: true, ...options });
  return model.run(inputs).finally(() => model.dispose());
}

function roundsAlikeOn(target) {
  test.each(['float32', 'float64'])('a %s value minus the maximum of its row is 0 at the maximum', async (dtype) => {
    const inputs = Object.keys(FORMULAS).map((name) => input(name, [ROWS, COLUMNS], dtype));
    const outputs = inputs.map((x) => {
      const value = FORMULAS[x.name](x);
      return topi.add(value, topi.negative(topi.max(value, { axis: 1, keepdims: true })));
    });
    for (const gaps of Object.values(await run({ inputs, outputs: { ...outputs } }, target, randomInputs(inputs)))) {
      const rows = Array.from({ length: ROWS }, (_, i) => gaps.data.subarray(i * COLUMNS, (i + 1) * COLUMNS));
      expect(rows.map((row) => Math.max(...row))).toEqual(Array(ROWS).fill(0));
    }
  });

  test('a function gives the same bits in a scan as in a map', async () => {
    const x = input('x', [500]);
    const at = (i) => te.tanh(te.exp(x.at(i)).mul(0.3).add(0.1));
    const scanned = te.scan([500], (previous, t) => at(t).max(te.ifThenElse(t.gt(0), previous.at(t.sub(1)), 0).sub(9)));
    const got = await run(
      { inputs: [x], outputs: { scanned, mapped: te.compute([500], at) } },
      target,
      randomInputs([x]),
    );
    expect(got.scanned.data).toEqual(got.mapped.data);
  });

  test('the softmax of a scaled row that is masked throughout is uniform', async () => {
    const x = input('x', [2, te.size('n')]);
    const masked = { x: tensorOf('float32', [2, 8], Array(16).fill(-3.4e38)) };
    const { y } = await run({ inputs: [x], outputs: { y: topi.softmax(topi.multiply(x, 0.17677)) } }, target, masked);
    expect(numbersOf(y)).toEqual(Array(16).fill(0.125));
  });
}

describe('on wasm', () => roundsAlikeOn('wasm'));

describeWith('g++', 'on the CUDA emulator', () => {
  roundsAlikeOn('cuda');

  test('a product keeps its fused multiply-adds, unless contract is false', async () => {
    const [a, b] = [input('a', [8, 2]), input('b', [2, 8])];
    const near = 1 + 2 ** -12; // its square needs 25 bits
    const inputs = {
      a: tensorOf('float32', [8, 2], Array(8).fill([-1, near])),
      b: tensorOf('float32', [2, 8], [Array(8).fill(1), Array(8).fill(near)]),
    };
    const graph = { inputs: [a, b], outputs: { y: topi.matmul(a, b) } };
    expect((await run(graph, 'cuda', inputs)).y.data[0]).toBe(2 ** -11 + 2 ** -24);
    expect((await run(graph, 'cuda', inputs, { contract: false })).y.data[0]).toBe(2 ** -11);
  });
});
