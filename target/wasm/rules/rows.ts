import type { Axis } from '../../../ir/expr.ts';
import { estimate, estimateVolume } from '../../../ir/shape.ts';
import { storeAddresses } from '../../../schedule/access.ts';
import { type Knob, type Rule, scheduleFor } from '../../../schedule/rule.ts';
import type { Schedule } from '../../../schedule/schedule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { type Compute, exprsIn } from '../../../te/definition.ts';
import type { Kernel } from '../../../te/kernel.ts';
import { factorsOf } from '../../../te/patterns.ts';
import { packVectors, prepareScalars } from './contraction.ts';
import { isPackedAhead, packWhole } from './packing.ts';
import { lanesForFormula, vectorizeMap } from './pointwise.ts';
import { chooseTile, finishTile, type Product, productAlong } from './product.ts';
import { reduceAlongLanes } from './reduction.ts';
import {
  cheapestRun,
  lanesFor,
  lengthOf,
  type Machine,
  runsOf,
  spreadOverTasks,
  vectorCost,
  walkOf,
  workOf,
} from './walk.ts';

// Several stages under shared outer axes. All of them run for one small block of rows before the next block starts,
// so what passes between them never leaves the L1 cache.

/** A longer row of a map is computed again by each reader instead of being kept. */
const MAX_KEPT_ELEMENTS = 1 << 15;

const ownAxes = ({ definition }: Compute, rows: number): Axis[] => [
  ...definition.axes.slice(rows),
  ...(definition.reduction?.axes ?? []),
];

/** The row axis to give the lanes to, where rows are so short or so strided that this beats going along them. */
function laneRow(kernel: Kernel): number | undefined {
  const costs = Array<number>(kernel.rows).fill(0);
  let alongCost = 0;
  for (const op of kernel.stages) {
    const own = ownAxes(op, kernel.rows);
    const walk = walkOf(exprsIn(op.definition), kernel.roots.includes(op) ? storeAddresses(kernel, op) : [], (tensor) =>
      kernel.inputs.includes(tensor),
    );
    const run = cheapestRun(runsOf(own, walk), walk);
    if (!run) continue;
    alongCost += vectorCost(run, walk) * (1 + (op.definition.reduction ? 12 : 4) / Math.max(1, lengthOf(own)));
    for (const row of costs.keys()) costs[row] += vectorCost([op.definition.axes[row]], walk);
  }
  const least = Math.min(...costs);
  return least < alongCost ? costs.lastIndexOf(least) : undefined;
}

/** One stage of the kernel, with the loops that it has within a block of rows. */
interface Member {
  readonly op: Compute;
  readonly stage: Stage;
  /** The row of the block, and the stage's own data axes. */
  readonly row: Axis | undefined;
  readonly own: readonly Axis[];
}

/** Gives the roots the same outer loops, of which the last goes over blocks of `block` along the row axis `position`. */
function shareRows(
  kernel: Kernel,
  schedule: Schedule,
  position: number,
  block: number,
): { members: Member[]; outer: Axis[]; leader: Stage } {
  const loops = new Map<Compute, Axis[]>();
  const members = kernel.stages.map((op): Member => {
    const stage = schedule.stage(op.outputs[0]);
    const [rows, own] = [stage.axes.slice(0, kernel.rows), stage.axes.slice(kernel.rows)];
    const others = rows.filter((_, i) => i !== position);
    if (!kernel.roots.includes(op) || kernel.rows === 0) {
      stage.reorder(...others, ...rows.slice(position, position + 1));
      return { op, stage, row: rows[position], own };
    }
    const [blocks, row] = stage.split(rows[position], { factor: block });
    stage.reorder(...others, blocks, row);
    loops.set(op, [...others, blocks]);
    return { op, stage, row, own };
  });
  return { members, outer: loops.get(kernel.roots[0]) ?? [], leader: schedule.stage(kernel.roots[0].outputs[0]) };
}

/** Computes every stage in the innermost of the shared loops. */
function gather(kernel: Kernel, stages: readonly Stage[], leader: Stage, site: Axis | undefined): void {
  if (!site) return;
  const isRoot = ({ record }: Stage): boolean => kernel.roots.includes(record.op);
  for (const stage of stages.filter((each) => isRoot(each) && each !== leader)) stage.computeWith(leader, site);
  for (const stage of stages.filter((each) => !isRoot(each) && each.record.placement !== 'inline'))
    stage.computeAt(leader, site);
}

