import { evaluate, te, topi } from '../../index.ts';
import { expectClose, randomInputs, randomTensor } from './tensors.ts';

const STEP = 1e-6;

const dot = (a, b) => a.data.reduce((total, x, i) => total + x * b.data[i], 0);
const moved = (x, direction, by) => ({ ...x, data: x.data.map((value, i) => value + by * direction.data[i]) });

/** One number that depends on every element of every float tensor among `results`, each in its own way. */
export function lossOf(results) {
  const floats = [results].flat().filter(({ dtype }) => dtype.includes('float'));
  const weighted = (y, output) =>
    te.compute(y.shape, (...at) => {
      const phase = at.reduce(
        (sum, i, axis) => sum.add(i.cast('float64').mul(1.7 + axis)),
        te.scalar(1 + output, 'float64'),
      );
      return y
        .at(...at)
        .cast('float64')
        .mul(te.sin(phase));
    });
  return floats.map((y, i) => topi.sum(weighted(y, i))).reduce((a, b) => topi.add(a, b));
}

/** The slopes of `loss` along a random direction of the input `name`: just before `values`, and just after. */
export function slopesAlong(lossAt, values, name, direction, step = STEP) {
  const [before, here, after] = [-step, 0, step].map((by) =>
    lossAt({ ...values, [name]: moved(values[name], direction, by) }),
  );
  return [(here - before) / step, (after - here) / step];
}

/** The gradient's slope in that direction. */
export const slopeOf = dot;

/** Expects the gradient of `loss` in each `float64` input to agree with central differences. Gives the gradients' graph. */
export function expectGradient(inputs, loss, values) {
  const wrt = inputs.filter(({ dtype }) => dtype === 'float64');
  const graph = { inputs, outputs: { ...te.gradient(loss, wrt) } };
  const gradients = evaluate(graph, values);
  const lossAt = (given) => evaluate({ inputs, outputs: { loss } }, given).loss.data[0];
  for (const [i, { name }] of wrt.entries()) {
    expect(gradients[i].shape).toEqual(values[name].shape);
    const direction = randomTensor(values[name].shape, 'float64', 50 + i);
    const [before, after] = slopesAlong(lossAt, values, name, direction);
    const scalar = (value) => ({ dtype: 'float64', shape: [], data: [value] });
    try {
      expectClose(scalar(slopeOf(gradients[i], direction)), scalar((before + after) / 2), { rtol: 1e-6, atol: 1e-6 });
    } catch (cause) {
      throw new Error(`the slope along ${name}: ${cause.message}`, { cause });
    }
  }
  return graph;
}

/**
 * `expectGradient` for what `define` makes of `operands`, and for its gradient in turn. An operand is a shape, whose
 * extents may be the names of `dims`, or a tensor value.
 */
export function expectDifferentiable(define, operands, { dims = {}, order = 2 } = {}) {
  const inputs = operands.map((operand, i) => {
    const shape = (operand.shape ?? operand).map((extent) => (typeof extent === 'string' ? te.size(extent) : extent));
    return te.placeholder(shape, { name: `x${i}`, dtype: operand.dtype ?? 'float64' });
  });
  const values = randomInputs(inputs, dims);
  for (const [i, operand] of operands.entries()) if (operand.data) values[`x${i}`] = operand;
  const graph = expectGradient(inputs, lossOf(define(...inputs)), values);
  if (order > 1) expectGradient(inputs, lossOf(Object.values(graph.outputs)), values);
  return { graph, values };
}
