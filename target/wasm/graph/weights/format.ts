import { knownRange } from '../../../../graph/known-values.ts';
import type { Interval } from '../../../../ir/arith/bounds.ts';
import { simplify } from '../../../../ir/arith/simplify.ts';
import { isWithin, typeRange } from '../../../../ir/arith/value-range.ts';
import { binary, constantOf, int } from '../../../../ir/construct.ts';
import { bytesOf, type DType, isFloat } from '../../../../ir/dtype.ts';
import { Axis, type Expr } from '../../../../ir/expr.ts';
import { bind, nodesOf, postOrder, substitute, uses } from '../../../../ir/traverse.ts';
import { FIELD_BITS, fieldFor, WORD_BITS } from './words.ts';

// Reads a quantised format off the formula of a weight, whoever wrote it. The weights of one result are cut into
// blocks. What is the same throughout a block is a parameter, such as a scale. What is not must follow from small
// integers, the codes. How the model stores either does not matter.

/** A part of a formula that is the whole number `code - zero`. Both are `int32`, and `zero` is the same throughout a block. */
export interface Level {
  readonly code: Expr;
  readonly zero: Expr;
}

/** An axis as `block * within.extent + within`. The last block may reach past its end. */
export interface Blocking {
  readonly block: Axis;
  readonly within: Axis;
  /** Writes a formula in the two new axes. */
  readonly cut: (expr: Expr) => Expr;
}

export interface Format extends Blocking {
  readonly formula: Expr;
  readonly levels: ReadonlyMap<Expr, Level>;
  readonly parameters: readonly Expr[];
  /** The bits that each code takes in a word. */
  readonly bits: number;
}

/** The whole numbers that a type holds exactly, as far as quantised ones go. */
function exactRange(dtype: DType): Interval {
  if (!isFloat(dtype)) return typeRange(dtype);
  const limit = dtype === 'bfloat16' ? 2 ** 8 : dtype === 'float16' ? 2 ** 11 : 2 ** 24;
  return [-limit, limit];
}

const SMALL: Interval = [-(2 ** 15), 2 ** 15 - 1];

/** `expr` computed in `int32`, if it is a whole number of 16 bits and nothing on the way to it rounds or wraps. */
export function asSmallInteger(expr: Expr): Expr | undefined {
  const fromOperands = (): Expr | undefined => {
    if (expr.kind === 'const')
      return Number.isInteger(Number(expr.value)) && Math.abs(Number(expr.value)) < 2 ** 15
        ? int(Number(expr.value) | 0)
        : undefined;
    if (expr.kind === 'cast' && !expr.bitwise) return asSmallInteger(expr.a);
    if (expr.kind !== 'binary' || (expr.op !== 'add' && expr.op !== 'sub')) return undefined;
    const [a, b] = expr.operands.map(asSmallInteger);
    return a && b && binary(expr.op, a, b);
  };
  const whole = fromOperands();
  if (whole && [SMALL, exactRange(expr.dtype)].every((range) => isWithin(knownRange(whole), range))) return whole;
  return !isFloat(expr.dtype) && isWithin(knownRange(expr), SMALL) ? expr.cast('int32') : undefined;
}

const bitsOf = (code: Expr, leastBits?: number): number => fieldFor(knownRange(code), leastBits)?.bits ?? Infinity;

/** Takes out of `value` the terms that a block shares, where that leaves a narrower code. */
function levelOf(value: Expr, within: Axis): Level {
  const whole = { code: value, zero: int(0) };
  if (value.kind !== 'binary' || (value.op !== 'add' && value.op !== 'sub')) return whole;
  const [varying, shared] = value.op === 'add' && !uses(value.a, within) ? [value.b, value.a] : [value.a, value.b];
  if (uses(shared, within)) return whole;
  const { code, zero } = levelOf(varying, within);
  return bitsOf(code) < bitsOf(value)
    ? { code, zero: value.op === 'sub' ? zero.add(shared) : zero.sub(shared) }
    : whole;
}

export function blockingOf(axis: Axis, length: number): Blocking {
  const [block, within] = [
    new Axis(`${axis.name}.block`, axis.extent.ceilDiv(length)),
    new Axis(axis.name, int(length)),
  ];
  const position = constantOf(block.extent) === 1 ? within : block.mul(length).add(within);
  return { block, within, cut: (expr) => simplify(substitute(expr, bind([axis], [position]))) };
}

/** The format of `weight`, if it has one with these blocks. */
function formatWith(weight: Expr, blocking: Blocking): Format | undefined {
  const { within } = blocking;
  const formula = blocking.cut(weight);
  const levels = new Map<Expr, Level>();
  const parts = postOrder([formula], (part) => {
    if (!uses(part, within)) return [];
    const value = part.touchesMemory ? asSmallInteger(part) : undefined;
    const level = value && levelOf(value, within);
    if (!level || bitsOf(level.code) === Infinity) return part.operands;
    levels.set(part, level);
    return [];
  });
  // A guard cannot be lifted out of, and a use of the axis that is left means that some weights are not codes.
  if (
    parts.some(
      (part) => part === within || (part.kind === 'select' && part.lazy && uses(part, within) && !levels.has(part)),
    )
  )
    return undefined;
  const parameters = [...parts.filter((part) => !uses(part, within)), ...[...levels.values()].map(({ zero }) => zero)];
  // A block is a whole number of words.
  const leastBits =
    FIELD_BITS.find((bits) => ((constantOf(within.extent) as number) * bits) % WORD_BITS === 0) ?? Infinity;
  const bits = Math.max(...[...levels.values()].map(({ code }) => bitsOf(code, leastBits)));
  return Number.isFinite(bits)
    ? {
        ...blocking,
        formula,
        levels,
        bits,
        parameters: [...new Set(parameters)].filter(({ touchesMemory }) => touchesMemory),
      }
    : undefined;
}

/** The bits that the weights of one result take in memory, with their parameters and their padding. */
function storedBits({ levels, bits, parameters, block, within }: Format): number {
  const [blocks, length] = [block, within].map(({ extent }) => constantOf(extent) as number);
  const shared = parameters.filter((parameter) => uses(parameter, block));
  return blocks * (length * levels.size * bits + shared.reduce((total, { dtype }) => total + 8 * bytesOf(dtype), 0));
}

/** With shorter blocks the parameters would take more room than the codes. */
export const MIN_BLOCK = 8;

/** The lengths at which a subscript in `exprs` may move on, and the whole of `axis` in whole words of each field. */
function blockLengths(exprs: readonly Expr[], axis: Axis): number[] {
  const length = constantOf(axis.extent) as number;
  const divisors = nodesOf(exprs).flatMap((node) =>
    node.kind === 'binary' && node.op === 'floorDiv' && uses(node.a, axis) ? (constantOf(node.b) ?? []) : [],
  );
  const wholes = FIELD_BITS.map((bits) => Math.ceil((length * bits) / WORD_BITS) * (WORD_BITS / bits));
  return [...new Set([...wholes, ...divisors.filter((divisor) => divisor >= MIN_BLOCK && divisor < length)])];
}

/** The smallest format that `weight` has along `axis`, among those in whose blocks each of `scales` stays the same. */
export function formatOf(weight: Expr, axis: Axis, scales: readonly Expr[] = []): Format | undefined {
  return blockLengths([weight, ...scales], axis)
    .map((length) => blockingOf(axis, length))
    .filter(({ cut, within }) => !scales.some((scale) => uses(cut(scale), within)))
    .flatMap((blocking) => formatWith(weight, blocking) ?? [])
    .toSorted((a, b) => storedBits(a) - storedBits(b))[0];
}
