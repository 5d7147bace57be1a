import type { ExplorerData, Sizes } from '../explorer-data.ts';
import { type Measures, measureText, ratesText, shareText, sizesText, totalOf } from './measures.ts';

interface Props {
  readonly data: ExplorerData;
  readonly kernel: number;
  readonly measures: readonly Measures[];
  readonly sizes: Sizes;
}

/** What one kernel computes, moves and takes. */
export function Costs({ data, kernel, measures, sizes }: Props) {
  const [own, total, { costs, within }] = [measures[kernel], totalOf(measures), data.kernels[kernel]];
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
        {data.profile &&
          tile(
            'Measured time',
            'time',
            own.time > 0 ? ratesText(data, kernel) : 'not run, or too short for the clock',
            measuredAt && `at ${measuredAt}`,
          )}
      </dl>
      {(costs.operations.formula || costs.bytes.formula) && (
        <p class="aside">
          The model has free sizes, so these costs are formulas. The figures are for {sizesText(sizes)}.
        </p>
      )}
      {within && <p class="aside">Operations and bytes are for one call. A run may make none, or many.</p>}
    </>
  );
}
