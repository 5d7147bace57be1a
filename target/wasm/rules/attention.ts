import { proves } from '../../../ir/arith/simplify.ts';
import { estimateVolume, pointsIn } from '../../../ir/estimate.ts';
import { areFixed } from '../../../ir/shape.ts';
import { type Product, productAlong } from '../../../schedule/analysis/product.ts';
import { type Rule, scheduleFor, stageOf } from '../../../schedule/rule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import type { AssembledGroup } from '../../../te/group.ts';
import { headsSharingKeys } from './few-queries.ts';
import type { Machine } from './machine.ts';
import { packVectors, prepareScalars } from './operands.ts';
import { packWhole } from './packing.ts';
import { vectorizeMap } from './pointwise.ts';
import { computeInRows, reduceWithinRows, shareRows, vectorizeWithinRow } from './row-loops.ts';
import { taskForEach, workOf } from './tasks.ts';
import { chooseTile, finishTile } from './tile.ts';

/** The queries that share each pass over the keys and the values: the height of a register tile. */
const MAX_ROWS = 4;

/** The product in `stage` whose vectors the rows share, with its lanes along the last of its own axes that allows that. */
function productIn({ outerRank }: AssembledGroup, stage: Stage): Product | undefined {
  const candidates = stage.axes.slice(outerRank).map((column) => productAlong(stage.record.definition, column));
  return candidates.findLast(
    (product) => product && (outerRank === 0 || product.rows.includes(stage.axes[outerRank - 1])),
  );
}

/** Products among other stages that share their rows, a tile of rows at a time. An attention's scores then stay in L1. */
export const attentionRule = (machine: Machine): Rule => ({
  name: 'attention',
  apply: (group, knob) => {
    if (group.stages.length === 1) return undefined;
    const schedule = scheduleFor(group);
    const work = Math.max(...schedule.stages.map(workOf));
    const rowCount = Math.min(MAX_ROWS, estimateVolume(group.stages[0].shape.slice(0, group.outerRank).slice(-1)));
    const products = new Map(
      group.stages.flatMap((op) => {
        const product = productIn(group, stageOf(schedule, op));
        return product ? [[op, { product, tile: chooseTile(rowCount, product, machine, knob) }] as const] : [];
      }),
    );
    if (products.size === 0) return undefined;
    const others = group.stages.filter((op) => op.definition.reduction && !products.has(op));
    for (const operand of group.operands) {
      if (others.some(({ inputs }) => inputs.includes(operand.outputs[0]))) stageOf(schedule, operand).computeInline();
    }
    const inside = reduceWithinRows(group, schedule, others, machine);
    const block = Math.max(1, ...[...products.values()].map(({ tile }) => tile.rows));
    const { members, outer, parent } = shareRows(group, schedule, group.outerRank - 1, block);

    const packs: Stage[] = [];
    let packsWeights = false;
    for (const member of members) {
      const { op, stage, row, own } = member;
      const { product, tile } = products.get(op) ?? {};
      inside.push(stage);
      if (!op.definition.reduction) vectorizeWithinRow(group, member, machine);
      if (!product || !tile) continue;
      const { prepared, steps } = prepareScalars(schedule, group, stage, product);
      const panels = packVectors(schedule, stage, product, tile.lanes, steps);
      const [panel, lane] = stage.split(product.column, { factor: tile.lanes });
      finishTile(stage, [...own.filter((axis) => axis !== product.column), panel], steps, row, lane);
      packsWeights ||= panels.some(({ isAhead }) => isAhead);
      packs.push(...panels.filter(({ isAhead }) => !isAhead).map(({ packed }) => packed));
      for (const scalars of prepared) vectorizeMap(scalars, { lanes: machine.lanes });
      inside.push(...prepared);
    }

    // With a batch, each task packs its own keys and values. Without one they are packed once, beforehand.
    const batch = outer.slice(0, -1);
    const packsInTask = packs.length > 0 && pointsIn(batch) > 1;
    taskForEach(parent, packsInTask ? batch : outer, work);
    computeInRows(group, inside, parent, outer.at(-1));
    for (const packed of packs) {
      if (packsInTask) packed.computeAt(parent, batch[batch.length - 1]);
      else packWhole(packed);
    }
    // Packing costs more than a few rows gain from it, as when a decoder takes one token. Weights would be stored twice.
    const rows = group.stages[0].definition.axes[group.outerRank - 1];
    if (packs.length === 0 || packsWeights || !rows) return schedule;
    const sharing = headsSharingKeys(group);
    // A fixed number of rows can share a tile there too.
    const tiles = Math.max(areFixed([rows]) ? 2 : 1, Math.min(MAX_ROWS, sharing));
    const areFew = rows.extent.le(MAX_ROWS * tiles);
    if (!areFixed([rows])) return { group, schedule, unless: areFew };
    return sharing > 0 && proves(areFew) ? undefined : schedule;
  },
});
