import { te, topi } from '../../index.ts';
import { input } from './tensors.ts';

// Quantised formats as users write them. Scales are powers of two and inputs whole numbers, so results are exact.

const integers = (dice, dtype, shape, least, most) =>
  te.constant(dice.tensor(dtype, shape, { least, most, specials: false }));

/** Fields of `bits` bits in the integers of a `[columns, …]` constant. `place(k)` gives an element and a field of it. */
function fields(dice, [columns, depth], dtype, bits, place) {
  const size = dtype === 'uint8' ? 8 : 32;
  const count = Math.ceil(depth / 64) * ((64 * bits) / size);
  const stored = integers(dice, dtype, [columns, count], ...(size === 8 ? [0, 255] : [-(2 ** 31), 2 ** 31 - 1]));
  return (n, k) => {
    const [element, field] = place(k, size / bits);
    const shifted = stored.at(n, element).shiftRight(field.mul(bits).cast(dtype));
    return shifted.and(2 ** bits - 1).cast('int32');
  };
}

const inOrder = (k, count) => [k.floorDiv(count), k.floorMod(count)];
/** As in GGUF: the low nibbles of 16 bytes, and then their high ones. */
const byHalves = (k) => [k.floorDiv(32).mul(16).add(k.floorMod(16)), k.floorMod(32).floorDiv(16)];

const bytes =
  (dtype, least, most) =>
  (dice, [columns, depth]) => {
    const stored = integers(dice, dtype, [depth, columns], least, most);
    return (n, k) => stored.at(k, n).cast('int32');
  };

/** Each gives the `int32` code of a weight. */
export const CODES = {
  nibbles: (dice, shape) => fields(dice, shape, 'uint8', 4, inOrder),
  gguf: (dice, shape) => fields(dice, shape, 'uint8', 4, byHalves),
  words: (dice, shape) => fields(dice, shape, 'int32', 4, inOrder),
  crumbs: (dice, shape) => fields(dice, shape, 'uint8', 2, inOrder),
  bits: (dice, shape) => fields(dice, shape, 'int32', 1, inOrder),
  ternary: bytes('int8', -1, 1),
  signedNibbles: bytes('int8', -8, 7),
  sixBits: bytes('int8', -32, 31),
  int8: bytes('int8', -128, 127),
  uint8: bytes('uint8', 0, 255),
};

/** A power of two for each `size` elements of each row. */
function blockScales(dice, rows, depth, size, dtype = 'float32') {
  const shape = [...rows, Math.ceil(depth / size)];
  const data = dice.tensor('float32', shape, { least: -1, most: 1, specials: false }).data.map((power) => 2 ** power);
  return topi.cast(te.constant({ dtype: 'float32', shape, data }), { dtype });
}

/** Each makes a weight of a code, a scale, and another small integer of its block. */
export const DECODINGS = {
  scaled: (code, scale) => code.cast('float32').mul(scale),
  centred: (code, scale) => code.sub(8).cast('float32').mul(scale),
  centredAsFloats: (code, scale) => scale.mul(code.cast('float32').sub(8)),
  zeroPoints: (code, scale, zero) => code.sub(zero.cast('int32')).cast('float32').mul(scale),
  minimums: (code, scale, least) => code.cast('float32').mul(scale).add(least.cast('float32')),
  table: (code, scale, _, table) => table.at(code.and(15)).mul(scale),
};

export const randomFormat = (dice) => ({
  block: dice.pick([4, 16, 24, 32, 32, 32, 64, 512]),
  codes: dice.pick(Object.keys(CODES)),
  decoding: dice.pick(Object.keys(DECODINGS)),
  scaleType: dice.pick(['float32', 'float16']),
});

/** A `[columns, depth]` tensor of weights. */
export function quantizedWeights(dice, [columns, depth], { codes, decoding, block, scaleType }) {
  const code = CODES[codes](dice, [columns, depth]);
  const scales = blockScales(dice, [columns], depth, block, scaleType);
  const others = integers(dice, 'uint8', [columns, Math.ceil(depth / block)], 0, 15);
  const table = integers(dice, 'float32', [16], -9, 9);
  return te.compute([columns, depth], (n, k) => {
    const [scale, other] = [scales, others].map((each) => each.at(n, k.floorDiv(block)));
    return DECODINGS[decoding](code(n, k), scale.cast('float32'), other, table);
  });
}

/** Each gives the inputs, and the floats that they stand for. */
export const ACTIVATIONS = {
  floats: (shape) => {
    const x = input('x', shape);
    return [[x], x];
  },
  blocksOfBytes: (shape, block) => {
    const [x, steps] = [input('x', shape, 'int8'), input('steps', shape.with(-1, Math.ceil(shape.at(-1) / block)))];
    const value = (...at) =>
      x
        .at(...at)
        .cast('float32')
        .mul(steps.at(...at.with(-1, at.at(-1).floorDiv(block))));
    return [[x, steps], te.compute(shape, value)];
  },
  bytesWithZeroPoint: (shape) => {
    const x = input('x', shape, 'uint8');
    return [
      [x],
      te.compute(shape, (...at) =>
        x
          .at(...at)
          .cast('int32')
          .sub(120)
          .cast('float32')
          .mul(0.5),
      ),
    ];
  },
};

/** Whole numbers for `inputs`, with `rows` as their symbol. Bytes take their whole range. */
export function wholeInputs(dice, inputs, rows) {
  const draw = ({ dtype, shape }) => {
    const [least, most] = { int8: [-128, 127], uint8: [0, 255], float32: [-2, 2] }[dtype];
    return dice.tensor(
      dtype,
      shape.map(({ value }) => value ?? rows),
      { least, most, specials: false },
    );
  };
  return Object.fromEntries(inputs.map((each) => [each.name, draw(each)]));
}

/** One to three products of one operand with weights of a random format, large enough not to be folded into floats. */
export function randomQuantizedProducts(dice) {
  const depth = dice.pick([9, 32, 40, 64, 96, 100, 128, 256, 257]);
  const columns = Math.ceil(6400 / depth) + dice.int(0, 9);
  const format = randomFormat(dice);
  const rows = dice.pick([[te.size('m')], [te.size('m')], [2, te.size('m')], [], [1], [2], [7]]);
  const [kind, xBlock] = [dice.pick(Object.keys(ACTIVATIONS)), dice.pick([format.block, format.block, 32, 512])];
  const [inputs, x] = ACTIVATIONS[kind]([...rows, depth], xBlock);
  const products = Array.from({ length: dice.pick([1, 1, 1, 2, 3]) }, () =>
    topi.dense(x, quantizedWeights(dice, [columns, depth], format)),
  );
  const y = products.reduce((a, b) => topi.maximum(a, b));
  return {
    graph: { inputs, outputs: { y } },
    runs: (rows.some((dim) => dim.kind) ? [1, 0, 2, 5] : [1]).map((count) => wholeInputs(dice, inputs, count)),
    text: JSON.stringify({ ...format, depth, columns, rows: String(rows), kind, xBlock, products: products.length }),
  };
}