function acrossRows(kernel: Kernel, schedule: Schedule, position: number, machine: Machine, knob: Knob): void {
  const length = estimate(kernel.stages[0].shape[position]);
  const { members, outer, leader } = shareRows(
    kernel,
    schedule,
    position,
    lanesFor(length, knob('lanes', 2 * machine.lanes, [4, 8, 16])),
  );
  for (const { op, stage, row, own } of members) {
    stage.reorder(...own, ...stage.reduceAxes, row as Axis).vectorize(row as Axis);
    if (!kernel.roots.includes(op))
      stage.transformLayout((...axes) => [...axes.toSpliced(position, 1), axes[position]]);
  }
  spreadOverTasks(leader, outer, Math.max(...members.map(({ stage }) => workOf(stage))), true);
  gather(
    kernel,
    members.map(({ stage }) => stage),
    leader,
    outer.at(-1),
  );
}

function productIn({ op, stage, own }: Pick<Member, 'op' | 'stage' | 'own'>): Product | undefined {
  const factors = factorsOf(op.definition);
  return factors && own.map((column) => productAlong(stage, factors, column)).findLast((product) => product);
}

function alongRows(kernel: Kernel, schedule: Schedule, machine: Machine, knob: Knob): void {
  const products = kernel.stages.flatMap(
    (op) => productIn({ op, stage: schedule.stage(op.outputs[0]), own: op.definition.axes.slice(kernel.rows) }) ?? [],
  );
  const rowCount = estimateVolume(kernel.stages[0].shape.slice(0, kernel.rows).slice(-1));
  const tiles = products.map(({ column }) => chooseTile(Math.min(4, rowCount), column, machine, knob));
  const block = Math.max(1, ...tiles.map(({ rows }) => rows));
  const work = Math.max(...kernel.stages.map(({ outputs }) => workOf(schedule.stage(outputs[0]))));

  // Reductions get new loops from rfactor, so they come first. Their partial results stay inside their own row loop.
  const isPlainReduction = (op: Compute): boolean =>
    op.definition.reduction !== undefined && op.shape.length === kernel.rows;
  const late = kernel.roots
    .filter(isPlainReduction)
    .map(({ outputs }) => schedule.stage(schedule.cacheWrite(outputs[0], 'local')));
  const inner = kernel.stages
    .filter((op) => isPlainReduction(op) && !kernel.roots.includes(op))
    .map(({ outputs }) => schedule.stage(outputs[0]));
  for (const stage of [...late, ...inner]) reduceAlongLanes(schedule, stage, machine, ({ axes }) => axes.at(-1));

  const { members, outer, leader } = shareRows(kernel, schedule, kernel.rows - 1, block);
  const [inside, packs]: Stage[][] = [late, []];
  for (const member of members) {
    const { op, stage, row, own } = member;
    const product = productIn(member);
    inside.push(stage);
    if (product) {
      const { lanes } = tiles.shift() as { lanes: number };
      const { prepared, steps } = prepareScalars(schedule, kernel, stage, product);
      const packed = packVectors(schedule, kernel, stage, product, lanes, steps);
      const [panel, lane] = stage.split(product.column, { factor: lanes });
      finishTile(stage, [...own.filter((axis) => axis !== product.column), panel], steps, row, lane);
      if (prepared) vectorizeMap(prepared, { lanes: machine.lanes });
      inside.push(...(prepared ? [prepared] : []));
      packs.push(...(isPackedAhead(kernel, product.vectors) ? [] : [packed]));
    } else if (!op.definition.reduction) {
      const isRoot = kernel.roots.includes(op);
      if (!isRoot && products.length === 0 && estimateVolume(op.shape.slice(kernel.rows)) > MAX_KEPT_ELEMENTS)
        stage.computeInline();
      else
        vectorizeMap(stage, {
          lanes: lanesForFormula(op.definition.values, machine),
          stores: storeAddresses(kernel, op),
          axes: own,
          isWhole: true,
        });
    }
  }

  // With a batch, each task packs the operands of its own products. Without one they are packed once, beforehand.
  const batch = outer.slice(0, -1);
  const packsInTask = packs.length > 0 && lengthOf(batch) > 1;
  spreadOverTasks(leader, packsInTask ? batch : outer, work, true);
  gather(kernel, inside, leader, outer.at(-1));
  for (const packed of packs) packsInTask ? packed.computeAt(leader, batch[batch.length - 1]) : packWhole(packed);
}

export const rowRule = (machine: Machine): Rule => ({
  name: 'rows',
  apply: (kernel, knob) => {
    if (kernel.stages.length === 1) return undefined;
    const schedule = scheduleFor(kernel);
    const hasProducts = kernel.stages.some(
      ({ definition, shape }) => definition.reduction && shape.length > kernel.rows,
    );
    const position = hasProducts ? undefined : laneRow(kernel);
    if (position === undefined) alongRows(kernel, schedule, machine, knob);
    else acrossRows(kernel, schedule, position, machine, knob);
    return schedule;
  },
});
