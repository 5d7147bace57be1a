import { isFloat } from '../../ir/dtype.ts';
import { TopiError } from '../../support/errors.ts';
import { tensorsIn } from '../branch.ts';
import { cellOf } from '../cell/membership.ts';
import { Compute, computeOf, type GradientRule } from '../definition.ts';
import type { Tensor } from '../tensor.ts';
import { backpropagate } from './backward.ts';
import { viewOf } from './stages.ts';

// Gradients that do not follow from a stage's formula.

/**
 * `y`, with a rule that takes the place of its own formula and of all that lies between it and `inputs`. In a scan's
 * body, whose stages become one formula, there can be none.
 */
export function withRule<T extends Tensor>(y: T, inputs: readonly Tensor[], backward: GradientRule['backward']): T {
  if (!isFloat(y.dtype) || cellOf(y)) return y;
  const own = computeOf(y);
  const isOwn = own?.outputs.length === 1 && !inputs.includes(y) && !own.labels.gradient;
  const { definition, labels } = isOwn ? own : (viewOf(y).op as Compute);
  return new Compute(definition, { ...labels, gradient: { inputs, backward } }).outputs[0] as T;
}

/** `y`, with the gradient of what `define` makes of `inputs`: a formula with the same slopes, and the one that is wanted at each kink. */
export function differentiatedAs(
  y: Tensor,
  inputs: readonly Tensor[],
  define: (...inputs: Tensor[]) => Tensor,
): Tensor {
  return withRule(y, inputs, (head, _, given) => partialGradients(define, given, head));
}

/** The gradient of `define` in each of its arguments, even if one depends on another. */
export function partialGradients(
  define: (...inputs: Tensor[]) => Tensor,
  inputs: readonly Tensor[],
  head: Tensor,
): Tensor[] {
  const views = inputs.map((input) => viewOf(input));
  return backpropagate([define(...views)], [head], views);
}

/**
 * `y`, with a gradient of your own. `backward` takes the gradient of `y`, then `y` and `inputs`, and gives a tensor or
 * `undefined` for each of `inputs`. It must read those through its arguments.
 */
export function withGradient<T extends Tensor>(y: T, inputs: readonly Tensor[], backward: GradientRule['backward']): T {
  const all = tensorsIn([y, inputs].flat(), 'each argument of te.withGradient but the last');
  if (typeof backward !== 'function')
    throw new TopiError('definition', 'the last argument of te.withGradient must be a function');
  if (all.some(cellOf))
    throw new TopiError(
      'unsupported',
      `${y} is in the body of a scan, where a gradient cannot be given or stopped; use te.loop`,
    );
  return withRule(y, all.slice(1), backward);
}

/** `y`, through which no gradient passes. */
export const stopGradient = <T extends Tensor>(y: T): T => withGradient(y, [], () => []);
