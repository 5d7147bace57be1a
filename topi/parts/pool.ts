import { simplify } from '../../ir/arith/simplify.ts';
import { ifThenElse, int, isConstant, select, toExpr } from '../../ir/construct.ts';
import { MAX_ELEMENTS } from '../../ir/dtype.ts';
import { estimateVolume } from '../../ir/estimate.ts';
import type { Axis, Expr } from '../../ir/expr.ts';
import { type DimLike, dimension, extentsOf, flatIndex, volume } from '../../ir/shape.ts';
import { attains } from '../../te/gradient/reducers.ts';
import { partialGradients, withRule } from '../../te/gradient/rules.ts';
import { lowest, max, sum } from '../../te/reduce.ts';
import type { Tensor } from '../../te/tensor.ts';
import * as attr from '../attributes.ts';
import { checkRank, perAxis } from './checks.ts';
import { average } from './reducing.ts';
import { stage } from './stage.ts';
import {
  isMostlyPadding,
  placeOf,
  type Slide,
  slidesOver,
  tapsInside,
  WINDOW_ATTRS,
  type WindowAttrs,
  windowReader,
} from './window.ts';

export const POOL_ATTRS = {
  poolSize: attr.oneOrList(attr.positive),
  ...WINDOW_ATTRS,
  ceilMode: attr.flag.default(false),
  countIncludePad: attr.flag.default(false),
};

export interface PoolAttrs<Extent = number> extends WindowAttrs {
  readonly poolSize: number | readonly Extent[];
  /** Whether an average counts the padding among its elements. */
  readonly countIncludePad?: boolean;
}

/** The window that gives the result `at`. `isInside` says whether the current tap lies in the input. */
interface Window {
  readonly slides: readonly Slide[];
  readonly at: readonly Expr[];
  readonly isInside: Expr;
}

type Pooling = (element: Expr, taps: readonly Axis[], window: Window) => Expr;

/** Reduces each window of `x` (batch, channels, …) with `pooling`. Outside `x` the elements are `fill`, which must change nothing. */
export function pool(x: Tensor, attrs: PoolAttrs<DimLike>, fill: Expr, pooling: Pooling): Tensor {
  checkRank('x', x, 3, Infinity);
  const slides = slidesOver(x, perAxis('pool_size', attrs.poolSize, x.rank - 2).map(dimension), attrs);
  const read = isMostlyPadding(slides) ? undefined : windowReader(x, slides, fill);
  const body = (indices: Expr[]): Expr => {
    const [n, c, ...position] = indices;
    if (read) {
      const taps = slides.map(({ tap }) => tap);
      const { isInside } = placeOf(slides, position, taps);
      return pooling(read(n, c, position), taps, { slides, at: indices, isInside });
    }
    const { axes, at, isInside } = tapsInside(slides, position);
    return pooling(ifThenElse(isInside, x.at(n, c, ...at), fill), axes, { slides, at: indices, isInside });
  };
  const shape = [x.shape[0], x.shape[1], ...slides.map(({ extent }) => extent)];
  return stage(shape, body, { tag: 'pool', requirements: slides.flatMap((slide) => slide.requirements) });
}

/** The maximum of each window, over any number of spatial axes. */
export function maxPool(x: Tensor, attrs: PoolAttrs<DimLike>): Tensor {
  const countdown = (taps: readonly Axis[]): Expr => volume(extentsOf(taps)).sub(flatIndex(taps, extentsOf(taps)));
  const pooled = pool(x, attrs, lowest(x.dtype), (element, taps) => max(element, taps));
  // Of equal maxima, the first takes the whole gradient. Padding may equal them, but is none.
  return withRule(pooled, [x], (head, y, [x]) => {
    const first = pool(x, attrs, lowest(x.dtype), (element, taps, { at, isInside }) =>
      max(select(isInside.and(attains(element, y.at(...at))), countdown(taps), 0), taps),
    );
    const chosen = (x: Tensor): Tensor =>
      pool(x, attrs, toExpr(0, x.dtype), (element, taps, { at }) =>
        sum(select(first.at(...at).eq(countdown(taps)), element, 0), taps),
      );
    return partialGradients(chosen, [x], head);
  });
}

/** How many taps of the window at `position` count towards its average, along one axis. */
function countedTaps(slide: Slide, position: Expr, countsPadding: boolean): Expr {
  const { tap, dim, stride, dilation, before, after, overhang } = slide;
  const [low, high] = countsPadding ? [int(0), before.add(dim).add(after)] : [before, before.add(dim)];
  const firstTapFrom = (bound: Expr): Expr => bound.sub(position.mul(stride)).ceilDiv(dilation);
  const reachesEnd = !isConstant(overhang, 0) || (!countsPadding && !isConstant(after, 0));
  const first = isConstant(low, 0) ? int(0) : firstTapFrom(low).max(0);
  return simplify((reachesEnd ? firstTapFrom(high).min(tap.extent) : tap.extent).sub(first).max(0));
}

/** The average of each window, over any number of spatial axes. */
export function avgPool(x: Tensor, attrs: PoolAttrs): Tensor {
  return pool(x, attrs, toExpr(0, x.dtype), (element, taps, { slides, at: [, , ...position] }) => {
    const counts = slides.map((slide, i) => countedTaps(slide, position[i], !!attrs.countIncludePad));
    // With its padding, a window may have more elements than an index can count.
    const isHuge = estimateVolume(slides.map(({ tap }) => tap.extent)) > MAX_ELEMENTS;
    const count = counts
      .map((along) => (isHuge ? along.cast('float64') : along))
      .reduce((all, along) => all.mul(along));
    return average(element, taps, count);
  });
}
