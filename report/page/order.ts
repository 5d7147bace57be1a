import type { KernelData } from '../explorer-data.ts';
import type { Measures } from './measures.ts';
import type { Match } from './search.ts';

export type SortKey = 'number' | 'name' | 'rule' | 'operations' | 'bytes' | 'time';

export interface Order {
  readonly key: SortKey;
  readonly isDescending: boolean;
}

export const RUN_ORDER: Order = { key: 'number', isDescending: false };

export const isMeasure = (key: SortKey): key is 'operations' | 'bytes' | 'time' =>
  key === 'operations' || key === 'bytes' || key === 'time';

/** The order after a click on a column. Costs start with the largest, and a second click turns any order round. */
export const orderAfterClick = (order: Order, key: SortKey): Order => ({
  key,
  isDescending: key === order.key ? !order.isDescending : isMeasure(key),
});

const names = new Intl.Collator('en', { numeric: true });

export function sorted(
  matches: readonly Match[],
  { key, isDescending }: Order,
  kernels: readonly KernelData[],
  measures: readonly Measures[],
): Match[] {
  const compare = (a: number, b: number): number => {
    if (key === 'number') return a - b;
    return isMeasure(key) ? measures[a][key] - measures[b][key] : names.compare(kernels[a][key], kernels[b][key]);
  };
  return matches.toSorted((a, b) => compare(a.kernel, b.kernel) * (isDescending ? -1 : 1));
}
