import { toExpr } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { dimension, flatIndex, unflatten, volume } from '../ir/shape.ts';
import { isnan } from '../te/functions.ts';
import { differentiatedAs } from '../te/gradient/rules.ts';
import { highest, ifThenElse, min } from '../te/reduce.ts';
import type { Tensor } from '../te/tensor.ts';
import * as attr from './attributes.ts';
import { type OperatorFunction, operator } from './operator.ts';
import { spatialAxes } from './parts/channels.ts';
import { checkRank, perAxis } from './parts/checks.ts';
import { pNorm } from './parts/norm.ts';
import { avgPool, maxPool, POOL_ATTRS, type PoolAttrs, pool } from './parts/pool.ts';
import { stage } from './parts/stage.ts';
import { slidesOver, tapsInside } from './parts/window.ts';
import { max, mean } from './reduction.ts';

type PoolOperator = OperatorFunction<['x'], Partial<PoolAttrs> & Pick<PoolAttrs, 'poolSize'>, Tensor>;

function poolOperator(kind: 'max' | 'avg', rank: number): PoolOperator {
  return operator(`${kind}_pool${rank}d`, { operands: ['x'], attrs: POOL_ATTRS }, (x, attrs) => {
    checkRank('x', x, rank + 2);
    return (kind === 'max' ? maxPool : avgPool)(x, attrs);
  });
}

/** The maximum of each window of `x` (NCW). */
export const maxPool1d = poolOperator('max', 1);
/** The maximum of each window of `x` (NCHW). `ceil_mode` keeps a last window that hangs over the end. */
export const maxPool2d = poolOperator('max', 2);
/** The maximum of each window of `x` (NCDHW). */
export const maxPool3d = poolOperator('max', 3);
/** The average of each window of `x` (NCW). */
export const avgPool1d = poolOperator('avg', 1);
/** The average of each window of `x` (NCHW). `count_include_pad` counts the padding among a window's elements. */
export const avgPool2d = poolOperator('avg', 2);
/** The average of each window of `x` (NCDHW). */
export const avgPool3d = poolOperator('avg', 3);

const { countIncludePad: _, ...WINDOW } = POOL_ATTRS;

/** The average of each channel of `x` (batch, channels, …). The other axes stay, with extent 1. */
export const globalAvgPool = operator('global_avg_pool', { operands: ['x'] }, (x) =>
  mean(x, { axis: spatialAxes(x), keepdims: true }),
);

/** The maximum of each channel of `x` (batch, channels, …). The other axes stay, with extent 1. */
export const globalMaxPool = operator('global_max_pool', { operands: ['x'] }, (x) =>
  // At a tie, the gradient is a pool's.
  differentiatedAs(max(x, { axis: spatialAxes(x), keepdims: true }), [x], (x) =>
    x.rank > 2 ? maxPool(x, { poolSize: x.shape.slice(2), strides: 1, padding: 0, dilation: 1 }) : x,
  ),
);

/** The `p`-norm of each window of `x` (batch, channels, …). */
export const lpPool = operator(
  'lp_pool',
  { operands: ['x'], attrs: { ...WINDOW, p: attr.positive.default(2) } },
  (x, { p, ...attrs }) => pool(x, attrs, toExpr(0, x.dtype), (element, taps) => pNorm(element, taps, p)),
);

/**
 * Where the first maximum of each window of `x` (batch, channels, …) lies in the flattened `x`, as `int64`.
 * `column_major` counts the spatial axes in reverse order.
 */
export const argmaxPool = operator(
  'argmax_pool',
  { operands: ['x'], attrs: { ...WINDOW, columnMajor: attr.flag.default(false) } },
  (x, { columnMajor, ...attrs }) => {
    checkRank('x', x, 3, Infinity);
    const space = x.shape.slice(2);
    const maxima = maxPool(x, attrs);
    const slides = slidesOver(x, perAxis('pool_size', attrs.poolSize, space.length).map(dimension), attrs);
    return stage(maxima.shape, ([n, c, ...position]) => {
      // Padding may equal the maximum, so the search reads `x` itself.
      const { axes, at, isInside } = tapsInside(slides, position);
      const element = x.at(n, c, ...at);
      const isBest = element.eq(maxima.at(n, c, ...position)).or(isnan(element));
      const first = min(ifThenElse(isBest, flatIndex(at, space), highest('int32')), axes, { where: isInside });
      const within: Expr = columnMajor ? flatIndex(unflatten(first, space).reverse(), space.toReversed()) : first;
      return n.mul(x.shape[1]).add(c).mul(volume(space)).add(within).cast('int64');
    });
  },
);
