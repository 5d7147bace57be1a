import { sizeEvaluator } from '../../runtime/sizes.ts';
import type { ExplorerData, Sizes } from '../explorer-data.ts';
import { withPrefix } from '../figures.ts';

/** The figures of a kernel, or of all, at the sizes that the reader has set. */
export interface Measures {
  readonly operations: number;
  readonly bytes: number;
  readonly bytesUnfused: number;
  /** In milliseconds, and 0 without a profile. */
  readonly time: number;
}

/** The size of each of the model's symbols: the reader's, or else the one that it starts with. */
export const sizesOf = ({ symbols }: ExplorerData, chosen: Sizes): Map<string, number> =>
  new Map(symbols.map(([name, usual]) => [name, chosen.get(name) ?? usual]));

export function measuresAt({ kernels, sharedSizes, profile }: ExplorerData, sizes: Sizes): Measures[] {
  const sizeOf = sizeEvaluator(sharedSizes, sizes);
  // A size that is too small for the model makes extents such as `n - 2` negative.
  const figure = (tree: Parameters<typeof sizeOf>[0]): number => Math.max(0, sizeOf(tree));
  return kernels.map(({ costs }, i) => ({
    operations: figure(costs.operations.size),
    bytes: figure(costs.bytes.size),
    bytesUnfused: figure(costs.bytesUnfused.size),
    time: profile?.times[i] ?? 0,
  }));
}

export function totalOf(all: readonly Measures[]): Measures {
  const sum = (key: keyof Measures): number => all.reduce((total, each) => total + each[key], 0);
  return { operations: sum('operations'), bytes: sum('bytes'), bytesUnfused: sum('bytesUnfused'), time: sum('time') };
}

export const timeText = (ms: number): string =>
  ms < 1 ? `${Number((1000 * ms).toPrecision(3))} µs` : `${Number(ms.toPrecision(3))} ms`;

export function measureText(measures: Measures, key: keyof Measures): string {
  return key === 'time' ? timeText(measures.time) : withPrefix(measures[key], key === 'operations' ? '' : 'B');
}

/**
 * A kernel's rates, from its counts at the sizes that were measured. There are none where the work of that run is not
 * known: in a branch or a loop, or at a size that the profile does not give.
 */
export function ratesText(data: ExplorerData, kernel: number): string | undefined {
  const measured = new Map(data.profile?.sizes);
  const { costs, within } = data.kernels[kernel];
  const isFree = costs.operations.formula || costs.bytes.formula;
  if (within || (isFree && data.symbols.some(([name]) => !measured.has(name)))) return undefined;
  const { operations, bytes, time } = measuresAt(data, sizesOf(data, measured))[kernel];
  const rate = (count: number): string => (count / time / 1e6).toFixed(1);
  return `${rate(operations)} GFLOP/s, ${rate(bytes)}\u00a0GB/s`;
}

export function shareText(part: number, whole: number): string {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.1 ? 'under 0.1%' : `${percent.toFixed(percent < 10 ? 1 : 0)}%`;
}

export const sizesText = (sizes: Iterable<readonly [string, number]>): string =>
  [...sizes].map(([name, size]) => `${name}\u00a0=\u00a0${size}`).join(', ');
