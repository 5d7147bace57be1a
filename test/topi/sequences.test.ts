import { topi } from '../../index.ts';
import { elementsOf, expectResult, sumOver, tabulate } from '../support/operators.ts';
import { int64, nested, randomTensors } from '../support/tensors.ts';

const { exp, sqrt, tanh } = Math;
const sigmoid = (x) => 1 / (1 + exp(-x));

describe('attention with two heads of keys for four of queries', () => {
  const operands = randomTensors([2, 4, 3, 6], [2, 2, 5, 6], [2, 2, 5, 7]);
  const [q, k, v] = operands.map(elementsOf);
  const expected = (adjust) =>
    tabulate([2, 4, 3, 7], (b, h, i, d) => {
      const weight = (j) => exp(adjust(sumOver([6], (e) => q(b, h, i, e) * k(b, h >> 1, j, e)) / sqrt(6), b, i, j));
      return sumOver([5], (j) => weight(j) * v(b, h >> 1, j, d)) / (sumOver([5], weight) || 1);
    });
  const only =
    (isVisible) =>
    (score, ...at) =>
      isVisible(...at) ? score : -Infinity;

  test.each([
    [{}, (score) => score],
    [{ scale: 1, softcap: 2 }, (score) => 2 * tanh((score * sqrt(6)) / 2)],
    [{ causal: true, offset: 2 }, only((_, i, j) => j <= i + 2)],
    [{ causal: true, offset: -1 }, only((_, i, j) => j < i)],
    [{ leftWindow: 1, rightWindow: 2 }, only((_, i, j) => j >= i - 1 && j <= i + 2)],
  ])('%j', (attrs, adjust) => {
    expectResult((...all) => topi.attention(...all, attrs), operands, expected(adjust));
  });

  test('masks hide keys or add to scores, and a query that sees nothing gives zeros', () => {
    const allows = (i, j) => i > 0 && (i + j) % 2 === 0;
    expectResult(
      topi.attention,
      [...operands, tabulate([3, 5], (i, j) => Number(allows(i, j)), 'bool')],
      expected(only((_, i, j) => allows(i, j))),
    );
    expectResult(
      topi.attention,
      [...operands, tabulate([2, 1, 1, 5], (b, _h, _i, j) => b * j)],
      expected((score, b, _, j) => score + b * j),
    );
  });

  test('the queries are the last of the keys that are not padding', () => {
    const define = (q, k, v, lengths) => topi.attention(q, k, v, undefined, lengths, { causal: true });
    expectResult(define, [...operands, int64([2, 4])], expected(only((b, i, j) => j <= i + [2, 4][b] - 3)));
  });
});

test.each([
  [false, [-3, 2, 1, 4, 5]],
  [true, [-2, 1, 3, 4, 5]],
])('rotary embedding turns its first pair by a right angle (interleaved: %s)', (interleaved, want) => {
  const operands = [nested([[1, 2, 3, 4, 5]]), nested([0, 1]), nested([1, 0])];
  expectResult((...all) => topi.rotaryEmbedding(...all, { interleaved }), operands, nested([want]));
});

const [TIMES, BATCH, FEATURES, UNITS] = [5, 2, 4, 3];
const LENGTHS = [5, 2];
const units = (formula) => Array.from({ length: UNITS }, (_, j) => formula(j));

/** Each takes the input's and the state's shares of a gate, and gives the next states. */
const gru =
  (isLinear) =>
  (input, feedback, [h]) => {
    const [update, reset] = [0, 1].map((gate) => units((j) => sigmoid(input(gate, j) + feedback(gate, j, h))));
    const share = (j) =>
      isLinear
        ? reset[j] * feedback(2, j, h)
        : feedback(
            2,
            j,
            units((i) => reset[i] * h[i]),
          );
    return [units((j) => (1 - update[j]) * tanh(input(2, j) + share(j)) + update[j] * h[j])];
  };
const lstm = (input, feedback, [h, c = units(() => 0)]) => {
  const gate = (index, j) => input(index, j) + feedback(index, j, h);
  const cell = units((j) => sigmoid(gate(2, j)) * c[j] + sigmoid(gate(0, j)) * tanh(gate(3, j)));
  return [units((j) => sigmoid(gate(1, j)) * tanh(cell[j])), cell];
};

describe.each([false, true])('reverse: %s', (reverse) => {
  test.each([
    ['rnn', {}, 1, (input, feedback, [h]) => [units((j) => tanh(input(0, j) + feedback(0, j, h)))]],
    ['gru', {}, 3, gru(false)],
    ['gru', { linearBeforeReset: true }, 3, gru(true)],
    ['lstm', {}, 4, lstm],
  ])('%s with %j agrees with plain loops on sequences of two lengths', (name, attrs, gates, step) => {
    const rows = gates * UNITS;
    const operands = randomTensors(
      [TIMES, BATCH, FEATURES],
      [rows, FEATURES],
      [rows, UNITS],
      [rows],
      [rows],
      [BATCH, UNITS],
    );
    const [x, w, r, wBias, rBias, first] = operands.map(elementsOf);
    const runs = LENGTHS.map((length, b) => {
      const outputs = [];
      let states = [units((j) => first(b, j))];
      for (let turn = 0; turn < length; turn++) {
        const t = reverse ? length - 1 - turn : turn;
        const input = (gate, j) =>
          wBias(gate * UNITS + j) + sumOver([FEATURES], (i) => x(t, b, i) * w(gate * UNITS + j, i));
        const feedback = (gate, j, h) =>
          rBias(gate * UNITS + j) + sumOver([UNITS], (i) => h[i] * r(gate * UNITS + j, i));
        states = step(input, feedback, states);
        outputs[t] = states[0];
      }
      return { outputs, states };
    });
    expectResult(
      (...all) => topi[name](...all, { ...attrs, reverse }),
      [...operands, nested(LENGTHS, 'int32')],
      [
        tabulate([TIMES, BATCH, UNITS], (t, b, j) => runs[b].outputs[t]?.[j] ?? 0),
        ...runs[0].states.map((_, i) => nested(runs.map(({ states }) => states[i]))),
      ],
    );
  });
});
