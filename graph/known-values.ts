import type { Interval } from '../ir/arith/bounds.ts';
import { typeRange, valueRange } from '../ir/arith/value-range.ts';
import { bytesOf, isInteger, type TensorValue } from '../ir/dtype.ts';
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

function rangeOfElements({ data }: TensorValue): Interval {
  let [least, greatest] = [Number(data[0] ?? 0), Number(data[0] ?? 0)];
  for (let i = 1; i < data.length; i++) {
    const value = data[i] as number;
    if (value < least) least = value;
    if (value > greatest) greatest = value;
  }
  return [least, greatest];
}

/** How many maps are looked through. */
const MAX_DEPTH = 12;
const constantRanges = new WeakMap<Tensor, Interval>();

function rangeOfTensor(tensor: Tensor, depth: number): Interval {
  const [{ op }, map] = [tensor, mapBehind(tensor)];
  if (map && depth < MAX_DEPTH) return knownRange(map.values[0], depth + 1);
  if (op.kind !== 'constant' || op.formula) return typeRange(tensor.dtype);
  if (!constantRanges.has(tensor)) constantRanges.set(tensor, rangeOfElements(op.value));
  return constantRanges.get(tensor) as Interval;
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
