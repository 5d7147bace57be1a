import type { FusionGroup } from '../fuse/report.ts';
import type { Drawable } from './drawable.ts';
import { printable } from './table.ts';
import { colourClassOf, TAG_CLASSES } from './tag-classes.ts';

const COLOURS = ['#c9ecc4', '#bfe6ef', '#fdf0b0', '#fdcf9e', '#f6b8b4', '#d9c8f0'];
const MAX_NAME = 36;
const MANY_KERNELS = 400;
const [MAX_READERS, MAX_SPAN] = [4, 4];
/** In the id of a node that is drawn again, it follows the id of the original. */
export const AGAIN = '_again';

/** The end of a long name is what tells it from its neighbours. */
export function shortened(name: string): string {
  const letters = [...name];
  return letters.length > MAX_NAME ? `…${letters.slice(1 - MAX_NAME).join('')}` : name;
}

/** Graphviz gives a meaning to backslashes and to HTML entities inside a label. */
function label(...lines: readonly string[]): string {
  const escaped = lines.map((line) => printable(line).replace(/["\\]/g, '\\$&').replaceAll('&', '&amp;'));
  return `label="${escaped.join('\\n')}"`;
}

function legend(): string {
  const cells = TAG_CLASSES.map(({ title }, i) => `<td bgcolor="${COLOURS[i]}">${title}</td>`);
  const rows = [cells.slice(0, 3), cells.slice(3)].map((row) => `<tr>${row.join('')}</tr>`);
  return `label=<<table border="0" cellpadding="3">${rows.join('')}</table>> labelloc=b`;
}

/** An edge into the kernel at `position`, between the ids of two nodes. */
interface Read {
  readonly from: string;
  readonly to: string;
  readonly position: number;
  readonly style: string;
  /** What a copy of `from` says. */
  readonly lines: readonly string[];
}

/**
 * A value that many kernels read, such as a mask, is drawn again every few kernels. Graphviz would fold the whole
 * picture up to shorten its edges, or take minutes to route them.
 */
function linesOf(reads: readonly Read[]): string[] {
  const readsOf = new Map<string, Read[]>();
  for (const read of reads)
    readsOf
      .set(read.from, readsOf.get(read.from) ?? [])
      .get(read.from)
      ?.push(read);
  const copies = new Map<Read, string>();
  for (const all of readsOf.values()) {
    if (new Set(all.map(({ position }) => position)).size <= MAX_READERS) continue;
    const [first, ...later] = all.toSorted((a, b) => a.position - b.position);
    let near = first.position;
    for (const read of later) {
      if (read.position - near > MAX_SPAN) near = read.position;
      if (near !== first.position) copies.set(read, `${read.from}${AGAIN}${near}`);
    }
  }
  return [
    ...[...copies].map(([{ lines }, id]) => `${id} [${label(...lines)} style="rounded,dashed"]`),
    ...reads.map((read) => `${copies.get(read) ?? read.from} -> ${read.to}${read.style}`),
  ];
}

function edgesOf({ groups, outputEdges, program: { inputs } }: Drawable): Set<string> {
  const ids = groups.map(({ members }, g) => new Map(members.map(({ name }, m) => [name, `n${g}_${m}`])));
  const positions = new Map(groups.map(({ name }, g) => [name, g]));
  const inputIds = new Map(inputs.map(({ name }, i) => [name, `input${i}`]));
  const edges: Read[] = [];
  const join = (position: number, from?: string, to?: string, lines: string[] = [], style = ''): unknown =>
    from && to && from !== to && edges.push({ from, to, position, lines, style });
  groups.forEach(({ members, boundaries }, g) => {
    for (const { name, reads } of members) {
      for (const read of reads) join(g, ids[g].get(read) ?? inputIds.get(read), ids[g].get(name), [shortened(read)]);
    }
    for (const { producer, consumer, group } of boundaries) {
      const position = positions.get(group) ?? g;
      const lines = [shortened(producer), `from #${g + 1}`];
      join(position, ids[g].get(producer), ids[position].get(consumer), lines, ' [color="#b3261e" penwidth=1.4]');
    }
  });
  for (const { group, producer, output } of outputEdges) join(group, ids[group].get(producer), `output${output}`);
  return new Set(linesOf(edges));
}

/** The graph with groups as boxes and nodes coloured by tag. Red edges go through memory. Constants are left out. */
export function dotOf(drawable: Drawable, withLegend: boolean): string {
  const { groups, program } = drawable;
  const port =
    (kind: string) =>
    ({ name }: { name: string }, i: number): string =>
      `${kind}${i} [${label(shortened(name))} shape=ellipse fillcolor=white]`;
  const cluster = ({ members, within = [] }: FusionGroup, g: number): string[] => [
    `subgraph cluster_${g} {`,
    `  id=group${g} ${label(`#${g + 1}`, ...within.map((body) => `in ${body}`))} labelloc=t labeljust=l style="rounded,filled" color="#8a94a0" fillcolor="#f4f6f8"`,
    ...members.map((member, m) => {
      const text = label(shortened(member.name), shortened(member.operator));
      return `  n${g}_${m} [id=group${g}_${m} ${text} fillcolor="${COLOURS[colourClassOf(member.tags)]}"]`;
    }),
    '}',
  ];
  // Straightening the edges takes most of the time for a large graph.
  const effort = groups.length > MANY_KERNELS ? ' nslimit=0.1' : '';
  const lines = [
    `graph [fontname=Helvetica fontsize=10 ranksep=0.25 nodesep=0.25${effort}${withLegend ? ` ${legend()}` : ''}]`,
    'node [fontname=Helvetica fontsize=11 shape=box style="rounded,filled" color="#5b6570" height=0.35]',
    'edge [color="#5b6570" arrowsize=0.7]',
    ...program.inputs.map(port('input')),
    ...groups.flatMap(cluster),
    ...program.outputs.map(port('output')),
    ...edgesOf(drawable),
  ];
  return `digraph fusion {\n${lines.map((line) => `  ${line}\n`).join('')}}\n`;
}
