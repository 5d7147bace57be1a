import type { ExplorerData, Sizes } from '../explorer-data.ts';
import { type Measures, measuresAt, measureText, shareText, sizesOf, sizesText, totalOf } from './measures.ts';

interface Props {
  readonly data: ExplorerData;
  readonly kernel: number;
  readonly measures: readonly Measures[];
  readonly sizes: Sizes;
}

/** The rates follow from the counts at the sizes that were measured, whatever the reader has set since. */
function ratesOf(data: ExplorerData, kernel: number): string {
  const { operations, bytes, time } = measuresAt(data, sizesOf(data, new Map(data.profile?.sizes)))[kernel];
  const rate = (count: number): string => (count / time / 1e6).toFixed(1);
  return time > 0 ? `${rate(operations)} GFLOP/s, ${rate(bytes)}\u00a0GB/s` : '';
}

/** What one kernel computes, moves and takes. */
export function Costs({ data, kernel, measures, sizes }: Props) {
  const [own, total, { costs }] = [measures[kernel], totalOf(measures), data.kernels[kernel]];
  const tile = (title: string, key: keyof Measures, ...notes: (string | false | undefined)[]) => (
    <div>
      <dt>{title}</dt>
      <dd>
        <strong>{measureText(own, key)}</strong>
        <span>{shareText(own[key], total[key])} of the model</span>
        {key !== 'time' && costs[key].formula && <code>{costs[key].formula}</code>}
        {notes.map((note) => note && <span>{note}</span>)}
      </dd>
    </div>
  );
  const measuredAt = sizesText(data.profile?.sizes ?? []);
  return (
    <>
      <dl class="costs">
        {tile('Operations', 'operations')}
        {tile('Bytes moved', 'bytes', own.bytesUnfused > own.bytes && `${measureText(own, 'bytesUnfused')} unfused`)}
        {data.profile && tile('Measured time', 'time', ratesOf(data, kernel), measuredAt && `at ${measuredAt}`)}
      </dl>
      {(costs.operations.formula || costs.bytes.formula) && (
        <p class="aside">
          The model has free sizes, so these costs are formulas. The figures are for {sizesText(sizes)}.
        </p>
      )}
    </>
  );
}
