import { boundsTests, isInBounds, rangeTests } from '../../../../ir/arith/in-bounds.ts';
import { proves, simplify } from '../../../../ir/arith/simplify.ts';
import { allOf, conjuncts, constantOf, ifThenElse, int, isConstant } from '../../../../ir/construct.ts';
import { Axis, type Expr, type Load } from '../../../../ir/expr.ts';
import { isUnit } from '../../../../ir/shape.ts';
import { bind, isSizeOnly, substitute, uses, usesAny } from '../../../../ir/traverse.ts';
import { OPAQUE } from '../../../../tags/index.ts';
import { CONTRACTION } from '../../../../tags/refined.ts';
import { type Compute, computeOf, isMap } from '../../../../te/definition.ts';
import { valueAt } from '../../../../te/inline.ts';
import { factorsOf, isWindowed, refinedTagOf } from '../../../../te/patterns.ts';
import type { Tensor } from '../../../../te/tensor.ts';

/**
 * A dense 3×3 `float32` convolution with unit strides, or the gradient of its weights. Both have the same loops. The
 * one sums over the taps and the channels, and the other over the batch and the pixels.
 */
export interface Convolution {
  readonly isGradient: boolean;
  /** Whether the gradient comes out with its taps in reverse order. */
  readonly isFlipped?: boolean;
  /** The padded image at `pixel + taps`. */
  readonly image: Expr;
  /** The weights, or the gradient of the results. */
  readonly other: Load;
  readonly batch: readonly Axis[];
  /** The two image axes, and the window axis of each. */
  readonly pixel: readonly Axis[];
  readonly taps: readonly Axis[];
  /** The axes of output channels and of input channels. */
  readonly filter: Axis;
  readonly channel: Axis;
}

type Roles = Pick<Convolution, 'batch' | 'pixel' | 'taps' | 'channel'>;

/** Finds the batch and the pixels among `long`, and the taps and the channels among `short`. */
function rolesOf({ indices }: Load, long: readonly Axis[], short: readonly Axis[]): Roles | undefined {
  const tapOf = (axis: Axis): Axis | undefined =>
    short.find(
      (tap) => constantOf(tap.extent) === 3 && indices.some((index) => simplify(index) === simplify(axis.add(tap))),
    );
  const pixel = long.filter((axis) => !isUnit(axis) && tapOf(axis));
  const taps = pixel.map(tapOf) as Axis[];
  const [channel, ...moreChannels] = short.filter((axis) => !taps.includes(axis));
  const batch = long.filter((axis) => !isUnit(axis) && !pixel.includes(axis));
  const isPlain =
    indices.filter((index) => usesAny(index, [...pixel, ...taps])).length === 2 &&
    !indices.some((index) => index.touchesMemory);
  return isPlain && pixel.length === 2 && taps[0] !== taps[1] && channel && moreChannels.length === 0
    ? { batch, pixel, taps, channel }
    : undefined;
}

/** `image`, with its padding taken in. That is free here, before fusion can give it to the stage in front. */
function withPadding(image: Load): Expr {
  const { definition, labels } = computeOf(image.source as Tensor) ?? {};
  const isPadding =
    definition &&
    labels?.widerTag !== OPAQUE &&
    isMap(definition) &&
    definition.values.every((value) => value.kind === 'select' && value.a.kind === 'load' && value.b.kind === 'const');
  return isPadding ? valueAt(image.source as Tensor, definition, image.indices) : image;
}

/** The load behind `image`, if that is all of a tensor with nothing but zeros around it. */
function insideZeros(image: Expr): Load | undefined {
  if (image.kind === 'load') return image;
  if (image.kind !== 'select' || image.a.kind !== 'load' || !isConstant(image.b, 0)) return undefined;
  const bounds = boundsTests(image.a);
  return conjuncts(image.condition).every((test) => proves(test, bounds)) ? image.a : undefined;
}

/**
 * The gradient as a sum over the pixels of the input, whose windows slide over the results' gradient instead. The
 * input's own gradient takes the same windows, so the two can share their transform. Along one axis, with `u = y + k - before`:
 *
 *     dw[k] = Σ_y head[y] · x[y + k - before]  =  Σ_u x[u] · head[u + (2 - k) - (2 - before)]
 */
function turnedRound(gradient: Convolution): Convolution | undefined {
  const { other, pixel, taps, filter, channel } = gradient;
  const input = insideZeros(gradient.image);
  const places = pixel.map((axis) => input?.indices.findIndex((index) => uses(index, axis)) ?? -1);
  if (!input || places.includes(-1)) return undefined;
  const before = places.map((place, i) => simplify(pixel[i].add(taps[i]).sub(input.indices[place])));
  const own = places.map((place, i) => new Axis(pixel[i].name, input.source.shape[place]));
  const isCovered = (margin: Expr, i: number): boolean =>
    isSizeOnly(margin) && proves(margin.ge(0).and(own[i].extent.add(margin).le(pixel[i].extent.add(2))));
  const atOwn = own.map((axis, i) => axis.add(before[i]));
  const unpadded = simplify(substitute(input, bind([...pixel, ...taps], [...atOwn, int(0), int(0)])));
  if (!before.every(isCovered) || !isInBounds(unpadded)) return undefined;
  const inResults = own.map((axis, i) => axis.add(taps[i]).sub(int(2).sub(before[i])));
  const isInside = allOf(inResults.flatMap((index, i) => rangeTests(index, pixel[i].extent)));
  const image = ifThenElse(isInside, substitute(other, bind(pixel, inResults)), 0);
  return { ...gradient, isFlipped: true, image, other: unpadded as Load, pixel: own, filter: channel, channel: filter };
}

export function asConvolution(stage: Compute): Convolution | undefined {
  const { definition } = stage;
  const { axes, reduction } = definition;
  const factors = refinedTagOf(stage) === CONTRACTION ? factorsOf(definition) : undefined;
  const [image, other] = [true, false].map((is) => factors?.find((factor) => isWindowed(definition, factor) === is));
  if (image?.kind !== 'load' || other?.kind !== 'load' || image.dtype !== 'float32') return undefined;
  const [filter, ...moreFilters] = axes.filter((axis) => uses(other, axis));
  if (reduction?.where.kind !== 'const' || !filter || moreFilters.length > 0 || uses(image, filter)) return undefined;
  const kept = axes.filter((axis) => axis !== filter);
  const forward = rolesOf(image, kept, reduction.axes);
  const roles = forward ?? rolesOf(image, reduction.axes, kept);
  if (!roles) return undefined;
  const convolution = { ...roles, isGradient: !forward, image: withPadding(image), other, filter };
  return (!forward && turnedRound(convolution)) || convolution;
}
