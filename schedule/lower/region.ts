import { extreme, intervalOf, mayOverflow, polynomialInterval } from '../../ir/bounds.ts';
import { constantOf, int, isConstant } from '../../ir/construct.ts';
import type { Expr, Load, Var } from '../../ir/expr.ts';
import { exprOf, type Term } from '../../ir/polynomial.ts';
import { dimension, type Shape } from '../../ir/shape.ts';
import { polynomialOf, proves, simplify } from '../../ir/simplify.ts';
import { isSizeOnly } from '../../ir/traverse.ts';

/** `extent` elements from `base`. The base moves with the loops outside; the extent depends on sizes alone. */
export interface Range {
  readonly base: Expr;
  readonly extent: Expr;
}

export type Region = readonly Range[];
type Varies = (variable: Var) => boolean;

export const wholeRegion = (shape: Shape): Region => shape.map((extent) => ({ base: int(0), extent }));

/** A small tensor under a larger tile keeps the tile's size, so that its reader needs no guard. */
const MAX_PADDED_EXTENT = 256;

/** A bound on the greatest value of `index` less its least, wherever the loops outside stand. */
function spanOf(index: Expr, varies: Varies): Expr | undefined {
  let span = int(0);
  for (const term of polynomialOf(index)) {
    const part = termSpan(term, varies);
    if (!part) return undefined;
    span = span.add(part);
  }
  return simplify(span);
}

function termSpan({ coefficient, factors }: Term, varies: Varies): Expr | undefined {
  const moving = factors.filter(({ vars }) => vars.some(varies));
  if (moving.length === 0) return int(0);
  const weight = exprOf([
    { coefficient: Math.abs(coefficient), factors: factors.filter((factor) => factor !== moving[0]) },
  ]);
  if (!isSizeOnly(weight) || intervalOf(weight)[0] < 0) return undefined;
  const [atom] = moving;
  if (atom.kind === 'axis') return atom.extent.sub(1).mul(weight);
  if (atom.kind !== 'binary' || !isSizeOnly(atom.b) || intervalOf(atom.b)[0] < 0) return undefined;
  if (atom.op === 'floorMod') return atom.b.sub(1).mul(weight);
  const [least, greatest] = intervalOf(atom);
  // With nothing fixed in the dividend, the range cannot straddle one multiple more in some iterations than in others.
  if (atom.op === 'floorDiv' && atom.vars.every(varies) && greatest - least < 2 ** 30)
    return weight.mul(greatest - least);
  const inner = spanOf(atom.a, varies);
  if (atom.op === 'floorDiv') return inner?.ceilDiv(atom.b).mul(weight);
  return atom.op === 'min' || atom.op === 'max' ? inner?.mul(weight) : undefined;
}

function rangeOf(indices: readonly Expr[], dim: Expr, varies: Varies): Range | undefined {
  const reads: { first: Expr; span: Expr }[] = [];
  for (const index of new Set(indices)) {
    const isPlain = !index.touchesMemory && index.vars.every(({ kind }) => kind !== 'value');
    const terms = polynomialOf(index);
    const first = isPlain && !mayOverflow(polynomialInterval(terms)) ? extreme(terms, 'least', varies) : undefined;
    const span = spanOf(index, varies);
    if (!first || !span) return undefined;
    reads.push({ first: exprOf(first), span });
  }
  const base = reads.find(({ first }) => reads.every((other) => proves(first.le(other.first))))?.first;
  if (!base) return undefined;
  const extent = simplify(reads.reduce((most, { first, span }) => most.max(first.sub(base).add(span).add(1)), int(0)));
  if (!isSizeOnly(extent)) return undefined;
  const known = constantOf(extent);
  const isTile = isConstant(base, 0) && known !== undefined && known <= MAX_PADDED_EXTENT;
  const isNoSmaller = isSizeOnly(base) && known === undefined ? !proves(extent.lt(dim)) : proves(dim.le(extent));
  return isTile || !isNoSmaller ? { base, extent: dimension(extent) } : undefined;
}

/** The box that holds everything that `loads` read while the variables that pass `varies` go through their ranges. */
export function inferRegion(loads: readonly Load[], shape: Shape, varies: Varies): Region {
  return shape.map((dim, axis) => {
    const indices = loads.map((load) => load.indices[axis]);
    return rangeOf(indices, dim, varies) ?? { base: int(0), extent: dim };
  });
}
