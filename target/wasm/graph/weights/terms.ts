import { knownRange, magnitudeOf } from '../../../../graph/known-values.ts';
import { rowAlong } from '../../../../graph/rows.ts';
import { simplify } from '../../../../ir/arith/simplify.ts';
import { isWithin, typeRange } from '../../../../ir/arith/value-range.ts';
import { binary, constantOf, ifThenElse, isConstant } from '../../../../ir/construct.ts';
import { pointsIn } from '../../../../ir/estimate.ts';
import type { Axis, Expr, Load } from '../../../../ir/expr.ts';
import { areFixed } from '../../../../ir/shape.ts';
import { bind, loadsOf, substitute, uses, usesAny } from '../../../../ir/traverse.ts';
import { type Definition, loopsOf, type Reduction } from '../../../../te/definition.ts';
import { multiplicandsOf, type Quantized } from './activations.ts';
import type { Format } from './format.ts';
import { PackedWeights } from './packed.ts';
import type { RowCopies } from './row-copies.ts';
import type { Ways } from './words.ts';

// The terms of a product over repacked weights. Its reduction axis becomes three: blocks, the words of a block, and the
// fields of a word. The rules see that a scale does not depend on the last two, and apply it once for each block.

/** A term as `(product + offset) * scales`, where the product may be an integer. */
export interface Terms {
  readonly axes: readonly Axis[];
  readonly product: Expr;
  readonly offset?: Expr;
  readonly scales: readonly Expr[];
}

export const times = (first: Expr, others: readonly Expr[]): Expr =>
  others.length > 0 ? first.mul(others.reduce((a, b) => a.mul(b))) : first;

/** The largest code that `quadDot` takes. */
const MAX_QUAD_CODE = 127;

/** A product whose weights have `format` along `axis`. Each method gives its terms in one form, if it can have that. */
export class Repacking {
  readonly #definition: Definition;
  readonly #axis: Axis;
  readonly #format: Format;
  readonly #copies: RowCopies;
  /** The factors of the format's formula that vary within a block, and those that do not. */
  readonly #varying: readonly Expr[];
  readonly #scales: readonly Expr[];

  constructor(definition: Definition, axis: Axis, format: Format, copies: RowCopies) {
    const { formula, within, levels } = format;
    const parts = formula.dtype === 'int32' || levels.has(formula) ? [formula] : multiplicandsOf(formula);
    this.#definition = definition;
    this.#axis = axis;
    this.#format = format;
    this.#copies = copies;
    this.#varying = parts.filter((part) => uses(part, within));
    this.#scales = parts.filter((part) => !uses(part, within));
  }

  /** `x * (level * scale)`. */
  oneByOne(activation: Expr): Terms | undefined {
    const { weights, axes, length, index, scales } = this.#laidOut(1);
    const [isPadded, row] = [length !== this.#axis.extent, rowAlong(activation, this.#axis)];
    if (isPadded && !row) return undefined;
    const x = row ? this.#copies.padded(row, length, index) : substitute(activation, bind([this.#axis], [index]));
    const [first, ...others] = this.#varying.map((part) => weights.decode(part));
    // Any level is finite. Another formula of the padding might not be, and 0 times it would be NaN.
    const isSafe = !isPadded || this.#varying.every((part) => this.#format.levels.has(part));
    const weight = isSafe ? times(first, others) : ifThenElse(index.lt(this.#axis.extent), times(first, others), 0);
    return { axes, product: x.mul(weight), scales };
  }

  /** `pairDot(xs, levels) * scales`. */
  inPairs(x: Quantized): Terms | undefined {
    const level = this.#varying.length === 1 ? this.#format.levels.get(this.#varying[0]) : undefined;
    if (!level) return undefined;
    const { weights, axes, length, index, scales } = this.#laidOut(2, x);
    const most = 2 * magnitudeOf(x.levels.read) * magnitudeOf(level.code.sub(level.zero));
    // A sum of integers may wrap, as it did before. One that stands for floats must not.
    if (this.#varying[0].dtype !== 'int32' && largestSum(most, axes, scales) >= 2 ** 31) return undefined;
    const product = binary('pairDot', this.#copies.packed(x.levels, 2, length, index), weights.levels(level));
    return { axes, product, scales };
  }

  /** `(quadDot(xs, codes) - zero * the mean of the block's quads) * scales`, which has the same sum over a block. */
  inQuads(x: Quantized): Terms | undefined {
    const [part, ...others] = this.#varying;
    const level = others.length === 0 && part.dtype === 'float32' ? this.#format.levels.get(part) : undefined;
    if (!level || !isWithin(knownRange(x.levels.read), typeRange('int8'))) return undefined;
    const [least, greatest] = knownRange(level.code);
    const lift = Math.max(0, -least);
    const [code, zero] = [level.code.add(lift), level.zero.add(lift)];
    const { weights, axes, length, index, scales } = this.#laidOut(4, x);
    const { block, within } = this.#format;
    const size = constantOf(within.extent) as number;
    // The zero point's share is taken off in floats, so both sums, and the mean, must be exact there.
    const most = 4 * 128 * Math.max(greatest + lift, magnitudeOf(zero));
    const isExact = Number.isInteger(Math.log2(size)) && largestSum(most, axes, scales) <= 2 ** 24;
    if (greatest + lift > MAX_QUAD_CODE || !isExact || !scales.some((scale) => usesAny(scale, axes))) return undefined;
    const quads = this.#copies.packed(x.levels, 4, length, index) as Load;
    const product = binary('quadDot', quads, weights.codes(code));
    if (isConstant(zero, 0)) return { axes, product, scales };
    const mean = this.#copies.meanQuad({ ...x.levels, read: quads }, block, size / 4);
    return { axes, product, scales, offset: mean.mul(weights.parameter(zero).neg().cast('float32')) };
  }

  /** `index` is the present group of terms among the `length` that the old axis makes with its padding. */
  #laidOut(
    ways: Ways,
    x?: Quantized,
  ): { weights: PackedWeights; axes: Axis[]; length: Expr; index: Expr; scales: Expr[] } {
    const [axis, { block, formula, cut }] = [this.#axis, this.#format];
    const others = loopsOf(this.#definition).filter((each) => each !== axis);
    const weights = new PackedWeights(this.#format, others, axis.extent, loadsOf([formula])[0].source.name, ways);
    const { word, group } = weights;
    const kept = (this.#definition.reduction as Reduction).axes.filter((each) => each !== axis);
    const inBlock = word.mul(group.extent).add(group);
    const isOneBlock = isConstant(block.extent, 1);
    return {
      weights,
      axes: [...kept, ...(isOneBlock ? [] : [block]), word, group],
      length: block.extent.mul(word.extent).mul(group.extent),
      index: simplify(isOneBlock ? inBlock : block.mul(word.extent).mul(group.extent).add(inBlock)),
      scales: [...(x?.scales ?? []).map(cut), ...this.#scales.map((scale) => weights.decode(scale))],
    };
  }
}

/** A bound on a sum of terms of up to `most`, over those of `axes` along which the scales stay the same. */
function largestSum(most: number, axes: readonly Axis[], scales: readonly Expr[]): number {
  const summed = axes.filter((axis) => !scales.some((scale) => uses(scale, axis)));
  return areFixed(summed) ? most * pointsIn(summed) : Infinity;
}
