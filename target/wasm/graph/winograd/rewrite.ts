import { keyOf } from '../../../../graph/common-stages.ts';
import type { Graph } from '../../../../graph/graph.ts';
import { isPinned } from '../../../../graph/node-names.ts';
import { rewriteStages } from '../../../../graph/rewrite.ts';
import { simplify } from '../../../../ir/arith/simplify.ts';
import { allOf, ifThenElse, int, load, selectCase } from '../../../../ir/construct.ts';
import { bytesOf } from '../../../../ir/dtype.ts';
import { estimate, pointsIn } from '../../../../ir/estimate.ts';
import { Axis, type Expr } from '../../../../ir/expr.ts';
import { dimension } from '../../../../ir/shape.ts';
import { bind, substitution } from '../../../../ir/traverse.ts';
import { isComputedAhead, isKnownAtBuildTime } from '../../../../te/build-time.ts';
import { Compute, type Reduction } from '../../../../te/definition.ts';
import type { Tensor } from '../../../../te/tensor.ts';
import { asConvolution, type Convolution } from './convolution.ts';
import { SCHEMES, type Scheme, type Transform } from './schemes.ts';

// By Winograd's method a 4×4 tile of a 3×3 convolution takes 36 multiplications for each pair of channels instead of
// 144, and a 2×2 tile 16 instead of 36. The image and the weights are each taken to a square of points, multiplied
// there as one matrix product for each point, and taken back. For the weights' gradient, the tile of results and the
// weights change places: the one is taken to the points, the products sum over the tiles, and the other comes back.

/** Gives an element of a square, by its row and its column. */
type Square = (at: readonly Expr[]) => Expr;

/** Element `(y, x)` of `transform` applied along both axes of a square. Unrolling `y` and `x` leaves only the arithmetic. */
function alongBoth(transform: Transform, side: number, element: Square, [y, x]: readonly Expr[]): Expr {
  const range = Array.from({ length: side }, (_, i) => int(i));
  const columns = range.map((column) => transform(range.map((row) => element([row, column]))));
  return selectCase(
    y,
    columns[0].map((_, row) => selectCase(x, transform(columns.map((column) => column[row])))),
  );
}

/** Roughly, in multiply-adds: transforming one point of one channel, and streaming one weight from memory. */
const TRANSFORM_COST = 12;
const WEIGHT_COST = 6;
const MIN_WORK = 2e7;
/** The weights grow up to fourfold, and every user downloads and loads them. */
const MAX_ADDED_BYTES = 2 << 20;

/** The cheapest scheme, if any is well worth its larger weights. */
function chooseScheme({ other, batch, pixel, filter, channel }: Convolution): Scheme | undefined {
  const [filters, channels] = [filter, channel].map(({ extent }) => estimate(extent));
  const direct = 9 * pointsIn([...batch, ...pixel]) * filters * channels;
  const isConstant = isKnownAtBuildTime(other.source as Tensor);
  // Narrow weights stay narrow.
  if (isConstant && !isComputedAhead(other.source as Tensor)) return undefined;
  // Weights that only the run knows are transformed and packed by it.
  const weightCost = WEIGHT_COST + (isConstant ? 0 : 2 * TRANSFORM_COST);
  const cost = ({ tile }: Scheme): number => {
    const tiles = pixel.reduce((count, { extent }) => count * Math.ceil(estimate(extent) / tile), pointsIn(batch));
    const points = (tile + 2) ** 2;
    if ((points - 9) * filters * channels * bytesOf('float32') > MAX_ADDED_BYTES) return Infinity;
    return points * (filters * channels * (tiles + weightCost) + TRANSFORM_COST * tiles * (filters + channels));
  };
  const best = SCHEMES.reduce((a, b) => (cost(b) < cost(a) ? b : a));
  return direct >= MIN_WORK && cost(best) < 0.75 * direct ? best : undefined;
}

