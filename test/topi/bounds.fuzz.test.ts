import fc from 'fast-check';
import { evaluate, TopiError, te } from '../../index.ts';
import { applyOperator, checkAttrs } from '../../topi/operator.ts';
import { LIBRARY } from '../../topi/registry.ts';
import { fuzz } from '../support/fuzz.ts';
import { randomInputs } from '../support/tensors.ts';
import { quietly } from '../support/warnings.ts';

// Compiled code takes an operator's reads on trust, so its shape rule must refuse whatever would leave a tensor.

const numbers = fc.constantFrom(0, 1, 1, 2, 2, 3, -1, -2, 'n');
const words = fc.constantFrom(true, false, 0.5, 'int8', 'float16', 'reflect', 'linear', 'cubic', 'add', 'ij,j', '...i');
const values = fc.array(fc.oneof(numbers, words, fc.array(numbers, { maxLength: 4 })), { minLength: 8, maxLength: 8 });
const extent = fc.constantFrom(0, 1, 2, 3, 'n', 'n', 'n', 'n', 'm', 'm');
const dtype = fc.constantFrom('float32', 'float32', 'float32', 'float16', 'int64', 'int64', 'uint8', 'bool');

/** Operands mostly share their rank and type, or few calls would get as far as their extents. */
const operandsLike = fc.tuple(fc.constantFrom(0, 1, 2, 2, 3, 3, 4, 4, 5), dtype).chain(([rank, usual]) => {
  const shape = fc
    .constantFrom(rank, rank, rank, 1, 2)
    .chain((length) => fc.array(extent, { minLength: length, maxLength: length }));
  const input = fc.record({ shape, dtype: fc.constantFrom(usual, usual, usual, usual, 'int64') });
  return fc.tuple(input, input, input);
});

/** Any value that `schema` takes; mostly none, where it has a default. */
function valueFor(schema) {
  const accepts = (value) => schema.safeParse(value).success;
  return values.map(([first, ...others]) => [first, undefined, ...others].find(accepts));
}

const calls = fc.constantFrom(...LIBRARY.values()).chain(({ name, operands, attrs }) => {
  const minLength = operands.filter((operand) => !operand.endsWith('?')).length;
  return fc.record({
    name: fc.constant(name),
    declared: operandsLike,
    used: fc.array(fc.nat(2), {
      minLength,
      maxLength: operands[0]?.startsWith('...') ? 3 : operands.length,
    }),
    attrs: fc.record(Object.fromEntries(Object.entries(attrs.shape).map(([key, schema]) => [key, valueFor(schema)]))),
    dims: fc.record({ n: fc.nat(4), m: fc.nat(4) }),
  });
});

function run({ name, declared, used, attrs, dims }) {
  const toDim = (extent) => (typeof extent === 'string' ? te.size(extent) : extent);
  const inputs = [...declared, { shape: ['n', 'm'] }].map(({ shape, dtype }, i) =>
    te.placeholder(shape.map(toDim), { name: `x${i}`, dtype }),
  );
  const operator = LIBRARY.get(name);
  const outputs = applyOperator(
    operator,
    used.map((i) => inputs[i]),
    checkAttrs(operator, attrs, String),
  );
  evaluate({ inputs, outputs: { ...outputs } }, randomInputs(inputs, dims));
}

test('whatever its operands and attributes, an operator stays inside its tensors or gives a user error', async () => {
  const ran = new Set();
  const isSafe = (call) => {
    try {
      quietly(() => run(call));
      ran.add(call.name);
    } catch (error) {
      if (!(error instanceof TopiError) || error.message.includes('is outside axis')) throw error;
    }
  };
  await fuzz(fc.property(fc.noBias(calls), isSafe), 3000);
  // Refusing every call would be safe too.
  expect(ran.size / LIBRARY.size).toBeGreaterThan(0.5);
});
