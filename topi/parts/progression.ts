import { constantOf } from '../../ir/construct.ts';
import type { Expr } from '../../ir/expr.ts';
import type { DimLike } from '../../ir/shape.ts';
import type { Tensor } from '../../te/tensor.ts';
import { widen } from '../../te/widen.ts';
import { stage } from './stage.ts';

/** The `count` values `start, start + step, …`, in the type of `start`. */
export function progression(count: DimLike, start: Expr, step: Expr): Tensor {
  return stage([count], ([i]) => {
    const position = i.cast(widen(start).dtype);
    const distance = constantOf(step) === 1 ? position : position.mul(widen(step));
    return (constantOf(start) === 0 ? distance : distance.add(widen(start))).cast(start.dtype);
  });
}
