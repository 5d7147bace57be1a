import type { ConstantEvaluator } from '../../graph/fold-constants.ts';
import { sizesIn, staticShape } from '../../ir/shape.ts';
import { exprsOf, writesOf } from '../../ir/traverse-stmt.ts';
import { isComputedAhead } from '../../te/build-time.ts';
import { workBehind } from '../../te/definition.ts';
import { evaluateTensors } from '../../te/reference/evaluate.ts';
import { constant } from '../../te/sources.ts';
import type { Tensor } from '../../te/tensor.ts';
import type { Step } from '../link.ts';
import { deferredConstant, throughDeferred } from './deferred.ts';

// Work on constants is done at build time: small amounts at once, and the rest when the weights are gathered.

/** Up to this many points, interpreting is quicker than compiling. */
const MAX_INTERPRETED = 200_000;
const ALWAYS_INTERPRETED = 256;

/**
 * Gives the function that makes a constant for each of some tensors, which depend on constants alone. One serves a whole
 * build. The more it has interpreted, the more it leaves to be compiled, since equal layers share what is compiled.
 */
export function constantEvaluator(): ConstantEvaluator {
  let interpreted = 0;
  return (tensors) => {
    const formulas = throughDeferred(tensors);
    const most = MAX_INTERPRETED / Math.sqrt(tensors.length) / Math.max(1, interpreted / MAX_INTERPRETED) ** 2;
    const small = formulas.filter((formula) => workBehind(formula) <= Math.max(most, ALWAYS_INTERPRETED));
    for (const formula of small) interpreted += workBehind(formula);
    const constants = new Map(
      evaluateTensors(small).map((value, i) => [small[i], constant(value, { name: small[i].name })]),
    );
    return formulas.map((formula) => constants.get(formula) ?? deferredConstant(formula));
  };
}

function writtenBy({ kernel, args }: Step): Tensor[] {
  const written = new Set(writesOf(kernel.body).map(({ buffer }) => buffer));
  return args.filter((_, i) => written.has(kernel.params[i]));
}

/** Replaces by constants the steps that only rearrange constants for their own kernel, and gives the others. */
export function packAhead(steps: readonly Step[]): Step[] {
  const packed = new Map<Tensor, Tensor>();
  const writes = steps.map(writtenBy);
  // A scatter's result is written twice, as a copy and then by its updates, so neither step can run without the other.
  const writers = new Map<Tensor, number>();
  for (const tensor of writes.flat()) writers.set(tensor, (writers.get(tensor) ?? 0) + 1);
  const isAhead = ({ kernel, args, contentsOf }: Step, position: number): boolean => {
    const written = writes[position];
    const isReady = (tensor: Tensor): boolean =>
      written.includes(tensor)
        ? tensor.op.kind === 'placeholder' && staticShape(tensor.shape) !== undefined && writers.get(tensor) === 1
        : tensor.op.kind === 'constant' || packed.has(tensor);
    const hasSizes = (): boolean => sizesIn(exprsOf(kernel.body)).length > 0;
    if (written.length === args.length || !args.every(isReady) || hasSizes()) return false;
    const formulas = written.flatMap((tensor) => contentsOf?.(tensor) ?? []).filter(isComputedAhead);
    if (formulas.length < written.length) return false;
    for (const [i, formula] of throughDeferred(formulas).entries()) packed.set(written[i], deferredConstant(formula));
    return true;
  };
  return steps
    .filter((step, position) => !isAhead(step, position))
    .map((step) => ({ ...step, args: step.args.map((tensor) => packed.get(tensor) ?? tensor) }));
}
