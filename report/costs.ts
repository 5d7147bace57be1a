import { COUNTED, figureOf, formulaOf, totalOf } from '../fuse/counts.ts';
import type { CountedGroup } from '../fuse/report.ts';
import type { Polynomial } from '../ir/arith/polynomial.ts';
import type { Size } from '../ir/expr.ts';
import { symbolsIn } from '../ir/shape.ts';
import { counted } from '../support/errors.ts';
import { withPrefix } from './figures.ts';

/** A count that depends on a symbol, with three digits for each number: `1.18M·batch·seq + 590k`. */
export const shortFormula = (count: Polynomial): string =>
  formulaOf(count, (value) => withPrefix(value, '').replace(' ', ''), '·');

function amountOf(count: Polynomial, unit: '' | 'B'): string {
  const figure = figureOf(count);
  return figure === null ? `${shortFormula(count)}${unit && ' bytes'}` : withPrefix(figure, unit);
}

/** The symbols that the groups' counts depend on. */
export const freeSizesIn = (groups: readonly CountedGroup[]): Size[] =>
  symbolsIn(groups.flatMap(({ counts }) => COUNTED.flatMap((key) => counts[key].flatMap(({ factors }) => factors))));

/** What some groups compute and move, in words. */
export function costsOf(groups: readonly CountedGroup[]): string {
  const [operations, bytes, unfused] = COUNTED.map((key) => totalOf(groups.map(({ counts }) => counts[key])));
  const [moved, otherwise] = [bytes, unfused].map((count) => amountOf(count, 'B'));
  const isSaving = (figureOf(unfused) ?? Infinity) > (figureOf(bytes) ?? 0) && moved !== otherwise;
  return `${amountOf(operations, '')} operations, ${moved} moved${isSaving ? ` (${otherwise} unfused)` : ''}`;
}

export const nodeCountOf = (groups: readonly CountedGroup[]): number =>
  new Set(groups.flatMap(({ members }) => members.map(({ name }) => name))).size;

/** One line on a whole model. */
export function summaryOf(groups: readonly CountedGroup[], launches?: number): string {
  const launched = launches === undefined ? [] : [launches === 1 ? '1 launch' : `${launches} launches`];
  const size = `${counted(nodeCountOf(groups), 'node')} in ${counted(groups.length, 'kernel')}`;
  return [size, ...launched, costsOf(groups)].join(', ');
}
