import { useLayoutEffect, useState } from 'preact/hooks';
import type { ExplorerData, Sizes } from '../explorer-data.ts';
import type { Choice, Choose } from './choice.ts';
import { Code } from './code.tsx';
import { Costs } from './costs.tsx';
import type { Measures } from './measures.ts';
import { NestAfterPass } from './nest.tsx';
import { Overview } from './overview.tsx';
import { Tabs } from './tabs.tsx';

interface Props {
  readonly data: ExplorerData;
  readonly choice: Choice;
  readonly measures: readonly Measures[];
  readonly sizes: Sizes;
  readonly isWide: boolean;
  readonly onChoose: Choose;
  readonly onWide: (isWide: boolean) => void;
  /** Moves this many places along the list. */
  readonly onStep: (step: number) => void;
  readonly onBack: () => void;
}

/** All about the chosen kernel. */
export function Details({ data, choice, measures, sizes, isWide, onChoose, onWide, onStep, onBack }: Props) {
  const [tab, setTab] = useState<'overview' | 'nest' | 'code'>('overview');
  const [pass, setPass] = useState('');
  const { kernel, boundary } = choice;
  useLayoutEffect(() => {
    if (boundary !== undefined) setTab('overview');
  }, [boundary]);
  const { name, rule, within = [], listing } = data.kernels[kernel];
  const { first, nests, code } = data.listings[listing];
  return (
    <aside class="details" aria-label="Details">
      <header>
        <button type="button" class="back" onClick={onBack}>
          ‹ Back
        </button>
        <div class="heading">
          <h2>
            <span>#{kernel + 1}</span> {name}
          </h2>
          <p>
            {rule === 'hand' ? (
              'Scheduled by hand'
            ) : (
              <>
                Scheduled by the rule <b>{rule}</b>
              </>
            )}
            {within.toReversed().map((body) => `, in ${body}`)}
          </p>
        </div>
        <button type="button" aria-label="The kernel before" onClick={() => onStep(-1)}>
          ↑
        </button>
        <button type="button" aria-label="The next kernel" onClick={() => onStep(1)}>
          ↓
        </button>
        <button type="button" class="widen" onClick={() => onWide(!isWide)}>
          {isWide ? 'Narrow' : 'Widen'}
        </button>
      </header>
      <Tabs
        label="What to show of the kernel"
        current={tab}
        onChange={setTab}
        tabs={[
          ['overview', 'Overview'],
          ['nest', 'Loop nest'],
          ['code', data.language],
        ]}
      />
      {tab !== 'overview' && first !== kernel && (
        <p class="aside shared">
          It runs the same code as{' '}
          <button type="button" class="link" onClick={() => onChoose({ kernel: first })}>
            #{first + 1}
          </button>
          , whose names appear here.
        </p>
      )}
      {tab === 'overview' && (
        <div class="overview" key={`${kernel} ${boundary}`}>
          <Overview {...{ data, choice, onChoose }}>
            <Costs {...{ data, kernel, measures, sizes }} />
          </Overview>
        </div>
      )}
      {tab === 'nest' && <NestAfterPass nests={nests} pass={pass} onPass={setPass} />}
      {tab === 'code' && <Code key={listing} text={code} language={data.language} />}
    </aside>
  );
}
