import { axisPosition } from '../ir/axis-positions.ts';
import { ifThenElse, toExpr } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { scanStage } from '../te/scan.ts';
import type { Tensor } from '../te/tensor.ts';
import * as attr from './attributes.ts';
import { type OperatorFunction, operator } from './operator.ts';
import { inFloat32 } from './parts/stage.ts';
import { flip } from './rearrange.ts';
import { reshape } from './reshape.ts';

interface CumulativeAttrs {
  /** Without it, the tensor is flattened first. */
  readonly axis?: number;
  /** Leaves each element out of its own result. */
  readonly exclusive?: boolean;
  /** Runs from the last element to the first. */
  readonly reverse?: boolean;
}

function cumulativeOperator(
  name: string,
  identity: number,
  combine: (a: Expr, b: Expr) => Expr,
): OperatorFunction<['x'], CumulativeAttrs, Tensor> {
  const accumulate = (x: Tensor, axis: number, exclusive: boolean): Tensor => {
    const body = (previous: Tensor, ...here: Expr[]): Expr => {
      const before = here.with(axis, here[axis].sub(1));
      const first = exclusive ? toExpr(identity, x.dtype) : x.at(...here);
      return ifThenElse(here[axis].gt(0), combine(previous.at(...before), x.at(...(exclusive ? before : here))), first);
    };
    return scanStage(x.shape, body, { axis, dtype: x.dtype, trust: 'indices' });
  };
  const attrs = {
    axis: attr.integer.optional(),
    exclusive: attr.flag.default(false),
    reverse: attr.flag.default(false),
  };
  return operator(name, { operands: ['x'], attrs }, (given, { axis: along, exclusive, reverse }) =>
    inFloat32([along === undefined ? reshape(given, { shape: [-1] }) : given], (x) => {
      const axis = axisPosition(along ?? 0, x.rank);
      const orient = (tensor: Tensor): Tensor => (reverse ? flip(tensor, { axis }) : tensor);
      return orient(accumulate(orient(x), axis, exclusive));
    }),
  );
}

/** The running sum along `axis`, or of the flattened tensor. `exclusive` leaves each element out of its own sum. */
export const cumsum = cumulativeOperator('cumsum', 0, (a, b) => a.add(b));
/** The running product along `axis`, or of the flattened tensor. */
export const cumprod = cumulativeOperator('cumprod', 1, (a, b) => a.mul(b));
