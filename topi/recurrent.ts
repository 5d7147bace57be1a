import type { Expr } from '../ir/expr.ts';
import { sigmoid, tanh } from '../te/functions.ts';
import * as attr from './attributes.ts';
import { operator } from './operator.ts';
import { gruCell, lstmCell, rnnCell } from './parts/recurrent-cells.ts';

const OPERANDS = ['x', 'w', 'r', 'w_bias?', 'r_bias?', 'hidden?', 'lengths?'] as const;
const ownTypes = { lengths: 'int32' } as const;
const reverse = attr.flag.default(false);

/**
 * `h = activation(x · wᵀ + w_bias + h · rᵀ + r_bias)` along the first axis of `x` (time, batch, features), starting from
 * `hidden` or zeros. Gives `h` at every time, and the last `h`. From its entry in `lengths` on, a sequence gives zeros.
 */
export const rnn = operator(
  'rnn',
  { operands: OPERANDS, ownTypes, attrs: { activation: attr.choice('tanh', 'relu').default('tanh'), reverse } },
  (x, w, r, wBias, rBias, hidden, lengths, { activation, ...attrs }) => {
    const activations = [activation === 'tanh' ? tanh : (v: Expr): Expr => v.max(0)];
    return rnnCell({ x, w, r, wBias, rBias, hidden, lengths }, { ...attrs, activations });
  },
);

/**
 * A gated recurrent unit, with the operands and results of `rnn`. The gates are stacked as update, reset, candidate.
 * `linear_before_reset` applies the reset gate after the state's product, as PyTorch does.
 */
export const gru = operator(
  'gru',
  { operands: OPERANDS, ownTypes, attrs: { linearBeforeReset: attr.flag.default(false), reverse } },
  (x, w, r, wBias, rBias, hidden, lengths, attrs) =>
    gruCell({ x, w, r, wBias, rBias, hidden, lengths }, { ...attrs, activations: [sigmoid, tanh] }),
);

/**
 * A long short-term memory, with the operands and results of `rnn`, and the last cell state as a third result. The gates
 * are stacked as input, output, forget, cell.
 */
export const lstm = operator(
  'lstm',
  { operands: [...OPERANDS, 'cell?', 'peepholes?'], ownTypes, attrs: { reverse } },
  (x, w, r, wBias, rBias, hidden, lengths, cell, peepholes, attrs) =>
    lstmCell(
      { x, w, r, wBias, rBias, hidden, lengths, cell, peepholes },
      { ...attrs, activations: [sigmoid, tanh, tanh] },
    ),
);
