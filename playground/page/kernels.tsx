import { useMemo, useState } from 'preact/hooks';
import type { Sizes } from '../../report/explorer-data.ts';
import type { Choice } from '../../report/page/choice.ts';
import { Explorer } from '../../report/page/explorer.tsx';
import type { Outcome } from './outcome.ts';

interface Props {
  readonly outcome: Outcome;
  readonly sizes: Sizes;
  readonly onSizes: (sizes: Sizes) => void;
}

/** The explorer, for the last build that worked. */
export function Kernels({ outcome: { data, run, hasRun, isStale, doing }, sizes, onSizes }: Props) {
  const [choice, setChoice] = useState<Choice>();
  const profile = hasRun ? run?.profile : undefined;
  const timed = useMemo(() => data && { ...data, profile }, [data, profile]);
  if (!timed) return <p class="empty">{doing ? `${doing}…` : 'The kernels appear here once the program is built.'}</p>;
  return (
    <>
      {isStale && <p class="notice floating">These kernels are from the last version that was built.</p>}
      <div class={isStale ? 'built stale' : 'built'}>
        <Explorer data={timed} onChoose={setChoice} firstView="graph" {...{ choice, sizes, onSizes }} />
      </div>
    </>
  );
}
