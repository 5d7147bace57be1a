import { build, readGraph } from '../../index.ts';
import { bytesIn, elementCount } from '../../ir/dtype.ts';
import { packElements } from '../../ir/scalar.ts';
import { describeWith } from './installed.ts';
import { node, onnxModel, typeCode } from './onnx.ts';
import { runOnOnnxRuntime } from './onnx-runtime.ts';
import { expectClose, randomStream, randomTensor } from './tensors.ts';

// Single nodes against ONNX Runtime, on whole builds.

/** Numbers from `least` up to `end`, which are floored for an integer type. */
export function uniform(shape, dtype, least, end, seed = elementCount(shape)) {
  const next = randomStream(seed);
  const draw = () => least + (end - least) * next();
  const values = Array.from({ length: elementCount(shape) }, dtype.includes('int') ? () => Math.floor(draw()) : draw);
  return packElements(dtype, shape, values);
}

export const randomBytes = (shape, seed) => uniform(shape, 'uint8', 0, 256, seed);

/** A random initialiser of `int4`, `uint4`, `int2` or `uint2`. */
export function randomNarrow(shape, type, seed) {
  const rawData = bytesIn(randomBytes([Math.ceil((elementCount(shape) * type.at(-1)) / 8)], seed));
  return { dataType: typeCode(type), dims: shape.map(BigInt), rawData };
}

/** Marks a tensor as an input of the model. Only the axes in `free`, or all longer than 1, can be free. */
export const fed = (value, free) => ({ fed: value, free });

/**
 * The model of one node, and inputs for it. An operand is a shape, for a random input; or `fed(tensor)`; or else an
 * initialiser. With `isFree` the inputs' extents are symbols, equal ones the same. `declares` gives the outputs the type
 * `dtype`, for a node whose types ONNX Runtime cannot infer.
 */
export function modelOfNode(call, isFree) {
  const { type, operands, attrs, outputs = ['y'], opset = 21, dtype = 'float32', declares } = call;
  const [declared, inputs, initializers] = [{}, {}, {}];
  const names = operands.map((operand, i) => (operand ? `x${i}` : ''));
  for (const [i, given] of operands.entries()) {
    const operand = Array.isArray(given) ? fed(randomTensor(given, dtype, i + 1)) : given;
    if (operand && !operand.fed) initializers[names[i]] = operand;
    if (!operand?.fed) continue;
    const dim = (extent, axis) => (isFree && (operand.free?.includes(axis) ?? extent > 1) ? `n${extent}` : extent);
    declared[names[i]] = { dtype: operand.fed.dtype, shape: operand.fed.shape.map(dim) };
    inputs[names[i]] = operand.fed;
  }
  const nodes = [node(type, names, outputs, attrs)];
  const spec = { opset, domains: ['com.microsoft'], inputs: declared, initializers, nodes };
  const results = outputs.filter(Boolean);
  const typed = Object.fromEntries(results.map((name) => [name, { dtype }]));
  return { model: onnxModel({ ...spec, outputs: declares ? typed : results }), inputs };
}

/** The outputs of the bytes `model`, built for `target`. */
export async function runBuilt(model, inputs, target = 'wasm') {
  const built = await (await build(await readGraph(model), { target })).load(
    target === 'cuda' ? { emulate: true } : {},
  );
  return built.run(inputs).finally(() => built.dispose());
}

export async function expectAsOnOnnxRuntime({ model, inputs }, { target, tolerance = { atol: 1e-4 } } = {}) {
  const [got, want] = [await runBuilt(model, inputs, target), await runOnOnnxRuntime(model, inputs)];
  for (const name of Object.keys(want)) expectClose(got[name], want[name], tolerance);
}

/** Tests each of `cases`, by title, on wasm with fixed and with free sizes, and those with `onCuda` on the emulator. */
export function testAgainstOnnxRuntime(cases) {
  const check = (each, isFree, target) =>
    expectAsOnOnnxRuntime(modelOfNode(each, isFree), { target, tolerance: each.tolerance });
  const entries = Object.entries(cases);
  test.each(entries)('%s is as in ONNX Runtime', async (_, each) => {
    for (const isFree of [false, true]) await check(each, isFree, 'wasm');
  });
  describeWith('g++', 'on the emulator', () => {
    test.each(entries.filter(([, { onCuda }]) => onCuda))('%s is as in ONNX Runtime', (_, each) =>
      check(each, true, 'cuda'),
    );
  });
}
