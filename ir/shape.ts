import { TopiError } from '../support/errors.ts';
import type { Needs } from '../support/needs.ts';
import { polynomialOf, simplify } from './arith/simplify.ts';
import { constantOf, int, isConstant, toExpr } from './construct.ts';
import { bytesOf, elementCount, MAX_ELEMENTS, MAX_RANK } from './dtype.ts';
import { type Axis, type Expr, isExpr, Size, type Source } from './expr.ts';
import { intern } from './intern.ts';
import { abridged } from './print-expr.ts';
import { isSizeOnly, rewriter } from './traverse.ts';

export type Shape = readonly Expr[];
export type DimLike = Expr | number;

/** `expr` with each derived size replaced by its definition. */
export function expandSizes(expr: Expr): Expr {
  if (!expr.vars.some((variable) => variable.kind === 'size' && variable.definition)) return expr;
  return rewriter({ before: (node) => (node.kind === 'size' ? (node.definition ?? node) : undefined) })(expr);
}

/** The distinct sizes that occur in `exprs`. */
export function sizesIn(exprs: readonly Expr[]): Size[] {
  return [...new Set(exprs.flatMap(({ vars }) => vars.filter((variable) => variable.kind === 'size')))];
}

/** The model's symbols that `exprs` depend on, also through derived sizes. */
export const symbolsIn = (exprs: readonly Expr[]): Size[] => sizesIn(sizesIn(exprs).map(expandSizes));

/** What must be known for `exprs` to be numbers. */
export const sizesNeeded = (exprs: readonly Expr[]): Needs => ({
  sizes: symbolsIn(exprs).flatMap(({ name, isLate }) => (isLate ? [] : name)),
});

function isProductOfSizes(expr: Expr): boolean {
  const terms = polynomialOf(expr);
  const isPlain = ({ coefficient, factors }: (typeof terms)[number]): boolean =>
    coefficient > 0 && factors.every(({ kind }) => kind === 'size');
  return expr.kind === 'const' || (terms.length === 1 && isPlain(terms[0]));
}

/**
 * The canonical form of a dimension: a number times sizes. Anything else, such as `(h + 1) // 2`, becomes a derived
 * size. So every stride is a single term, however many layers a symbolic image has passed through.
 */
export function dimension(extent: DimLike): Expr {
  if (!isExpr(extent) && !Number.isInteger(extent)) {
    throw new TopiError('shape', `a dimension must be a whole number or a te.size, not ${String(extent)}`);
  }
  if (!isExpr(extent) && extent > MAX_ELEMENTS) {
    throw new TopiError('limit', `a dimension of ${extent} is past the limit of 2^31 - 1 elements in a tensor`);
  }
  const given = toExpr(extent, 'int32');
  if (given.dtype !== 'int32' || !isSizeOnly(given)) {
    throw new TopiError('shape', `the dimension ${given} must be an int32 made of numbers and sizes alone`);
  }
  let dim = simplify(given);
  if (!isProductOfSizes(dim)) dim = simplify(expandSizes(dim));
  if ((constantOf(dim) ?? 0) < 0) throw new TopiError('shape', `a dimension cannot be ${dim}`);
  return isProductOfSizes(dim) ? dim : intern('derived', [dim], () => new Size(abridged(dim), dim));
}

/** A shape in canonical form. It may have any number of elements, since fusion may never store its tensor. */
export function toUnstoredShape(extents: readonly DimLike[]): Shape {
  if (!Array.isArray(extents)) throw new TopiError('shape', `a shape must be a list, not ${String(extents)}`);
  if (extents.length > MAX_RANK)
    throw new TopiError('limit', `rank ${extents.length} is past the limit of ${MAX_RANK}`);
  return extents.map(dimension);
}

/** Whether the elements of `shape` are too many to be numbered by an index, even if every size is 1. */
export const isOversized = (shape: Shape): boolean =>
  elementCount(shape.map((dim) => constantOf(dim) ?? 1)) > MAX_ELEMENTS;

function withinLimit(shape: Shape): Shape {
  if (!isOversized(shape)) return shape;
  throw new TopiError('limit', `the shape ${printShape(shape)} is past the limit of 2^31 - 1 elements in a tensor`);
}

/** A shape in canonical form, within the limits on rank and size. */
export const toShape = (extents: readonly DimLike[]): Shape => withinLimit(toUnstoredShape(extents));

/** True if the two are equal for all sizes; false if they differ or that is unknown. */
export function sameDim(a: Expr, b: Expr): boolean {
  return a === b || ((a.kind !== 'const' || b.kind !== 'const') && isConstant(simplify(expandSizes(a.sub(b))), 0));
}

export const sameShape = (a: Shape, b: Shape): boolean =>
  a.length === b.length && a.every((dim, i) => sameDim(dim, b[i]));

export const printShape = (shape: readonly DimLike[]): string => `[${shape.map(String).join(',')}]`;

export const extentsOf = (axes: readonly Axis[]): Expr[] => axes.map(({ extent }) => extent);

/** The number of elements, as an index. Refused if that would overflow. */
export const volume = (shape: Shape): Expr =>
  simplify(withinLimit(shape).reduce((count, dim) => count.mul(dim), int(1)));

/** The extents, if all are known. */
export function staticShape(shape: Shape): number[] | undefined {
  const extents = shape.map(constantOf);
  return extents.every((extent) => extent !== undefined) ? extents : undefined;
}

/** The size of a tensor or a buffer, unless it depends on a symbol. */
export function staticBytes({ shape, dtype }: Pick<Source, 'shape' | 'dtype'>): number | undefined {
  const extents = staticShape(shape);
  return extents && elementCount(extents) * bytesOf(dtype);
}

/** Whether all the extents are known. */
export const areFixed = (axes: readonly Axis[]): boolean => axes.every(({ extent }) => extent.kind === 'const');

export const isUnit = ({ extent }: Axis): boolean => isConstant(extent, 1);

/** The row-major position of `indices`. */
export function flatIndex(indices: readonly Expr[], shape: Shape): Expr {
  return indices.reduce((flat, index, i) => flat.mul(shape[i]).add(index), int(0));
}

/** The indices at row-major position `flat`. */
export function unflatten(flat: Expr, shape: Shape): Expr[] {
  return withinLimit(shape).map((dim, i) => {
    const high = flat.floorDiv(volume(shape.slice(i + 1)));
    return i === 0 ? high : high.floorMod(dim);
  });
}
