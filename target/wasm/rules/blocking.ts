import { bytesOf } from '../../../ir/dtype.ts';
import { estimate, GUESSED_SIZE, pointsIn } from '../../../ir/estimate.ts';
import type { Axis } from '../../../ir/expr.ts';
import { areFixed } from '../../../ir/shape.ts';
import type { Product } from '../../../schedule/analysis/product.ts';
import type { Knob } from '../../../schedule/rule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { slidingAxes } from '../../../te/patterns.ts';
import type { Tile } from './tile.ts';

const PANEL_CACHE_KB = 192;
const MAX_PANELS = 64;
/** Enough to share among threads, and for V8 to swap in optimised code early in the first run. */
const MIN_TASKS = 16;
/** The rows that make up for packing the vectors again. */
const MIN_PACKING_ROWS = 128;
/** The columns that make up for preparing the scalars again. A window uses each of them several times. */
const MIN_STRIP = 256;
const MIN_WINDOW_STRIP = 32;
/** A block of an image also prepares the lines around it, so it should have at least this many of its own. */
const MIN_LINES = 4;

/** Which operand each task makes for itself. Its neighbour makes it again, so such tasks are kept large. */
export type TaskPrepares = 'nothing' | 'vectors' | 'scalars';

/** The rows and the panels of a task, and the panels of a block within it. */
export interface Blocks {
  readonly rows: number;
  readonly stripPanels: number;
  readonly blockPanels: number;
}

/** Whether the rows are the points of an image whose windows reach into the lines above and below. */
const hasLines = ({ record }: Stage, rows: readonly Axis[]): boolean =>
  rows.slice(0, -1).some((axis) => slidingAxes(record.definition).includes(axis));

export function chooseBlocks(
  stage: Stage,
  { vectors, column, rows, batch }: Product,
  tile: Tile,
  prepares: TaskPrepares,
  isParallel: boolean,
  knob: Knob,
): Blocks {
  const [rowCount, columnCount, depth] = [rows, [column], stage.reduceAxes].map((axes) => Math.max(1, pointsIn(axes)));
  const slides = slidingAxes(stage.record.definition).length > 0;
  const panelCount = Math.ceil(columnCount / tile.lanes);
  const cacheBytes = 1024 * knob('cacheKB', PANEL_CACHE_KB, [24, 96, 192, 384]);
  const stepBytes = vectors.reduce((total, { dtype }) => total + tile.lanes * bytesOf(dtype), 0);
  const blockPanels = Math.min(MAX_PANELS, cacheBytes / (depth * stepBytes));
  const tasks = isParallel ? Math.ceil(MIN_TASKS / pointsIn(batch)) : 1;

  const rowsInBlock = (): number => {
    if (prepares === 'vectors') {
      const isKnown = areFixed(rows);
      return isKnown
        ? Math.max(MIN_PACKING_ROWS, (rowCount * Math.ceil(panelCount / blockPanels)) / tasks)
        : GUESSED_SIZE.productSide;
    }
    const usual = knob('blockRows', prepares === 'scalars' ? 128 : 64, [32, 64, 128, 256]);
    return prepares === 'scalars' && hasLines(stage, rows)
      ? Math.max(usual, MIN_LINES * pointsIn(rows.slice(-1)))
      : usual;
  };
  const blockRows = rowsInBlock();

  // Columns make up the tasks that rows do not give.
  const strips = Math.ceil(tasks / Math.ceil(rowCount / blockRows));
  const share = column.extent.kind === 'const' ? Math.ceil(panelCount / strips) : MAX_PANELS;
  const mostPanels = column.extent.kind === 'const' ? panelCount : Infinity;
  const fewest = Math.ceil((slides ? MIN_WINDOW_STRIP : MIN_STRIP) / tile.lanes);
  return {
    rows: blockRows,
    blockPanels,
    stripPanels: prepares === 'scalars' ? Math.max(share, Math.min(fewest, mostPanels)) : Math.min(share, blockPanels),
  };
}

/** The size of equal parts, none over `most`, that cover `length`. */
const evenly = (length: number, most: number): number =>
  Math.max(1, Math.ceil(length / Math.ceil(length / Math.max(1, Math.floor(most)))) || 1);

/** Splits an axis of any size into parts of about `most`. */
export function splitEvenly(stage: Stage, axis: Axis, most: number): [Axis, Axis] {
  return stage.split(axis, {
    factor: axis.extent.kind === 'const' ? evenly(estimate(axis.extent), most) : Math.max(1, Math.floor(most)),
  });
}

/** The loops over rows: those outside a block, the tiles of a block, and the rows of a tile. */
export function tileRows(
  stage: Stage,
  rows: readonly Axis[],
  tile: Tile,
  blockRows: number,
  keepsBoxes: boolean,
): { outer: Axis[]; tiles: Axis[]; row?: Axis } {
  if (rows.length === 0) return { outer: [], tiles: [] };
  stage.reorder(...rows, ...stage.loops.filter((axis) => !rows.includes(axis)));
  const width = rows[rows.length - 1];
  const isShort = estimate(width.extent) * 2 <= blockRows && (areFixed([width]) || hasLines(stage, rows));
  const isImage = keepsBoxes && rows.length > 1 && isShort;
  if (isImage) {
    // A block is a few whole lines of the image, so that what it reads is a box.
    const [blocks, line] = splitEvenly(stage, rows[rows.length - 2], blockRows / Math.max(1, estimate(width.extent)));
    const [tiles, row] = stage.split(stage.fuse(line, width), { factor: tile.rows });
    return { outer: [...rows.slice(0, -2), blocks], tiles: [tiles], row };
  }
  const [allTiles, row] = stage.split(keepsBoxes ? width : stage.fuse(...rows), { factor: tile.rows });
  const [blocks, tiles] = splitEvenly(stage, allTiles, blockRows / tile.rows);
  return { outer: [...(keepsBoxes ? rows.slice(0, -1) : []), blocks], tiles: [tiles], row };
}
