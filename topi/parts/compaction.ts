import { asValue, ifThenElse, int } from '../../ir/construct.ts';
import type { Expr } from '../../ir/expr.ts';
import { dimension } from '../../ir/shape.ts';
import { computeStage, TRUSTED } from '../../te/compute.ts';
import type { Compute, GpuForm } from '../../te/definition.ts';
import { inlinerOf } from '../../te/inline.ts';
import { scanStage } from '../../te/scan.ts';
import { scatterStage } from '../../te/scatter.ts';
import { sizeOf } from '../../te/size-of.ts';
import { partitionPoint } from '../../te/sorting/search.ts';
import type { Tensor } from '../../te/tensor.ts';

/** For each position up to and including `n`, the sum of the `int32` terms before it. */
export function sumsBefore(n: Expr, term: (i: Expr) => Expr): Tensor {
  const step = (sums: Tensor, i: Expr): Expr => ifThenElse(i.gt(0), sums.at(i.sub(1)).add(term(i.sub(1))), 0);
  return scanStage([dimension(n.add(1))], step, { ...TRUSTED, dtype: 'int32' });
}

/** The positions at which a condition holds, in order. */
export interface Compaction {
  /** How many there are: a size that the run finds. */
  readonly count: Expr;
  readonly position: (k: Expr) => Expr;
  /** How many lie before the position `i`, which may be the end. */
  readonly before: (i: Expr) => Expr;
}

export function compact(n: Expr, holds: (i: Expr) => Expr): Compaction {
  const sums = sumsBefore(n, (i) => holds(i).cast('int32'));
  const count = sizeOf(sums.at(n));
  const start = Symbol('slots');
  const slots = computeStage([n], (i) => sums.at(i), { ...TRUSTED, start });
  // Each position goes to the next free slot, and only one that holds stays there. One more slot takes those after the last.
  const empty = computeStage([count.add(1)], () => int(0), TRUSTED);
  const gpuForm: GpuForm = {
    start,
    define: (slots) => {
      const inlined = inlinerOf([slots.op as Compute]);
      const lastIn = (slot: Expr): Expr =>
        partitionPoint(int(0), asValue(n), n, (i) => inlined(slots.at(i)).le(asValue(slot))).sub(1);
      return computeStage(empty.shape, lastIn, TRUSTED);
    },
  };
  const positions = scatterStage(empty, [n], (_, i) => ({ at: [slots.at(i)], value: i }), { ...TRUSTED, gpuForm });
  return { count, position: (k) => positions.at(k), before: (i) => sums.at(i) };
}
