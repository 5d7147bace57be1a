import type { CountedGroup, GroupBoundary, GroupEdge } from '../fuse/report.ts';
import { forbids } from '../fuse/table.ts';
import { elementCount } from '../ir/dtype.ts';
import type { LaunchInfo } from '../runtime/manifest.ts';
import { costsOf, freeSizesIn, summaryOf } from './costs.ts';
import { extentsText } from './figures.ts';
import { type Column, type Row, table } from './table.ts';

const COLUMNS: readonly Column[] = [
  { title: '#', figures: true },
  { title: 'rule' },
  { title: 'node' },
  { title: 'operator' },
  { title: 'tags' },
  { title: 'joins as (table row)' },
];
const MAX_FOLDED = 4;

/** The row of the fusion table at a boundary. Where it allows a merge, a proof or a cost refused. */
const rowOf = ({ row, tags, merge }: GroupEdge): string =>
  `table row ${row} (${tags.join(', ')})${forbids(merge) ? '' : ' would allow it'}`;

const mergeOf = ({ merge, row }: GroupEdge): string => `${merge} (${row})`;

const describeLaunch = ({ name, grid, block, steps }: LaunchInfo): string =>
  `launch ${name}: grid ${extentsText(grid)}, block ${extentsText(block)}${steps ? `, for each of ${extentsText(steps)} steps` : ''}`;

/** Nothing if the number of some steps depends on a symbol. */
function launchCount(launches?: readonly LaunchInfo[]): number | undefined {
  const count = launches?.reduce((total, { steps = [] }) => total + elementCount(steps.map(Number)), 0);
  return Number.isNaN(count) ? undefined : count;
}

function boundaryRows(edge: GroupBoundary, from: CountedGroup, to: CountedGroup, number: number): string[] {
  const end = (name: string, { members }: CountedGroup): string =>
    `${name} ${members.find((member) => member.name === name)?.result ?? ''}`.trimEnd();
  return [
    `${end(edge.producer, from)} -> ${end(edge.consumer, to)} (#${number})${edge.cut ? '' : `, ${rowOf(edge)}`}:`,
    `  ${edge.reason}`,
    ...(edge.advice ? [`  to join them: ${edge.advice}`] : []),
  ];
}

function foldingRows({ folded = [] }: CountedGroup): string[] {
  const [scales, constants] = ['scale', 'constant'].map((kind) => folded.filter(({ as }) => as === kind));
  const names = constants.slice(0, MAX_FOLDED).map(({ name }) => name);
  const more = constants.length > MAX_FOLDED ? ` and ${constants.length - MAX_FOLDED} more` : '';
  return [
    ...scales.map(({ name, into }) => `the scale of ${name} is folded into the weights of ${into}`),
    ...(names.length > 0 ? [`computed into its weights at build time: ${names.join(', ')}${more}`] : []),
  ];
}

function freeSizesNote(groups: readonly CountedGroup[]): string[] {
  const names = [...new Set(freeSizesIn(groups).map(({ name }) => name))];
  const how = 'For figures, fix sizes with --dim, or set them on the page of --draw FILE.html.';
  return names.length > 0 ? [`Costs are formulas, since only a run knows ${names.join(', ')}. ${how}`] : [];
}

/** The fusion groups as a table: each one's nodes, what it costs, its launches on a GPU, and why it ends where it does. */
export function explainGroups(
  groups: readonly CountedGroup[],
  width: number,
  launches?: readonly LaunchInfo[],
): string {
  const numbers = new Map(groups.map(({ name }, i) => [name, i + 1]));
  const rowsOf = (group: CountedGroup, i: number): Row[] => [
    ...group.members.map(({ name, operator, tags }, at) => [
      ...(at === 0 ? [String(i + 1), group.rule] : ['', '']),
      name,
      operator,
      [...new Set(tags)].join(' '),
      [...new Set(group.merges.filter(({ consumer }) => consumer === name).map(mergeOf))].join(', '),
    ]),
    ...(group.within ? [`runs in ${group.within.toReversed().join(', in ')}`] : []),
    `${group.name}: ${costsOf([group])}`,
    ...foldingRows(group),
    ...(launches ?? []).filter(({ kernel }) => kernel === i).map(describeLaunch),
    ...group.boundaries.flatMap((edge) => {
      const number = numbers.get(edge.group) as number;
      return boundaryRows(edge, group, groups[number - 1], number);
    }),
    '',
  ];
  return table(
    COLUMNS,
    [...groups.flatMap(rowsOf), summaryOf(groups, launchCount(launches)), ...freeSizesNote(groups)],
    width,
  );
}
