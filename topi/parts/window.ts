import { int, toExpr } from '../../ir/construct.ts';
import { TopiError } from '../../ir/errors.ts';
import type { Axis, Expr } from '../../ir/expr.ts';
import { type Requirement, requirement } from '../../ir/requirement.ts';
import { type DimLike, dimension, type Shape } from '../../ir/shape.ts';
import { simplify } from '../../ir/simplify.ts';
import { reduceAxis } from '../../te/reduce.ts';
import type { Tensor } from '../../te/tensor.ts';
import * as attr from '../attributes.ts';
import { padded } from '../padding.ts';
import { perAxis } from './checks.ts';
import { scaledExtent, summedExtent } from './extent.ts';

// The geometry that convolution and pooling share, for any number of spatial axes after the batch and the channels.

export const WINDOW_ATTRS = {
  strides: attr.oneOrList(attr.positive).default(1),
  padding: attr.oneOrList(attr.dim).default(0),
  dilation: attr.oneOrList(attr.positive).default(1),
};

export interface WindowAttrs {
  readonly strides: number | readonly number[];
  /** One amount for every side, one for each axis, or those before each axis and then those after. */
  readonly padding: DimLike | readonly DimLike[];
  readonly dilation: number | readonly number[];
  /** Whether a last window that hangs over the end is kept. */
  readonly ceilMode?: boolean;
}

/** How a window slides along one axis. */
export interface Slide {
  /** The position inside the window. */
  readonly tap: Axis;
  readonly stride: number;
  readonly dilation: number;
  readonly before: Expr;
  readonly after: Expr;
  /** How far the last window hangs over the padding. */
  readonly overhang: Expr;
  /** The number of windows. */
  readonly extent: Expr;
  readonly requirements: readonly Requirement[];
}

/** The amounts before each of `rank` axes, followed by those after. */
export function paddingOf(padding: WindowAttrs['padding'], rank: number): Expr[] {
  const given = [padding].flat();
  if (Array.isArray(padding) && given.length !== rank && given.length !== 2 * rank) {
    throw new TopiError('shape', `needs ${rank} or ${2 * rank} values in "padding", not ${given.length}`);
  }
  return Array.from({ length: 2 * rank }, (_, i) => toExpr(given[i % given.length], 'int32'));
}

/** How a window of shape `window` slides over the spatial axes of `x`. */
export function slidesOver(x: Tensor, window: Shape, attrs: WindowAttrs): Slide[] {
  const rank = window.length;
  const strides = perAxis('strides', attrs.strides, rank);
  const dilations = perAxis('dilation', attrs.dilation, rank);
  const padding = paddingOf(attrs.padding, rank);
  return window.map((taps, i) => {
    const [dim, stride, dilation] = [x.shape[2 + i], strides[i], dilations[i]];
    const [before, after] = [padding[i], padding[rank + i]];
    const span = scaledExtent(taps, dilation).sub(dilation - 1);
    const room = summedExtent([before, dim, after]);
    const slack = room.sub(span);
    // A window must start before the padding at the end does.
    const steps = attrs.ceilMode
      ? slack.ceilDiv(stride).min(before.add(dim).sub(1).floorDiv(stride))
      : slack.floorDiv(stride);
    const message = ['cannot fit a window of ', span, ` into axis ${2 + i}, which has `, room, ' with its padding'];
    const requirements = requirement(steps.ge(0).and(taps.gt(0)), message);
    const overhang = attrs.ceilMode ? simplify(steps.mul(stride).sub(slack).max(0)) : int(0);
    const tap = reduceAxis(taps, `r${'zyx'.at(i - rank) ?? i}`);
    return { tap, stride, dilation, before, after, overhang, extent: dimension(steps.add(1)), requirements };
  });
}

/** `x` with `fill` wherever a window reaches outside it. */
export function padForWindows(x: Tensor, slides: readonly Slide[], fill: Expr): Tensor {
  const before = slides.map((slide) => slide.before);
  const after = slides.map((slide) => slide.after.add(slide.overhang));
  return padded(x, [int(0), int(0), ...before], [int(0), int(0), ...after], fill);
}

/** Where the current tap of the window at `position` lies in the padded tensor. */
export function tapIndices(slides: readonly Slide[], position: readonly Expr[]): Expr[] {
  return slides.map(({ tap, stride, dilation }, i) => position[i].mul(stride).add(tap.mul(dilation)));
}
