import type { FusionGroup } from '../fuse/report.ts';
import type { Program } from '../ir/program.ts';
import { printable } from './table.ts';
import { colourClassOf, TAG_CLASSES } from './tag-classes.ts';

const COLOURS = ['#c9ecc4', '#bfe6ef', '#fdf0b0', '#fdcf9e', '#f6b8b4', '#d9c8f0'];
const MAX_NAME = 36;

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

type Ports = Pick<Program, 'inputs' | 'outputs' | 'calls'>;

function edgesOf(groups: readonly FusionGroup[], { inputs, outputs, calls }: Ports): Set<string> {
  const ids = groups.map(({ members }, g) => new Map(members.map(({ name }, m) => [name, `n${g}_${m}`])));
  const positions = new Map(groups.map(({ name }, g) => [name, g]));
  const inputIds = new Map(inputs.map(({ name }, i) => [name, `input${i}`]));
  const edges = new Set<string>();
  const join = (from?: string, to?: string, style = ''): unknown =>
    from && to && from !== to && edges.add(`${from} -> ${to}${style}`);
  groups.forEach(({ members, boundaries }, g) => {
    for (const { name, reads } of members) {
      for (const read of reads) join(ids[g].get(read) ?? inputIds.get(read), ids[g].get(name));
    }
    for (const { producer, consumer, group } of boundaries) {
      join(ids[g].get(producer), ids[positions.get(group) ?? g].get(consumer), ' [color="#b3261e" penwidth=1.4]');
    }
  });
  for (const { args, group: position } of calls) {
    for (const place of args) {
      if (place.kind !== 'output') continue;
      const { name } = outputs[place.index];
      const group = groups[position];
      // A call also has among its arguments the outputs of earlier kernels that it reads.
      if (group.inputs.includes(name) && !group.outputs.includes(name)) continue;
      const writer = [name, ...group.outputs].find((candidate) => ids[position].has(candidate));
      join(ids[position].get(writer ?? group.members.at(-1)?.name ?? ''), `output${place.index}`);
    }
  }
  return edges;
}

/** The graph with groups as boxes and nodes coloured by tag. Red edges go through memory. Constants are left out. */
export function dotOf(groups: readonly FusionGroup[], ports: Ports, withLegend: boolean): string {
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
  const lines = [
    `graph [fontname=Helvetica fontsize=10 ranksep=0.25 nodesep=0.25${withLegend ? ` ${legend()}` : ''}]`,
    'node [fontname=Helvetica fontsize=11 shape=box style="rounded,filled" color="#5b6570" height=0.35]',
    'edge [color="#5b6570" arrowsize=0.7]',
    ...ports.inputs.map(port('input')),
    ...groups.flatMap(cluster),
    ...ports.outputs.map(port('output')),
    ...edgesOf(groups, ports),
  ];
  return `digraph fusion {\n${lines.map((line) => `  ${line}\n`).join('')}}\n`;
}
