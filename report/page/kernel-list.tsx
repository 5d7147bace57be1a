import { useEffect, useMemo, useRef } from 'preact/hooks';
import type { ExplorerData } from '../explorer-data.ts';
import { type Measures, measureText } from './measures.ts';
import { isMeasure, type Order, orderAfterClick, type SortKey } from './order.ts';
import type { Match } from './search.ts';

const COLUMNS: readonly (readonly [key: SortKey, title: string, meaning: string])[] = [
  ['number', '#', 'the order in which kernels run'],
  ['name', 'Kernel', 'name'],
  ['rule', 'Rule', 'the rule that scheduled it'],
  ['operations', 'Ops', 'arithmetic operations'],
  ['bytes', 'Bytes', 'the bytes that it reads and writes'],
  ['time', 'Time', 'measured time'],
];

interface RowProps {
  readonly data: ExplorerData;
  readonly match: Match;
  readonly measures: Measures;
  /** The largest of each measure, which fills its bar. */
  readonly most: Omit<Measures, 'bytesUnfused'>;
  readonly isChosen: boolean;
}

function Row({ data, match, measures, most, isChosen }: RowProps) {
  // With thousands of kernels, a step must not render them all again.
  return useMemo(() => {
    const { name, rule } = data.kernels[match.kernel];
    const keys = COLUMNS.map(([key]) => key)
      .filter(isMeasure)
      .filter((key) => key !== 'time' || data.profile);
    return (
      <tr data-kernel={match.kernel} aria-current={isChosen}>
        <td class="number">{match.kernel + 1}</td>
        <td class="name">
          <button type="button" tabIndex={isChosen ? 0 : -1} title={name}>
            {name}
          </button>
          {match.found && <small>{match.found}</small>}
        </td>
        <td class="rule">{rule}</td>
        {keys.map((key) => (
          <td key={key} class={key} style={{ '--share': measures[key] / most[key] || 0 }}>
            {measureText(measures, key)}
          </td>
        ))}
      </tr>
    );
  }, [data, match, measures, most, isChosen]);
}

interface Props {
  readonly data: ExplorerData;
  readonly rows: readonly Match[];
  readonly measures: readonly Measures[];
  readonly chosen: number;
  readonly order: Order;
  readonly onOrder: (order: Order) => void;
  readonly onOpen: (kernel: number) => void;
}

/** The kernels with their rules and costs, in an order that the reader picks. */
export function KernelList({ data, rows, measures, chosen, order, onOrder, onOpen }: Props) {
  const body = useRef<HTMLTableSectionElement>(null);
  const most = useMemo(() => {
    const largest = (key: keyof Measures): number => measures.reduce((max, each) => Math.max(max, each[key]), 0);
    return { operations: largest('operations'), bytes: largest('bytes'), time: largest('time') };
  }, [measures]);
  useEffect(() => {
    const button = body.current?.querySelector<HTMLElement>('[aria-current=true] button');
    if (body.current?.contains(document.activeElement)) button?.focus({ preventScroll: true });
    button?.scrollIntoView({ block: 'nearest' });
  }, [chosen]);
  const sort = (key: SortKey): void => {
    onOrder(orderAfterClick(order, key));
    body.current?.closest('.rows')?.scrollTo(0, 0);
  };
  const open = ({ target }: Event): void => {
    const row = (target as Element).closest<HTMLElement>('[data-kernel]');
    if (row) onOpen(Number(row.dataset.kernel));
  };
  const direction = order.isDescending ? 'descending' : 'ascending';
  return (
    <div class="rows">
      <table class="kernels" aria-label="Kernels">
        <thead>
          <tr>
            {COLUMNS.filter(([key]) => key !== 'time' || data.profile).map(([key, title, meaning]) => (
              <th key={key} class={key} aria-sort={key === order.key ? direction : undefined}>
                <button type="button" title={`Sort by ${meaning}`} onClick={() => sort(key)}>
                  {title}
                </button>
              </th>
            ))}
          </tr>
        </thead>
        {/* biome-ignore lint/a11y/useKeyWithClickEvents: each row has a button, whose clicks arrive here */}
        <tbody ref={body} onClick={open}>
          {rows.map((match) => (
            <Row
              key={match.kernel}
              {...{ data, match, most }}
              measures={measures[match.kernel]}
              isChosen={match.kernel === chosen}
            />
          ))}
        </tbody>
      </table>
    </div>
  );
}
