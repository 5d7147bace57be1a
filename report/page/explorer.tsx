import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { ExplorerData, Sizes } from '../explorer-data.ts';
import { Legend } from './chips.tsx';
import { type Choice, type Choose, choiceIn } from './choice.ts';
import { Details } from './details.tsx';
import { Graph } from './graph.tsx';
import { KernelList } from './kernel-list.tsx';
import { measuresAt, sizesOf } from './measures.ts';
import { RUN_ORDER, sorted } from './order.ts';
import { search } from './search.ts';
import { Splitter } from './splitter.tsx';
import { Summary } from './summary.tsx';
import { Tabs } from './tabs.tsx';

interface Props {
  readonly data: ExplorerData;
  readonly choice?: Choice;
  readonly onChoose: Choose;
  /** The sizes that the reader has set. */
  readonly sizes: Sizes;
  readonly onSizes: (sizes: Sizes) => void;
  readonly hasTitle?: boolean;
  /** What to show first, where there is no room for both. */
  readonly firstView?: 'list' | 'graph';
}

const STEPS: Readonly<Record<string, number>> = { ArrowUp: -1, ArrowDown: 1 };
/** In these the arrow keys have a job of their own. */
const OWN_ARROWS = 'select, pre, input[type=number]';

/** The list, the graph and the details of one build. The style sheet decides how many of them there is room for. */
export function Explorer({
  data,
  choice: given,
  onChoose,
  sizes: chosenSizes,
  onSizes,
  hasTitle,
  firstView = 'list',
}: Props) {
  const [query, setQuery] = useState('');
  const [order, setOrder] = useState(RUN_ORDER);
  const [view, setView] = useState(firstView);
  const [isOpen, setOpen] = useState(given !== undefined);
  const [isWide, setWide] = useState(false);
  const [split, setSplit] = useState<number>();
  const root = useRef<HTMLDivElement>(null);

  const sizes = useMemo(() => sizesOf(data, chosenSizes), [data, chosenSizes]);
  const measures = useMemo(() => measuresAt(data, sizes), [data, sizes]);
  const matches = useMemo(() => search(data.kernels, query), [data, query]);
  const rows = useMemo(() => sorted(matches, order, data.kernels, measures), [matches, order, measures]);
  const choice = choiceIn(data, given);

  const open = (next: Choice): void => {
    onChoose(next);
    setOpen(true);
  };
  const step = (by: number): void => {
    const at = rows.findIndex(({ kernel }) => kernel === choice.kernel);
    const next = rows[at < 0 ? 0 : at + by];
    if (next) onChoose({ kernel: next.kernel });
  };
  const openMatch = (): void => {
    const exact = rows.filter(({ isExact }) => isExact);
    const best = exact.length > 0 ? exact : rows;
    const match = best.find(({ kernel }) => kernel === choice.kernel) ?? best[0];
    if (match) open({ kernel: match.kernel });
  };
  // A plain effect runs a frame late, and a quick key would meet the rows as they were.
  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      const target = event.target as HTMLElement;
      if (target !== document.body && !root.current?.contains(target)) return;
      if (event.key in STEPS && !target.closest(OWN_ARROWS)) step(STEPS[event.key]);
      else if (event.key === '/' && !target.closest('input'))
        root.current?.querySelector<HTMLElement>('[type=search]')?.focus();
      else return;
      event.preventDefault();
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  });
  useEffect(() => {
    if (!given) setOpen(false);
  }, [given]);

  return (
    <div class="explorer" ref={root} data-view={view} data-open={isOpen} data-wide={isWide}>
      <Summary {...{ data, measures, sizes, onSizes, hasTitle }} />
      <div class="panes" style={split === undefined ? {} : { '--details': `${100 - split}%` }}>
        <Tabs
          kind="views"
          label="View"
          current={view}
          onChange={setView}
          tabs={[
            ['list', 'Kernels'],
            ['graph', 'Graph'],
          ]}
        />
        <nav class="list" aria-label="Kernels">
          <input
            type="search"
            aria-label="Find"
            placeholder="Find a node, weight, operator or #26"
            value={query}
            onInput={({ currentTarget }) => setQuery(currentTarget.value)}
            onKeyDown={({ key }) => key === 'Enter' && openMatch()}
          />
          <p class="found" role="status">
            {query.trim() &&
              (rows.length > 0
                ? `${rows.length} of ${data.kernels.length} match. Enter opens the best.`
                : `Nothing matches “${query.trim()}”.`)}
          </p>
          <KernelList
            {...{ data, rows, measures, order }}
            chosen={choice.kernel}
            onOrder={setOrder}
            onOpen={(kernel) => open({ kernel })}
          />
        </nav>
        <section class="picture" aria-label="Graph">
          {data.picture ? (
            <Graph
              {...{ data, choice }}
              picture={data.picture}
              layout={`${view} ${isOpen} ${isWide}`}
              onChoose={open}
            />
          ) : (
            <p class="empty">This graph is too large to draw. The list has all its kernels.</p>
          )}
          <Legend />
        </section>
        <Splitter label="The width of the details" position={split ?? 65} range={[35, 80]} onMove={setSplit} />
        {data.kernels.length > 0 && (
          <Details
            {...{ data, choice, measures, sizes, isWide, onChoose }}
            onWide={setWide}
            onStep={step}
            onBack={() => setOpen(false)}
          />
        )}
      </div>
    </div>
  );
}
