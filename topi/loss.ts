import { ifThenElse } from '../ir/construct.ts';
import { integerRange, isInteger } from '../ir/dtype.ts';
import { cast, type Expr } from '../ir/expr.ts';
import { TopiError } from '../support/errors.ts';
import { scalar } from '../te/functions.ts';
import { divide } from './arithmetic.ts';
import * as attr from './attributes.ts';
import { logSoftmax } from './normalization.ts';
import { operator } from './operator.ts';
import { checkFloats, checkRank, hasShape } from './parts/checks.ts';
import { inFloat32, stage } from './parts/stage.ts';
import { sum } from './reduction.ts';

const SIGNATURE = {
  operands: ['x', 'labels', 'weights?'],
  attrs: {
    reduction: attr.choice('mean', 'sum', 'none').default('mean'),
    ignoreIndex: attr.finite.multipleOf(1).describe('an integer').optional(),
  },
  ownTypes: { labels: 'int64' },
} as const;

/**
 * Minus the log-probability in `x` (batch, classes, …) of each of `labels` (batch, …), times its class's weight. A label
 * that is `ignore_index` has the weight 0, and the mean divides by the sum of the weights.
 */
export const nllLoss = operator('nll_loss', SIGNATURE, (x, labels, weights, { reduction, ignoreIndex }) => {
  checkRank('x', x, 2, Infinity);
  checkFloats(x);
  if (!isInteger(labels.dtype)) throw new TopiError('type', `needs integer labels, not ${labels.dtype}`);
  const shape = x.shape.toSpliced(1, 1);
  const requirements = [...hasShape('labels', labels, shape), ...hasShape('weights', weights, [x.shape[1]])];
  const [least, greatest] = integerRange(labels.dtype).map(Number);
  const canIgnore = ignoreIndex !== undefined && least <= ignoreIndex && ignoreIndex <= greatest;
  // The label that is ignored need not be a class, so nothing is looked up with it.
  const unlessIgnored = (label: Expr, value: Expr): Expr =>
    canIgnore ? ifThenElse(label.ne(cast(ignoreIndex, label.dtype)), value, 0) : value;
  return inFloat32([x, weights], (x, weights) => {
    const weighted = (term: (label: Expr, at: Expr[]) => Expr): typeof x => {
      const body = (at: Expr[]): Expr => {
        const label = labels.at(...at);
        return unlessIgnored(label, weights ? term(label, at).mul(weights.at(label)) : term(label, at));
      };
      return stage(shape, body, { requirements });
    };
    const losses = weighted((label, at) => x.at(...at.toSpliced(1, 0, label)).neg());
    if (reduction === 'none') return losses;
    return reduction === 'sum' ? sum(losses) : divide(sum(losses), sum(weighted(() => scalar(1, x.dtype))));
  });
});

/** `nll_loss` of the `log_softmax` of the scores `x` (batch, classes, …). */
export const crossEntropy = operator('cross_entropy', SIGNATURE, (x, labels, weights, attrs) => {
  checkRank('x', x, 2, Infinity);
  return inFloat32([x, weights], (x, weights) => nllLoss(logSoftmax(x, { axis: 1 }), labels, weights, attrs));
});
