import type { CommonManifest } from '../runtime/manifest.ts';
import { type Column, table } from './table.ts';

const COLUMNS: readonly Column[] = [
  { title: '#', figures: true },
  { title: 'stages' },
  { title: 'ms', figures: true },
  { title: 'share', figures: true },
  { title: 'GFLOP/s', figures: true },
  { title: 'GB/s', figures: true },
];
const MAX_NAMES = 4;

/** Each kernel's time, its share of the run, and its rates where its counts are known. The slowest come first. */
export function profileTable({ kernels, costs }: CommonManifest, times: readonly number[], width: number): string {
  const total = times.reduce((sum, ms) => sum + ms, 0);
  const rows = kernels.map(({ name, nodes, stages = nodes }, i) => {
    const ms = times[i] ?? 0;
    const work = costs?.[i].perCall ? undefined : costs?.[i];
    const rate = (count?: number | null): string => (count && ms > 0 ? (count / ms / 1e6).toFixed(1) : '-');
    const more = stages.length > MAX_NAMES ? ` and ${stages.length - MAX_NAMES} more` : '';
    const label = stages.slice(0, MAX_NAMES).join(', ') + more || name;
    const share = `${(total > 0 ? (100 * ms) / total : 0).toFixed(1)}%`;
    return {
      ms,
      cells: [String(i + 1), label, ms.toFixed(3), share, rate(work?.operations), rate(work?.bytes)],
    };
  });
  const sorted = rows.sort((a, b) => b.ms - a.ms).map(({ cells }) => cells);
  return table(COLUMNS, [...sorted, ['', 'all kernels', total.toFixed(3), '', '', '']], width);
}
