import type { Interval } from '../ir/arith/bounds.ts';
import { typeRange, valueRange } from '../ir/arith/value-range.ts';
import { bytesOf, isInteger } from '../ir/dtype.ts';
import type { Expr } from '../ir/expr.ts';
import { loadRewriter } from '../ir/traverse.ts';
import { formulaOf, isKnownAtBuildTime } from '../te/build-time.ts';
import { computeOf, type Definition, isMap } from '../te/definition.ts';
import { inliner } from '../te/inline.ts';
import type { Tensor } from '../te/tensor.ts';

// What a graph pass can learn about values by looking into constants and through maps.

/** The formula of an element of `tensor`, if it is a map that its readers may take in. */
export function mapBehind(tensor: Tensor): Definition | undefined {
  const stage = computeOf(formulaOf(tensor) ?? tensor);
  return stage &&
    isMap(stage.definition) &&
    !stage.labels.widerTag &&
    !stage.labels.isBoundary &&
    stage.outputs.length === 1
    ? stage.definition
    : undefined;
}

/** `expr` with the formulas of all maps of constants in place of their loads. */
export const overConstants = (expr: Expr): Expr =>
  inliner((tensor) => (isKnownAtBuildTime(tensor) ? mapBehind(tensor) : undefined))(expr);

const constantRanges = new WeakMap<Tensor, Interval>();

/** The least and the greatest element of a tensor of integers of up to 32 bits, if it is a constant that has some. */
export function constantRange(tensor: Tensor): Interval | undefined {
  const { op } = tensor;
  if (op.kind !== 'constant' || op.value.data.length === 0) return undefined;
  if (!constantRanges.has(tensor)) {
    const data = op.value.data as Int32Array;
    let [least, greatest] = [data[0], data[0]];
    for (let i = 1; i < data.length; i++) {
      if (data[i] < least) least = data[i];
      if (data[i] > greatest) greatest = data[i];
    }
    constantRanges.set(tensor, [least, greatest]);
  }
  return constantRanges.get(tensor);
}

/** How many maps are looked through. */
const MAX_DEPTH = 12;

function rangeOfTensor(tensor: Tensor, depth: number): Interval {
  const map = mapBehind(tensor);
  if (map && depth < MAX_DEPTH) return knownRange(map.values[0], depth + 1);
  // A constant that keeps its formula is not computed for this.
  return (formulaOf(tensor) ? undefined : constantRange(tensor)) ?? typeRange(tensor.dtype);
}

/** Bounds on an integer, given what the constants hold and how the maps that it reads are defined. */
export function knownRange(expr: Expr, depth = 0): Interval {
  const clamped = loadRewriter((read) => {
    if (!isInteger(read.dtype) || bytesOf(read.dtype) > 4) return read;
    const [least, greatest] = rangeOfTensor(read.source as Tensor, depth);
    return read.max(least).min(greatest);
  });
  return valueRange(clamped(expr));
}

export const magnitudeOf = (expr: Expr): number => Math.max(...knownRange(expr).map(Math.abs));