/** `transforms` are those that earlier convolutions have made, by their keys. */
function rewrite(
  stage: Compute,
  convolution: Convolution,
  scheme: Scheme,
  transforms: Map<string, Tensor>,
): readonly Tensor[] {
  const { isGradient, isFlipped, image, other, batch, pixel, taps, filter, channel } = convolution;
  const [side, points] = [scheme.tile, scheme.tile + 2];
  const reduction = stage.definition.reduction as Reduction;
  const { name, origin } = stage.labels;
  const tiles = pixel.map((axis) => new Axis(`${axis.name}.tile`, dimension(axis.extent.ceilDiv(side))));
  const point = ['y', 'x'].map((direction) => new Axis(`point.${direction}`, int(points)));

  /** A load of a stage that holds `value` at each point of `axes`, which may include those of the reduction. */
  const stored = (part: string, axes: readonly Axis[], value: Expr, isPrecomputed = false): Expr => {
    const own = axes.map((axis) => new Axis(axis.name, axis.extent));
    const definition = { axes: own, values: [substitution(bind(axes, own))(value)] };
    const key = keyOf(definition);
    if (!transforms.has(key))
      transforms.set(key, new Compute(definition, { name, origin, part, isPrecomputed }).outputs[0]);
    return load(transforms.get(key) as Tensor, axes);
  };
  /** The square of `read` that a tile covers, and `margin` more. It has zeros past the image. */
  const tileOf =
    (read: Expr, margin: number): Square =>
    (offsets) => {
      const at = tiles.map((tile, i) => tile.mul(side).add(offsets[i]));
      const inside = allOf(at.map((index, i) => index.lt(pixel[i].extent.add(margin))));
      return simplify(ifThenElse(inside, substitution(bind([...pixel, ...taps], [...at, int(0), int(0)]))(read), 0));
    };
  const transformedTiles = (part: string, along: Axis, transform: Transform, read: Expr, margin: number): Expr =>
    stored(
      part,
      [...batch, ...tiles, ...point, along],
      alongBoth(transform, side + margin, tileOf(read, margin), point),
    );
  /** Sums the products of the transformed image and `factor` over `summed`, and gives their square at `at`. */
  const productsWith = (factor: Expr, summed: readonly Axis[], axes: readonly Axis[], at: readonly Expr[]): Square => {
    const sources = [transformedTiles('input_transform', channel, scheme.image, image, 2).mul(factor)];
    const definition = { axes, values: reduction.results, reduction: { ...reduction, axes: summed, sources } };
    const read = load(new Compute(definition, { name, origin, part: 'products' }).outputs[0], axes);
    return (own) => substitution(bind([...tiles, ...point], [...at, ...own]))(read);
  };

  const forward = (): Expr => {
    const weights = alongBoth(scheme.weights, 3, (at) => substitution(bind(taps, at))(other), point);
    const products = productsWith(
      stored('weight_transform', [...point, channel, filter], weights, isComputedAhead(other.source as Tensor)),
      [channel],
      [...batch, ...tiles, ...point, filter],
      pixel.map((axis) => axis.floorDiv(side)),
    );
    const withinTile = pixel.map((axis) => axis.floorMod(side));
    return alongBoth(scheme.result, points, products, withinTile);
  };
  const gradient = (): Expr => {
    const heads = transformedTiles('head_transform', filter, scheme.resultTransposed, other, 0);
    const products = productsWith(heads, [...batch, ...tiles], [...point, channel, filter], tiles);
    return alongBoth(scheme.weightsTransposed, points, products, isFlipped ? taps.map((tap) => int(2).sub(tap)) : taps);
  };
  const { axes, values } = stage.definition;
  return new Compute(
    { axes, values: values.map(substitution(bind(reduction.results, [isGradient ? gradient() : forward()]))) },
    { ...stage.labels, part: 'output_transform', declaredTag: undefined },
  ).outputs;
}

/** Rewrites the large 3×3 convolutions, and their weights' gradients, as stages that do far fewer multiplications. */
export function applyWinograd(graph: Graph): Graph {
  const transforms = new Map<string, Tensor>();
  return rewriteStages(graph, (stage) => {
    const convolution = stage.definition.reduction && !isPinned(graph, stage) ? asConvolution(stage) : undefined;
    const scheme = convolution && chooseScheme(convolution);
    return scheme && rewrite(stage, convolution, scheme, transforms);
  });
}
