import { ofNumber, type Polynomial, product, scale, sum, type Term } from '../ir/arith/polynomial.ts';
import { polynomialOf } from '../ir/arith/simplify.ts';
import { bytesOf } from '../ir/dtype.ts';
import type { Expr } from '../ir/expr.ts';
import { abridged } from '../ir/print-expr.ts';
import { extentsOf, type Shape } from '../ir/shape.ts';
import { nodesOf } from '../ir/traverse.ts';
import type { Compute } from '../te/definition.ts';
import type { Tensor } from '../te/tensor.ts';
import { factsOf, isArithmetic, outsideInputs } from './facts.ts';

// What a group costs, as polynomials in the model's sizes. Unlike an index, a count may pass 32 bits.

export const COUNTED = ['operations', 'bytes', 'bytesUnfused'] as const;
export type Counted<T> = Readonly<Record<(typeof COUNTED)[number], T>>;

export const eachCount = <T>(make: (key: (typeof COUNTED)[number]) => T): Counted<T> =>
  Object.fromEntries(COUNTED.map((key) => [key, make(key)])) as Counted<T>;

export const elementsIn = (shape: Shape): Polynomial => shape.map(polynomialOf).reduce(product, ofNumber(1));

export const totalOf = (counts: readonly Polynomial[]): Polynomial => sum(counts.flat());

const bytesIn = (tensors: readonly Tensor[]): Polynomial =>
  totalOf(tensors.map(({ shape, dtype }) => scale(elementsIn(shape), bytesOf(dtype))));

function operationsOf(stage: Compute): Polynomial {
  const { axes, values, reduction } = stage.definition;
  const inner = reduction ? [...reduction.sources, ...reduction.reducer.combined] : [];
  const [once, each] = [values, inner].map((exprs) => nodesOf(exprs).filter(isArithmetic).length);
  const [elements, points] = [axes, factsOf(stage).loops].map((loops) => elementsIn(extentsOf(loops)));
  return sum(scale(elements, once), scale(points, each));
}

export const countsOf = (stages: readonly Compute[], stored: readonly Tensor[]): Counted<Polynomial> => ({
  operations: totalOf(stages.map(operationsOf)),
  bytes: bytesIn([...outsideInputs(stages), ...stored]),
  bytesUnfused: bytesIn(stages.flatMap(({ inputs, outputs }) => [...inputs, ...outputs])),
});

/** The count as a number, unless it depends on a symbol. */
export const figureOf = (count: Polynomial): number | null =>
  count.some(({ factors }) => factors.length > 0) ? null : (count[0]?.coefficient ?? 0);

/** A symbol or a call such as `min(n, 512)` needs no brackets. */
function factorText(factor: Expr): string {
  if (factor.kind === 'size' && !factor.definition) return factor.name;
  const text = abridged(factor);
  return /^\w+\([^()]*\)$/.test(text) ? text : `(${text})`;
}

/** The count as text, such as `8 * n * n + 40`, with the fastest-growing terms first. */
export function formulaOf(count: Polynomial, numberText: (value: number) => string = String, times = ' * '): string {
  const termText = ({ coefficient, factors }: Term): string => {
    const sizes = factors.map(factorText);
    return [...(coefficient === 1 && sizes.length > 0 ? [] : [numberText(coefficient)]), ...sizes.sort()].join(times);
  };
  const terms = count.toSorted((a, b) => b.factors.length - a.factors.length);
  return terms.map(termText).join(' + ') || '0';
}
