import { evaluate, te } from '../../index.ts';
import { elementCount } from '../../ir/dtype.ts';
import { scalarsOf } from '../../ir/scalar.ts';
import { tensorOf } from '../../ir/tensor-of.ts';
import { expectClose } from './tensors.ts';

/** Every index of `shape`, in row-major order. */
export const indicesOf = (shape) =>
  shape.reduce((all, extent) => all.flatMap((index) => Array.from({ length: extent }, (_, i) => [...index, i])), [[]]);

/** A tensor value whose element at each index is what `formula` gives. */
export const tabulate = (shape, formula, dtype = 'float32') =>
  tensorOf(
    dtype,
    shape,
    indicesOf(shape).map((index) => formula(...index)),
  );

/** A tensor that counts from 0. */
export const counting = (shape, dtype = 'float32') => tensorOf(dtype, shape, [...Array(elementCount(shape)).keys()]);

/** Gives a function from an index to the element of `value` there; `undefined` outside it. */
export function elementsOf(value) {
  const scalars = scalarsOf(value);
  return (...index) =>
    index.every((i, axis) => i >= 0 && i < value.shape[axis])
      ? Number(scalars[index.reduce((flat, i, axis) => flat * value.shape[axis] + i, 0)])
      : undefined;
}

export const sumOver = (shape, term) => indicesOf(shape).reduce((total, index) => total + term(...index), 0);

/** Evaluates `define` on placeholders for `values`. With `symbolic`, extents above 1 are symbols: equal ones the same. */
export function applied(define, values, { symbolic = false } = {}) {
  const dim = (extent) => (symbolic && extent > 1 ? te.size(`n${extent}`) : extent);
  const inputs = values.map(({ shape, dtype }, i) => te.placeholder(shape.map(dim), { name: `x${i}`, dtype }));
  const results = define(...inputs);
  const feeds = Object.fromEntries(values.map((value, i) => [`x${i}`, value]));
  const outputs = Object.values(evaluate({ inputs, outputs: { ...[results].flat() } }, feeds));
  return Array.isArray(results) ? outputs : outputs[0];
}

/** Expects `define` to give `want`, one tensor or a list, both with known extents and with symbols for them. */
export function expectResult(define, values, want, tolerance) {
  for (const symbolic of [false, true]) {
    const got = [applied(define, values, { symbolic })].flat();
    expect(got).toHaveLength([want].flat().length);
    for (const [i, tensor] of [want].flat().entries()) expectClose(got[i], tensor, tolerance);
  }
}
