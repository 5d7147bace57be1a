import type { Interval } from '../../../../ir/arith/bounds.ts';
import { isWithin } from '../../../../ir/arith/value-range.ts';
import { asValue, binary, int } from '../../../../ir/construct.ts';
import type { Expr } from '../../../../ir/expr.ts';

// Narrow integers lie side by side in `int32` words, so a vector of words widens by shifts alone, with no shuffle.
// Neighbouring fields go round a word's halves, or its bytes. A shift and a mask then give two or four of them together,
// as `pairDot` or `quadDot` takes them.

/** How many neighbours are taken together. */
export type Ways = 1 | 2 | 4;

export interface Field {
  readonly bits: number;
  readonly isSigned: boolean;
}

export const WORD_BITS = 32;
export const FIELD_BITS: readonly number[] = [1, 2, 4, 8];

/** The narrowest field of at least `leastBits` that holds all of `range`. */
export function fieldFor(range: Interval, leastBits = 1): Field | undefined {
  for (const bits of FIELD_BITS.filter((each) => each >= leastBits)) {
    if (isWithin(range, [0, 2 ** bits - 1])) return { bits, isSigned: false };
    if (isWithin(range, [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1])) return { bits, isSigned: true };
  }
  return undefined;
}

/** The word that holds `values`, with `bits` for each. */
export function wordOf(values: readonly Expr[], bits = WORD_BITS / values.length, ways: Ways = 1): Expr {
  const startOf = (position: number): number =>
    (position % ways) * (WORD_BITS / ways) + Math.floor(position / ways) * bits;
  return values.map((value, i) => value.and(2 ** bits - 1).shiftLeft(startOf(i))).reduce((a, b) => a.or(b));
}

/** The `ways` fields from `ways * group` on, each widened to its share of a word. Four of them must be unsigned. */
export function fieldsAt(word: Expr, group: Expr, { bits, isSigned }: Field, ways: Ways): Expr {
  const [start, share] = [group.mul(bits), WORD_BITS / ways];
  if (isSigned) {
    const atTop = word.shiftLeft(asValue(int(share - bits).sub(start)));
    return binary(ways === 1 ? 'shiftRight' : 'pairShiftRight', atTop, share - bits);
  }
  const masks = Array.from({ length: ways }, (_, i) => (2 ** bits - 1) << (i * share));
  return word.shiftRight(asValue(start)).and(masks.reduce((a, b) => a | b));
}
