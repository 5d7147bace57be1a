import { bool, select } from '../ir/construct.ts';
import { isHalf } from '../ir/dtype.ts';
import type { Expr } from '../ir/expr.ts';
import { computeStage } from './compute.ts';
import { abs, round } from './functions.ts';
import { max, reduceAxis } from './reduce.ts';
import type { Tensor } from './tensor.ts';

/** Floats at 8 bits. The axis that was rounded has an entry for each block in `step`. */
export interface RoundedToBytes {
  /** `int8`, in the floats' shape. */
  readonly levels: Tensor;
  /** What one level is worth in each block. */
  readonly step: Tensor;
  /** The floats that those two stand for. */
  readonly values: Tensor;
}

/**
 * Rounds `x` to 8 bits, with a step for each `blockSize` elements along `axis`; the last block may be shorter. 16-bit
 * floats are taken as `float32`. A block with a NaN or an infinity has that as its step, so all its values are NaN.
 */
export function roundedToBytes(x: Tensor, axis: number, blockSize: number): RoundedToBytes {
  const options = { trust: 'indices', defaultName: `${x.name}.rounded` } as const;
  const extent = x.shape[axis];
  const isWhole = extent.kind === 'const' && Number(extent.value) % blockSize === 0;
  const element = (at: readonly Expr[]): Expr => x.at(...at).cast(isHalf(x.dtype) ? 'float32' : x.dtype);

  const within = reduceAxis(blockSize);
  const stepOfBlock = (...at: Expr[]): Expr => {
    const position = at[axis].mul(blockSize).add(within);
    const where = isWhole ? bool(true) : position.lt(extent);
    return max(abs(element(at.with(axis, position))), within, { where }).div(127);
  };
  const step: Tensor = computeStage(x.shape.with(axis, extent.ceilDiv(blockSize)), stepOfBlock, options);
  const stepAt = (at: readonly Expr[]): Expr => step.at(...at.with(axis, at[axis].floorDiv(blockSize)));

  const level = (...at: Expr[]): Expr => round(select(stepAt(at).eq(0), 0, element(at).div(stepAt(at)))).cast('int8');
  const levels: Tensor = computeStage(x.shape, level, options);
  const value = (...at: Expr[]): Expr => {
    const level = levels.at(...at);
    return level.cast(step.dtype).mul(stepAt(at));
  };
  return { levels, step, values: computeStage(x.shape, value, options) };
}
