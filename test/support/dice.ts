import { elementCount, isFloat } from '../../ir/dtype.ts';
import { packElements } from '../../ir/scalar.ts';
import { randomStream } from './tensors.ts';

const { floor } = Math;
const SPECIALS = [Number.NaN, Infinity, -Infinity];

/** Seeded choices. Generators take one seed for each step, so that fast-check shrinks a case by dropping steps. */
export class Dice {
  constructor(seed) {
    this.next = randomStream(seed);
    for (let i = 0; i < 4; i++) this.next();
  }

  /** A whole number from `least` to `most`. */
  int(least, most) {
    return least + floor(this.next() * (most - least + 1));
  }

  chance(probability) {
    return this.next() < probability;
  }

  pick(list) {
    return list[this.int(0, list.length - 1)];
  }

  /** Prefers the end of the list, which makes chains longer than fans. */
  recent(list) {
    return this.chance(0.6) ? list.at(-1) : this.pick(list);
  }

  shuffle(list) {
    return list
      .map((item) => [this.next(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
  }

  /** The name of an entry of a table of `[weight, …]`. */
  weighted(table) {
    return this.pick(Object.keys(table).flatMap((name) => Array(table[name][0]).fill(name)));
  }

  /** Whole numbers from -4 to 4, whose sums and products are exact in any order, and now and then NaN or an infinity. */
  tensor(dtype, shape) {
    const elements = Array.from({ length: elementCount(shape) }, () =>
      this.int(dtype === 'bool' ? 0 : -4, dtype === 'bool' ? 1 : 4),
    );
    while (isFloat(dtype) && elements.length > 4 && this.chance(0.25)) {
      elements[this.int(0, elements.length - 1)] = this.pick(SPECIALS);
    }
    return packElements(dtype, shape, elements);
  }
}
