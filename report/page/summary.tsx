import { counted } from '../../support/errors.ts';
import type { ExplorerData, Sizes } from '../explorer-data.ts';
import { type Measures, measureText, sizesText, totalOf } from './measures.ts';

interface SizeProps {
  readonly sizes: Sizes;
  readonly onSizes: (sizes: Sizes) => void;
}

export function SizeFields({ sizes, onSizes }: SizeProps) {
  const set = (name: string, { validity, valueAsNumber }: HTMLInputElement): void => {
    if (validity.valid) onSizes(new Map([...sizes, [name, valueAsNumber]]));
  };
  if (sizes.size === 0) return null;
  return (
    <div class="sizes">
      <span title="The build serves all sizes, so its costs are formulas">Free sizes</span>
      {[...sizes].map(([name, size]) => (
        <label key={name}>
          {name}
          <input
            type="number"
            required
            min={0}
            max={2 ** 31 - 1}
            value={size}
            onInput={({ currentTarget }) => set(name, currentTarget)}
          />
        </label>
      ))}
    </div>
  );
}

interface Props extends SizeProps {
  readonly data: ExplorerData;
  readonly measures: readonly Measures[];
  readonly hasTitle?: boolean;
}

/** The whole model in a line, and the sizes that its figures are for. */
export function Summary({ data, measures, hasTitle, sizes, onSizes }: Props) {
  const total = totalOf(measures);
  const measuredAt = sizesText(data.profile?.sizes ?? []);
  return (
    <header class="summary">
      <div>
        {hasTitle && <h1>{data.title}</h1>}
        <p>
          <b>
            {counted(data.nodeCount, 'node')} in {counted(data.kernels.length, 'kernel')}
          </b>
          <span>{measureText(total, 'operations')} operations</span>
          <span>
            {measureText(total, 'bytes')} moved
            {total.bytesUnfused > total.bytes && ` (${measureText(total, 'bytesUnfused')} unfused)`}
          </span>
          {data.profile && (
            <span>
              {measureText(total, 'time')} measured{measuredAt && ` at ${measuredAt}`}
            </span>
          )}
        </p>
      </div>
      <SizeFields sizes={sizes} onSizes={onSizes} />
    </header>
  );
}
