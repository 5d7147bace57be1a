import { allOf, toExpr } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { flatIndex, toShape, unflatten, volume } from '../ir/shape.ts';
import { isnan } from '../te/functions.ts';
import { highest, ifThenElse, min } from '../te/reduce.ts';
import * as attr from './attributes.ts';
import { spatialAxes } from './channels.ts';
import { pNorm } from './norm.ts';
import { operator } from './operator.ts';
import { maxPool, POOL_ATTRS, pool } from './pooling.ts';
import { max, mean } from './reduction.ts';
import { checkRank, perAxis, stage } from './stage.ts';
import { slidesOver, tapIndices } from './window.ts';

const { countIncludePad: _, ...WINDOW } = POOL_ATTRS;

/** The average of each channel of `x` (batch, channels, …). The other axes stay, with extent 1. */
export const globalAvgPool = operator('global_avg_pool', { operands: ['x'] }, (x) =>
  mean(x, { axis: spatialAxes(x), keepdims: true }),
);

/** The maximum of each channel of `x` (batch, channels, …). The other axes stay, with extent 1. */
export const globalMaxPool = operator('global_max_pool', { operands: ['x'] }, (x) =>
  max(x, { axis: spatialAxes(x), keepdims: true }),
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
    const slides = slidesOver(x, toShape(perAxis('pool_size', attrs.poolSize, space.length)), attrs);
    return stage(maxima.shape, ([n, c, ...position]) => {
      // Padding may equal the maximum, so the search reads `x` itself.
      const at = tapIndices(slides, position).map((index, i) => index.sub(slides[i].before));
      const where = allOf(at.map((index, i) => index.ge(0).and(index.lt(space[i]))));
      const element = x.at(n, c, ...at);
      const isBest = element.eq(maxima.at(n, c, ...position)).or(isnan(element));
      const taps = slides.map(({ tap }) => tap);
      const first = min(ifThenElse(isBest, flatIndex(at, space), highest('int32')), taps, { where });
      const within: Expr = columnMajor ? flatIndex(unflatten(first, space).reverse(), space.toReversed()) : first;
      return n.mul(x.shape[1]).add(c).mul(volume(space)).add(within).cast('int64');
    });
  },
);
