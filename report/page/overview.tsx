import type { ComponentChildren } from 'preact';
import type { ExplorerData, KernelData } from '../explorer-data.ts';
import { BoundaryCard } from './boundary.tsx';
import { TagChips } from './chips.tsx';
import type { Choice, Choose } from './choice.ts';

function Section({ title, children }: { readonly title: string; readonly children: ComponentChildren }) {
  return (
    <section>
      <h3>{title}</h3>
      {children}
    </section>
  );
}

function Nodes({ members, merges, folded = [] }: KernelData) {
  const joinsOf = (name: string): string =>
    [...new Set(merges.flatMap(({ consumer, merge }) => (consumer === name ? [merge] : [])))].join(', ');
  return (
    <Section title="Nodes">
      <table class="nodes">
        <thead>
          <tr>
            <th>Node, operator and result</th>
            <th>Tags</th>
            <th>Joins as</th>
          </tr>
        </thead>
        <tbody>
          {members.map(({ name, operator, result, tags }) => (
            <tr key={name}>
              <td>
                {name} <span class="operator">{operator}</span>
                <code>{result}</code>
              </td>
              <td>
                <TagChips tags={tags} />
              </td>
              <td>{joinsOf(name)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {folded.map(({ name, operator, into, as }) => (
        <p key={name} class="folded">
          <b>{name}</b> ({operator}){' '}
          {as === 'scale' ? 'had its scale folded' : 'was computed at build time, and folded'} into the weights of{' '}
          <b>{into}</b>.
        </p>
      ))}
    </Section>
  );
}

function Memory({ reads, writes }: KernelData) {
  return (
    <Section title="Memory">
      <dl class="memory">
        <dt>Reads</dt>
        <dd class="chips">
          {reads.map(({ name, kind }) => (
            <span key={name} class="chip">
              {kind !== 'value' && <i>{kind} </i>}
              {name}
            </span>
          ))}
          {reads.length === 0 && 'nothing'}
        </dd>
        <dt>Writes</dt>
        <dd class="chips">
          {writes.map((name) => (
            <span key={name} class="chip">
              {name}
            </span>
          ))}
        </dd>
      </dl>
    </Section>
  );
}

interface Props {
  readonly data: ExplorerData;
  readonly choice: Choice;
  readonly onChoose: Choose;
  /** The kernel's costs. */
  readonly children: ComponentChildren;
}

/** What is in a kernel, and why no more is. A boundary that was chosen comes first. */
export function Overview({ data, choice: { kernel, boundary: chosen }, onChoose, children }: Props) {
  const card = (boundary: number) => (
    <BoundaryCard key={boundary} {...{ data, boundary, kernel, onChoose }} isChosen={boundary === chosen} />
  );
  const cardsAt = (end: 'from' | 'to', title: string) => {
    const cards = data.boundaries.flatMap((edge, i) => (edge[end] === kernel && i !== chosen ? [card(i)] : []));
    return cards.length > 0 && <Section title={title}>{cards}</Section>;
  };
  const apart = chosen === undefined ? undefined : data.boundaries[chosen];
  return (
    <>
      {apart && (
        <Section title={`Why #${apart.from + 1} and #${apart.to + 1} are two kernels`}>
          {card(chosen as number)}
        </Section>
      )}
      {children}
      <Nodes {...data.kernels[kernel]} />
      {cardsAt('from', 'Why it ends here')}
      {cardsAt('to', 'Why it starts here')}
      <Memory {...data.kernels[kernel]} />
    </>
  );
}
