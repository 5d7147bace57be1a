// Measures each float32 function on compiled wasm, with and without fused multiply-add, and prints the table of
// docs/numerics.md. Fails if one is past its limit. Usage: npm run sweep [-- POINTS]

import { setFlagsFromString } from 'node:v8';
import { build, te } from '../dist/index.js';
import { binaryOperation, unaryOperation } from '../dist/ir/interpret/operations.js';
import { hasRelaxedSimd } from '../dist/runtime/wasm/features.js';
import { FUNCTIONS, operandsFor, worstError } from './support/accuracy.mjs';

const count = Number(process.argv[2] ?? 4_000_000);
if (!Number.isInteger(count) || count < 2)
  throw new Error(`POINTS must be a whole number above 1, not ${process.argv[2]}`);

if (!hasRelaxedSimd()) setFlagsFromString('--experimental-wasm-relaxed-simd');
if (!hasRelaxedSimd())
  throw new Error('this Node cannot run the variant with fused multiply-add; use Node 22 or later');

/** The worst error of `name` in the plain variant and in the relaxed one. */
async function measure(name) {
  const operands = operandsFor(name, count);
  const shape = [operands[0].length];
  const inputs = operands.map((_, i) => te.placeholder(shape, { name: `x${i}` }));
  const y = te.compute(shape, (i) => te[name](...inputs.map((input) => input.at(i))));
  const artifact = await build({ inputs, outputs: { y } });
  const values = Object.fromEntries(operands.map((data, i) => [`x${i}`, { dtype: 'float32', shape, data }]));
  const exact = (operands.length === 2 ? binaryOperation : unaryOperation)(name, 'float64');
  const errors = [];
  for (const relaxed of [false, true]) {
    const model = await artifact.load({ relaxed });
    errors.push(worstError(operands, (await model.run(values)).y.data, exact));
    await model.dispose();
  }
  return errors;
}

console.log('| Function | Plain | With FMA |\n|---|---|---|');
for (const [name, { limit }] of Object.entries(FUNCTIONS)) {
  const errors = await measure(name);
  console.log(`| \`${name}\` | ${errors.map(({ error }) => error.toFixed(2)).join(' | ')} |`);
  for (const { error, at } of errors.filter((worst) => worst.error > limit)) {
    console.error(`${name}(${at.join(', ')}) is off by ${error} ULP, and its limit is ${limit}`);
    process.exitCode = 1;
  }
}
