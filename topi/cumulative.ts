import { axisPosition } from '../ir/arith/axis-positions.ts';
import { ifThenElse, toExpr } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { isLongSum } from '../ir/reducer.ts';
import { withRule } from '../te/gradient/rules.ts';
import { sumInBlocks } from '../te/running-sum.ts';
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

/** The results along `axis`, where `term` gives what each position adds to the one before. */
type Accumulate = (x: Tensor, axis: number, term: (here: readonly Expr[]) => Expr) => Tensor;

const oneByOne =
  (combine: (a: Expr, b: Expr) => Expr): Accumulate =>
  (x, axis, term) => {
    const body = (previous: Tensor, ...here: Expr[]): Expr =>
      ifThenElse(here[axis].gt(0), combine(previous.at(...here.with(axis, here[axis].sub(1))), term(here)), term(here));
    return scanStage(x.shape, body, { axis, dtype: x.dtype, trust: 'indices' });
  };

const summing: Accumulate = (x, axis, term) => {
  if (x.dtype !== 'float32' || !isLongSum(x.shape[axis])) return oneByOne((a, b) => a.add(b))(x, axis, term);
  const body = (states: readonly Tensor[], ...here: Expr[]): Expr[] => sumInBlocks(states, here, axis, term(here));
  return scanStage(x.shape, body, { axis, dtype: [x.dtype, x.dtype], hasOneResult: true, trust: 'indices' })[0];
};

function cumulativeOperator(
  name: string,
  identity: number,
  accumulate: Accumulate,
): OperatorFunction<['x'], CumulativeAttrs, Tensor> {
  const attrs = {
    axis: attr.integer.optional(),
    exclusive: attr.flag.default(false),
    reverse: attr.flag.default(false),
  };
  return operator(name, { operands: ['x'], attrs }, (given, { axis: along, exclusive, reverse }) =>
    inFloat32([along === undefined ? reshape(given, { shape: [-1] }) : given], (x) => {
      const axis = axisPosition(along ?? 0, x.rank);
      const orient = (tensor: Tensor): Tensor => (reverse ? flip(tensor, { axis }) : tensor);
      const terms = orient(x);
      const term = (here: readonly Expr[]): Expr =>
        exclusive
          ? ifThenElse(here[axis].gt(0), terms.at(...here.with(axis, here[axis].sub(1))), toExpr(identity, x.dtype))
          : terms.at(...here);
      const result = orient(accumulate(terms, axis, term));
      // The gradient of a long sum must be summed in blocks too.
      return accumulate === summing
        ? withRule(result, [x], (head) => [cumsum(head, { axis, exclusive, reverse: !reverse })])
        : result;
    }),
  );
}

/** The running sum along `axis`, or of the flattened tensor. `exclusive` leaves each element out of its own sum. */
export const cumsum: OperatorFunction<['x'], CumulativeAttrs, Tensor> = cumulativeOperator('cumsum', 0, summing);
/** The running product along `axis`, or of the flattened tensor. */
export const cumprod = cumulativeOperator(
  'cumprod',
  1,
  oneByOne((a, b) => a.mul(b)),
);
