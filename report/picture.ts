import { loadGraphviz } from '#libraries';
import { AGAIN, dotOf, shortened } from './dot.ts';
import type { Drawable } from './drawable.ts';
import type { BoundaryData, Box, Picture, PictureEdge, PictureNode } from './explorer-data.ts';
import { printable } from './table.ts';
import { colourClassOf } from './tag-classes.ts';

// Graphviz's layout as plain numbers. The page draws it, so no markup is ever made from a model's names.

/** Laying out more than this takes Graphviz minutes. */
export const MAX_LAID_OUT_NODES = 3000;
const POINTS_PER_INCH = 72;
const HEAD_WIDTH = 0.4;

/** The parts of Graphviz's format `json0` that are used. Clusters come first among its objects. */
interface Layout {
  readonly bb: string;
  readonly objects: readonly Readonly<Record<'name' | 'bb' | 'pos' | 'width' | 'height', string>>[];
  readonly edges?: readonly { readonly tail: number; readonly head: number; readonly pos?: string }[];
}

export const laidOutNodes = ({ groups }: Drawable): number =>
  groups.reduce((count, { members }) => count + members.length, 0);

const numbersIn = (text: string): number[] => text.split(',').map(Number);
const rounded = (value: number): number => Math.round(10 * value) / 10;

/** A spline is its tip, as `e,x,y`, and then the control points of its curves. Graphviz's y axis points up. */
function outlinesOf(spline: string, height: number): Omit<PictureEdge, 'title'> {
  const [tip, ...points] = spline.replace('e,', '').split(' ').map(numbersIn);
  const text = ([x, y]: readonly number[]): string => `${rounded(x)},${rounded(height - y)}`;
  const [x, y] = points[points.length - 1];
  const [dx, dy] = [HEAD_WIDTH * (tip[1] - y), HEAD_WIDTH * (x - tip[0])];
  const ys = [tip, ...points].map(([, up]) => Math.round(height - up));
  const top = Math.min(...ys);
  return {
    y: top,
    height: Math.max(...ys) - top,
    curve: `M${text(points[0])}C${points.slice(1).map(text).join(' ')}`,
    head: `M${[tip, [x + dx, y + dy], [x - dx, y - dy]].map(text).join(' ')}Z`,
  };
}

/** What each node of `dotOf` stands for, by its name there. */
function meaningsOf({ groups, program }: Drawable): Map<string, Omit<PictureNode, keyof Box>> {
  const meanings = new Map<string, Omit<PictureNode, keyof Box>>();
  const linesOf = (...names: string[]): string[] => names.map((name) => printable(shortened(name)));
  for (const [i, { name }] of program.inputs.entries()) meanings.set(`input${i}`, { name, lines: linesOf(name) });
  for (const [i, { name }] of program.outputs.entries()) meanings.set(`output${i}`, { name, lines: linesOf(name) });
  for (const [kernel, { members }] of groups.entries())
    for (const [m, { name, operator, tags }] of members.entries())
      meanings.set(`n${kernel}_${m}`, { name, lines: linesOf(name, operator), kernel, colour: colourClassOf(tags) });
  return meanings;
}

export async function pictureOf(drawable: Drawable, boundaries: readonly BoundaryData[]): Promise<Picture> {
  const viz = await (await loadGraphviz()).instance();
  const dot = dotOf(drawable, false);
  const { bb, objects, edges = [] } = JSON.parse(viz.renderString(dot, { format: 'json0' })) as Layout;
  const [, , width, height] = numbersIn(bb);
  const boxOf = (left: number, bottom: number, right: number, top: number): Box => ({
    x: rounded(left),
    y: rounded(height - top),
    width: rounded(right - left),
    height: rounded(top - bottom),
  });

  const meanings = meaningsOf(drawable);
  const nodes = objects.map((object): PictureNode | undefined => {
    const [id, copy] = object.name.split(AGAIN);
    const meaning = meanings.get(id);
    if (!meaning) return undefined;
    const [x, y] = numbersIn(object.pos);
    const [across, up] = [object.width, object.height].map((inches) => (Number(inches) * POINTS_PER_INCH) / 2);
    const { lines, kernel } = meaning;
    const again = copy && { isCopy: true, lines: kernel === undefined ? lines : [lines[0], `from #${kernel + 1}`] };
    return { ...meaning, ...again, ...boxOf(x - across, y - up, x + across, y + up) };
  });
  const clusters = new Map(objects.map(({ name, bb }) => [name, bb]));
  const positions = new Map(
    boundaries.map(({ from, producer, to, consumer }, i) => [JSON.stringify([from, producer, to, consumer]), i]),
  );
  return {
    width,
    height,
    kernels: drawable.groups.map((_, g) => {
      const [left, bottom, right, top] = numbersIn(clusters.get(`cluster_${g}`) as string);
      return boxOf(left, bottom, right, top);
    }),
    nodes: nodes.filter((node) => node !== undefined),
    edges: edges.flatMap(({ tail, head, pos }) => {
      const [from, to] = [nodes[tail], nodes[head]] as PictureNode[];
      const boundary = positions.get(JSON.stringify([from.kernel, from.name, to.kernel, to.name]));
      return pos ? [{ ...outlinesOf(pos, height), title: `${from.name} → ${to.name}`, boundary }] : [];
    }),
  };
}
