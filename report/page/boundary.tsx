import { Fragment } from 'preact';
import type { BoundaryData, ExplorerData } from '../explorer-data.ts';
import { READ_MEANINGS, STAGE_MEANINGS } from '../tag-classes.ts';
import type { Choose } from './choice.ts';

interface Props {
  readonly data: ExplorerData;
  readonly boundary: number;
  /** The kernel whose details it stands in. It links to the other. */
  readonly kernel: number;
  readonly isChosen?: boolean;
  readonly onChoose: Choose;
}

const ROLES = ['producer', 'read', 'consumer'];
const meaningOf = (tag: string, role: number): string | undefined =>
  (ROLES[role] === 'read' ? READ_MEANINGS : STAGE_MEANINGS).get(tag);

/** The three tags of an edge, and what the fusion table says to them. */
function TableRow({ edge, isChosen }: { readonly edge: BoundaryData; readonly isChosen?: boolean }) {
  const { advice, row, rowSays, rowAllows, tags } = edge;
  return (
    <>
      <div class={isChosen ? 'roles' : 'chips'}>
        {tags.map((tag, i) => (
          <Fragment key={ROLES[i]}>
            <span class="chip" title={meaningOf(tag, i)}>
              <i>{ROLES[i]}</i> {tag}
            </span>
            {isChosen && <span class="aside">{meaningOf(tag, i)}</span>}
          </Fragment>
        ))}
      </div>
      <p class="aside">
        Row {row} of the fusion table {rowAllows ? 'would allow it' : 'says no'}: {rowSays}.
        {!advice && ' No option of the build joins these two kernels.'}
      </p>
    </>
  );
}

/** One edge between two kernels, and why they are not one. */
export function BoundaryCard({ data, boundary, kernel, isChosen, onChoose }: Props) {
  const { from, to, producer, consumer, reason, advice, cut } = data.boundaries[boundary];
  const other = kernel === from ? to : from;
  const end = (name: string, position: number) => (
    <span>
      <b>{name}</b> <code>{data.kernels[position].members.find((member) => member.name === name)?.result}</code>
    </span>
  );
  return (
    <article class={isChosen ? 'boundary chosen' : 'boundary'}>
      <header>
        <span class="ends">
          {end(producer, from)} → {end(consumer, to)}
        </span>
        <button type="button" class="link" onClick={() => onChoose({ kernel: other, boundary })}>
          {kernel === from ? 'to' : 'from'} #{other + 1} {data.kernels[other].name}
        </button>
      </header>
      <p class="reason">{reason}.</p>
      {advice && (
        <p class="advice">
          <b>To join them:</b> {advice}.
        </p>
      )}
      {!cut && <TableRow edge={data.boundaries[boundary]} isChosen={isChosen} />}
    </article>
  );
}
