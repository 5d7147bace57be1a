import { knownRange } from '../../../../graph/known-values.ts';
import { simplify } from '../../../../ir/arith/simplify.ts';
import { isWithin, typeRange } from '../../../../ir/arith/value-range.ts';
import { binary, ifThenElse, int, isConstant, load } from '../../../../ir/construct.ts';
import { isInteger } from '../../../../ir/dtype.ts';
import { Axis, type Expr } from '../../../../ir/expr.ts';
import { bind, rewriter, substitute, uses } from '../../../../ir/traverse.ts';
import { Compute } from '../../../../te/definition.ts';
import type { Format, Level } from './format.ts';
import { type Field, fieldFor, fieldsAt, type Ways, WORD_BITS, wordOf } from './words.ts';

/** A load of a new constant that holds `formula` at each point of those `axes` that it uses. */
export function precomputed(formula: Expr, axes: readonly Axis[], name: string): Expr {
  const used = axes.filter((axis) => uses(formula, axis));
  const own = used.map((axis) => new Axis(axis.name, axis.extent));
  const values = [substitute(formula, bind(used, own))];
  return load(new Compute({ axes: own, values }, { name, isPrecomputed: true }).outputs[0], used);
}

/** Weights of a format as new constants: words of codes, and a table for each parameter. */
export class PackedWeights {
  /** The words of a block. */
  readonly word: Axis;
  /** The fields of a word, in groups of neighbours that are taken together. */
  readonly group: Axis;
  readonly ways: Ways;
  readonly #format: Format;
  readonly #axes: readonly Axis[];
  readonly #name: string;
  readonly #isReal: Expr;
  readonly #stored = new Map<Expr, Expr>();

  /** `others` are the product's axes but the one that is cut into blocks, which has `length` points. */
  constructor(format: Format, others: readonly Axis[], length: Expr, name: string, ways: Ways) {
    const { block, within, bits } = format;
    this.ways = ways;
    this.group = new Axis(`${within.name}.field`, int(WORD_BITS / bits / ways));
    this.word = new Axis(`${within.name}.word`, within.extent.floorDiv(WORD_BITS / bits));
    this.#format = format;
    this.#axes = [...others, block, this.word];
    this.#name = name;
    this.#isReal = simplify(block.mul(within.extent).add(within).lt(length));
  }

  /** A part of the format's formula, for the present weight, or for the block if it uses no code. */
  decode(part: Expr): Expr {
    const { levels, parameters } = this.#format;
    return rewriter({
      before: (expr) => {
        if (levels.has(expr)) return this.levels(levels.get(expr) as Level).cast(expr.dtype);
        return parameters.includes(expr) ? this.parameter(expr) : undefined;
      },
    })(part);
  }

  /** The present level, or pair of levels. */
  levels({ code, zero }: Level): Expr {
    const [codes, origin] = [this.codes(code), this.parameter(zero)];
    if (isConstant(zero, 0)) return codes;
    return this.ways === 1 ? codes.sub(origin) : binary('pairSub', codes, wordOf([origin, origin]));
  }

  /** The present group of codes. */
  codes(code: Expr): Expr {
    const { bits, within } = this.#format;
    const count = WORD_BITS / bits;
    const padded = ifThenElse(this.#isReal, code, 0);
    const at = (position: number): Expr =>
      simplify(substitute(padded, bind([within], [this.word.mul(count).add(position)])));
    const packed = (): Expr =>
      wordOf(
        Array.from({ length: count }, (_, position) => at(position)),
        bits,
        this.ways,
      );
    const word = this.#once(code, () => precomputed(packed(), this.#axes, this.#name));
    return fieldsAt(word, this.group, fieldFor(knownRange(code), bits) as Field, this.ways);
  }

  #once(key: Expr, store: () => Expr): Expr {
    if (!this.#stored.has(key)) this.#stored.set(key, store());
    return this.#stored.get(key) as Expr;
  }

  /** A value that is the same throughout a block, from a table of its own. */
  parameter(value: Expr): Expr {
    if (!value.touchesMemory) return value;
    const holds = (dtype: 'int8' | 'uint8'): boolean =>
      isInteger(value.dtype) && isWithin(knownRange(value), typeRange(dtype));
    const dtype = (['int8', 'uint8'] as const).find(holds) ?? value.dtype;
    return this.#once(value, () =>
      precomputed(value.cast(dtype), this.#axes, `${this.#name}.parameter`).cast(value.dtype),
    );
  }
}
