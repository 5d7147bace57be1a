import { simplify } from '../ir/arith/simplify.ts';
import { bool, constant, constantOf, int } from '../ir/construct.ts';
import { isFloat, MAX_ELEMENTS } from '../ir/dtype.ts';
import { type Expr, freshId, isExpr, type Size } from '../ir/expr.ts';
import { scalarsOf } from '../ir/scalar.ts';
import { sameShape, sizesNeeded, staticShape } from '../ir/shape.ts';
import { isSizeOnly } from '../ir/traverse.ts';
import { quote, TopiError } from '../support/errors.ts';
import { NeedError } from '../support/needs.ts';
import { checkOptions } from '../support/options.ts';
import { computeStage } from './compute.ts';
import { defineControl, lateSize, type SizeRead } from './control.ts';
import { currentScope } from './scope.ts';
import { Tensor } from './tensor.ts';

/** For the graph and each body that is being defined, what it has derived from values. A value that is read twice is one size. */
const known: WeakMap<Expr | Tensor, unknown>[] = [new WeakMap()];

/** What `derive` gave for `value` in this body or one around it, or else what it gives now. */
export function once<T>(value: Expr | Tensor, derive: () => T): T {
  const derived = (known.find((each) => each.has(value))?.get(value) as T | undefined) ?? derive();
  known[known.length - 1].set(value, derived);
  return derived;
}

/** Defines a body. `define` gets its start, and the sizes that it reads stay its own. */
export function inBody<T>(define: (start: number) => T): T {
  known.push(new WeakMap());
  try {
    return define(freshId());
  } finally {
    known.pop();
  }
}

/** The name of a control step: that of its node, if it belongs to one. */
export const stepName = (given: string | undefined, fallback: string): string =>
  currentScope().origin?.node ?? given ?? fallback;

/** The element of a tensor that has just one, or an expression as it is. */
export function soleElement(value: Tensor | Expr, what: string): Expr {
  if (isExpr(value)) return value;
  if (!(value instanceof Tensor)) throw new TopiError('definition', `${what} must be a tensor or an expression`);
  if (!staticShape(value.shape)?.every((extent) => extent === 1))
    throw new NeedError('shape', `${what} must have one element, and is ${value}`, sizesNeeded(value.shape));
  const { op, dtype } = value;
  return op.kind === 'constant' ? constant(scalarsOf(op.value)[0], dtype) : value.at(...value.shape.map(() => 0));
}

function read(element: Expr, name: string): Size {
  const { source } = element as { source?: Tensor };
  const wide = element.dtype === 'uint64' ? element.min(2n ** 63n - 1n) : element;
  const isReady = source && source.dtype === 'int64' && sameShape(source.shape, []);
  const input = isReady ? source : computeStage([], () => wide.cast('int64'), { name });
  const sizes = [lateSize(name)];
  return defineControl<SizeRead>({ kind: 'read', name, inputs: [input], symbols: [], outputs: [], sizes }).sizes[0];
}

/**
 * The value of an integer, or of a `bool`, as a size. The run waits for it, and fails if it is negative or past
 * 2^31 - 1. A shape may use it like any other size.
 */
export function sizeOf(value: Tensor | Expr, options: { readonly name?: string } = {}): Expr {
  checkOptions('te.sizeOf', options, ['name']);
  const name = stepName(options.name, value instanceof Tensor ? value.name : 'size');
  const element = soleElement(value, `the size ${quote(name)}`);
  if (isFloat(element.dtype))
    throw new TopiError('type', `the size ${quote(name)} must be an integer, not ${element.dtype}; cast it`);
  const number = constantOf(element);
  if (number !== undefined && number >= 0 && number <= MAX_ELEMENTS) return int(number);
  if (element.kind === 'size') return element;
  return once(element, () => read(element, name));
}

/** A `bool` as a condition on sizes, which the host can test. */
export function hostCondition(given: Tensor | Expr | boolean, name: string): Expr {
  const what = `the condition of ${quote(name)}`;
  const element = typeof given === 'boolean' ? bool(given) : soleElement(given, what);
  if (element.dtype !== 'bool') throw new TopiError('type', `${what} must be bool, not ${element.dtype}`);
  return isSizeOnly(element) ? simplify(element) : sizeOf(element, { name }).ne(0);
}
