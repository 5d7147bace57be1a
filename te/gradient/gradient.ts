import { isFloat } from '../../ir/dtype.ts';
import { freshId } from '../../ir/expr.ts';
import { sameShape } from '../../ir/shape.ts';
import { TopiError } from '../../support/errors.ts';
import { tensorsIn } from '../branch.ts';
import { checkOutsideCells } from '../cell/membership.ts';
import { originScope } from '../scope.ts';
import type { Tensor } from '../tensor.ts';
import { backpropagate } from './backward.ts';
import { isTakenIn } from './literals.ts';
import { withRecomputation } from './recompute.ts';
import { filled } from './stages.ts';

function checkDifferentiable(tensor: Tensor): void {
  if (!isFloat(tensor.dtype)) throw new TopiError('type', `${tensor} has no gradient, since it does not hold floats`);
}

/**
 * The gradient of the sum of `y * head` with respect to each of `wrt`; without a head, that of the sum of `y`. Each has
 * its tensor's shape and type, and is made of ordinary stages, so it can be differentiated again.
 */
export function gradient(y: Tensor, wrt: readonly Tensor[], head?: Tensor): Tensor[] {
  const tensors = tensorsIn(wrt, 'the second argument of te.gradient');
  const all = [...tensorsIn([y], 'the first argument of te.gradient'), ...tensors];
  checkOutsideCells(all);
  for (const tensor of all) checkDifferentiable(tensor);
  const literal = tensors.find((each) => isTakenIn(each) || (each.op.kind === 'constant' && each.rank === 0));
  if (literal) {
    const advice = isTakenIn(literal) ? 'make it an input' : 'make it an input, or give it the shape [1]';
    throw new TopiError(
      'unsupported',
      `${literal} has no gradient, since operators take in the value of such a constant; ${advice}`,
    );
  }
  if (head !== undefined && !(head?.dtype === y.dtype && sameShape(head.shape, y.shape)))
    throw new TopiError('shape', `the head must have the type and shape of ${y}, and is ${head}`);
  const seed =
    head ?? originScope({ node: `${y.name}.gradient`, operator: 'gradient' }, () => filled(y.shape, 1, y.dtype));
  const start = freshId();
  return withRecomputation(backpropagate([y], [seed], tensors), [y], start);
}
