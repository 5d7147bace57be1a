import type { Axis, Expr } from '../../../ir/expr.ts';
import { flatIndex } from '../../../ir/shape.ts';
import { simplify } from '../../../ir/simplify.ts';
import { nodesOf } from '../../../ir/traverse.ts';
import { storeAddresses } from '../../../schedule/access.ts';
import { type Rule, scheduleFor } from '../../../schedule/rule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import {
  cheapestRun,
  isContiguousOnlyAlong,
  lanesFor,
  lengthOf,
  type Machine,
  runsOf,
  spreadOverTasks,
  walkOf,
  workOf,
} from './walk.ts';

/** The side of a block in a transpose: one cache line of `float32`. */
const BLOCK = 16;

export interface MapOptions {
  readonly lanes: number;
  /** Where it stores, if not in its own row-major buffer. */
  readonly stores?: readonly Expr[];
  /** Whether it covers its whole shape. Inside another stage its region may not, so its axes cannot be fused. */
  readonly isWhole?: boolean;
  /** The axes to arrange, if not all. */
  readonly axes?: readonly Axis[];
}

/** Vectorizes a map along the axes that are cheapest for it, and gives the loops that are left outside. */
export function vectorizeMap(stage: Stage, { lanes, stores, isWhole = false, axes = stage.axes }: MapOptions): Axis[] {
  const own = simplify(
    flatIndex(
      stage.axes,
      stage.axes.map(({ extent }) => extent),
    ),
  );
  const walk = walkOf(stage.record.definition.values, stores ?? [own]);
  const runs = isWhole ? runsOf(axes, walk) : axes.map((axis) => [axis]);
  const along = cheapestRun(runs, walk);
  if (!along) return [];
  const across = runs.find((run) => run !== along && lengthOf(run) >= BLOCK && isContiguousOnlyAlong(run, along, walk));
  const loopOf = new Map(runs.map((run) => [run, stage.fuse(...run)]));
  const outer = runs.filter((run) => run !== along && run !== across).map((run) => loopOf.get(run) as Axis);
  const [vectors, lane] = stage.split(loopOf.get(along) as Axis, {
    factor: lanesFor(lengthOf(along), across ? BLOCK : lanes),
  });
  if (across) {
    // A transpose goes a block at a time, so that it uses all of each cache line on both sides.
    const [blocks, row] = stage.split(loopOf.get(across) as Axis, { factor: BLOCK });
    stage.reorder(...outer, blocks, vectors, row, lane).vectorize(lane);
    return [...outer, blocks];
  }
  stage.reorder(...outer, vectors, lane).vectorize(lane);
  return [...outer, vectors];
}

/** Short formulas take two registers at a time, to halve the loop's own cost. Long ones need the registers. */
export function lanesForFormula(values: readonly Expr[], { lanes }: Machine): number {
  const isLong =
    nodesOf(values).filter(({ touchesMemory }) => touchesMemory).length > 12 ||
    nodesOf(values).some((node) => node.kind === 'unary' && node.op !== 'neg');
  return isLong ? lanes : 2 * lanes;
}

export const pointwiseRule = (machine: Machine): Rule => ({
  name: 'pointwise',
  apply: (kernel, knob) => {
    const schedule = scheduleFor(kernel);
    const [op] = kernel.stages;
    const stage = schedule.stage(op.outputs[0]);
    const lanes = knob('lanes', lanesForFormula(op.definition.values, machine), [4, 8, 16]);
    const loops = vectorizeMap(stage, { lanes, stores: storeAddresses(kernel, op), isWhole: true });
    const isBlocked = stage.loops.length > loops.length + 1;
    spreadOverTasks(stage, loops, workOf(stage), isBlocked);
    return schedule;
  },
});
