import { te } from '../../index.ts';
import { int, toExpr } from '../../ir/construct.ts';
import { elementCount } from '../../ir/dtype.ts';
import { dimension, expandSizes } from '../../ir/shape.ts';
import { simplify } from '../../ir/simplify.ts';
import { substitute } from '../../ir/traverse.ts';

const EXTENTS = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 7, 8, 8, 9, 12, 16, 17, 33, 64, 129];
const LARGE_EXTENTS = [32, 48, 65, 128, 130, 256, 300, 515, 1024, 2100, 9000];

/** The inputs of one random program, and its two symbols with the values that they take in each run. */
export class Inputs {
  /** `prefix` keeps the symbols apart from those of other programs in the same module. Large programs reach the blocking of rules. */
  constructor(dice, prefix, isLarge = false) {
    this.scale = isLarge ? 24 : 1;
    this.placeholders = [];
    this.symbols = dice.chance(0.35) ? [te.size(`${prefix}n`), te.size(`${prefix}m`)] : [];
    const values = (lists) => new Map(this.symbols.map((symbol, i) => [symbol, int(dice.pick(lists[i]))]));
    this.bindings = [
      values([
        [7, 8, 13, 33, 129],
        [3, 4, 7, 9],
      ]),
      values([
        [0, 1, 1, 2, 5],
        [0, 1, 2, 3, 6, 6],
      ]),
    ];
  }

  extent(dice) {
    if (this.symbols.length > 0 && dice.chance(0.4)) return this.#symbolic(dice);
    if (this.scale > 1 && dice.chance(0.6)) return int(dice.pick(LARGE_EXTENTS));
    return int(dice.chance(0.01) ? 0 : dice.pick(EXTENTS));
  }

  /** A symbol, or sometimes what a slice or a stride leaves of one. */
  #symbolic(dice) {
    const symbol = dice.pick(this.symbols);
    if (dice.chance(0.7)) return symbol;
    return dimension(dice.chance(0.7) ? symbol.min(dice.pick([1, 2, 3, 6, 20])) : symbol.add(1).floorDiv(2));
  }

  valueOf(dim, binding = this.bindings[0]) {
    return simplify(substitute(expandSizes(toExpr(dim, 'int32')), binding)).value;
  }

  /** The most points that these extents have in any run. */
  points(extents) {
    return Math.max(
      ...this.bindings.map((binding) => elementCount(extents.map((dim) => this.valueOf(dim, binding) || 1))),
    );
  }

  /** Random extents, after `first`, with at most `limit` points in all. */
  shape(dice, rank, limit, first = []) {
    const shape = [...first];
    while (shape.length < rank) {
      const fitting = [0, 1, 2].map(() => this.extent(dice)).find((dim) => this.points([...shape, dim]) <= limit);
      shape.push(fitting ?? int(1));
    }
    return shape;
  }

  /** A new placeholder, or sometimes a constant. */
  add(dice, shape, dtype, constantChance = 0.15) {
    const name = `x${this.placeholders.length}`;
    const extents = shape.map((dim) => toExpr(dim, 'int32').value);
    if (!extents.includes(undefined) && dice.chance(constantChance))
      return te.constant(dice.tensor(dtype, extents), { name: 'w' });
    this.placeholders.push(te.placeholder(shape, { name, dtype }));
    return this.placeholders.at(-1);
  }

  /** All the inputs, with one that gives each symbol its value, and their values in each run. */
  finish(dice) {
    const binders = this.symbols.map((binds, i) => te.placeholder([], { name: `size${i}`, dtype: 'int32', binds }));
    const runs = this.bindings.slice(0, binders.length > 0 ? 2 : 1).map((binding) =>
      Object.fromEntries([
        ...this.placeholders.map(({ name, dtype, shape }) => [
          name,
          dice.tensor(
            dtype,
            shape.map((dim) => Math.max(0, this.valueOf(dim, binding))),
          ),
        ]),
        ...binders.map(({ name, op }) => [
          name,
          { dtype: 'int32', shape: [], data: Int32Array.of(binding.get(op.binds).value) },
        ]),
      ]),
    );
    return { inputs: [...this.placeholders, ...binders], runs };
  }
}
