import { select } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { inBlocks } from './blocks.ts';
import { computeStage } from './compute.ts';
import { abs, round } from './functions.ts';
import { max, reduceAxis } from './reduce.ts';
import type { Tensor } from './tensor.ts';
import { widen } from './widen.ts';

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
  const element = (at: readonly Expr[]): Expr => widen(x.at(...at));

  const blocks = inBlocks(x, axis, blockSize);
  const within = reduceAxis(blockSize);
  const stepOfBlock = (...at: Expr[]): Expr => max(abs(widen(blocks.at(...at, within))), within).div(127);
  const step: Tensor = computeStage(blocks.shape.slice(0, -1), stepOfBlock, options);
  const stepAt = (at: readonly Expr[]): Expr => step.at(...at.with(axis, at[axis].floorDiv(blockSize)));

  const level = (...at: Expr[]): Expr => round(select(stepAt(at).eq(0), 0, element(at).div(stepAt(at)))).cast('int8');
  const levels: Tensor = computeStage(x.shape, level, options);
  const value = (...at: Expr[]): Expr => {
    const level = levels.at(...at);
    return level.cast(step.dtype).mul(stepAt(at));
  };
  return { levels, step, values: computeStage(x.shape, value, options) };
}
