import { ifThenElse, select, toExpr } from '../../ir/construct.ts';
import type { Axis, Expr } from '../../ir/expr.ts';
import type { Requirement } from '../../ir/requirement.ts';
import { reduceAxis, sum } from '../../te/reduce.ts';
import { scanStage } from '../../te/scan.ts';
import type { Tensor } from '../../te/tensor.ts';
import { add } from '../arithmetic.ts';
import { dense } from '../product.ts';
import { checkRank, hasShape } from './checks.ts';
import { scaledExtent } from './extent.ts';
import { inFloat32, stage } from './stage.ts';

// One direction of a recurrent layer, as one scan over (steps, batch, units). Step 0 holds the initial state. The input's
// product with its weights does not depend on the state, so it is one large product before the scan.

/** The gates' weights and biases are stacked along their first axis. */
export interface Layer {
  /** (time, batch, features). */
  readonly x: Tensor;
  readonly w: Tensor;
  readonly r: Tensor;
  readonly wBias?: Tensor;
  readonly rBias?: Tensor;
  readonly hidden?: Tensor;
  /** From its length on, a sequence leaves its state alone and gives zeros. */
  readonly lengths?: Tensor;
  readonly cell?: Tensor;
  readonly peepholes?: Tensor;
}

export type Activation = (x: Expr) => Expr;

export interface LayerAttrs {
  readonly activations: readonly Activation[];
  readonly reverse: boolean;
  /** For an LSTM: whether the forget gate is one minus the input gate. */
  readonly isCoupled?: boolean;
  /** For a GRU: whether the reset gate scales the result of the state's product, not its operand. */
  readonly linearBeforeReset?: boolean;
}

/** What the cells have in common, for a layer with some number of gates. */
class Recurrence {
  readonly layer: Layer;
  readonly #gates: number;
  readonly #reverse: boolean;
  readonly #projected: Tensor;
  readonly #requirements: readonly Requirement[];
  readonly #k: Axis;

  constructor(layer: Layer, gates: number, reverse: boolean) {
    const { x, w, r, wBias } = layer;
    checkRank('x', x, 3);
    checkRank('r', r, 2);
    const [[, batch, features], units] = [x.shape, r.shape[1]];
    const rows = scaledExtent(units, gates);
    this.#requirements = [
      ...hasShape('r', r, [rows, units]),
      ...hasShape('w', w, [rows, features]),
      ...[wBias, layer.rBias].flatMap((bias) => hasShape('a bias', bias, [rows])),
      ...[layer.hidden, layer.cell].flatMap((state) => hasShape('an initial state', state, [batch, units])),
      ...hasShape('lengths', layer.lengths, [batch]),
      ...hasShape('peepholes', layer.peepholes, [scaledExtent(units, 3)]),
    ];
    this.layer = layer;
    this.#gates = gates;
    this.#reverse = reverse;
    this.#projected = wBias ? add(dense(x, w), wBias) : dense(x, w);
    this.#k = reduceAxis(units);
  }

  /** The time of the input that is taken `turn`th, counting from 0; and the other way round. */
  #time(turn: Expr): Expr {
    return this.#reverse ? this.layer.x.shape[0].sub(1).sub(turn) : turn;
  }

  row(gate: Expr | number, unit: Expr): Expr {
    return this.#k.extent.mul(gate).add(unit);
  }

  /** The input's share of a gate. */
  input(gate: Expr | number, turn: Expr, b: Expr, unit: Expr): Expr {
    return this.#projected.at(this.#time(turn), b, this.row(gate, unit));
  }

  /** The weight from the unit `k` to `unit`. A gate that varies reads a transposed copy, which no schedule need pack. */
  #weight(gate: Expr | number, unit: Expr): Expr {
    const [{ r }, k] = [this.layer, this.#k];
    if (typeof gate === 'number') return r.at(this.row(gate, unit), k);
    const transposed = stage([this.#gates, k.extent, k.extent], ([g, from, to]) => r.at(this.row(g, to), from), {
      requirements: this.#requirements,
    });
    return transposed.at(gate, k, unit);
  }

  /** The share of a gate that comes from `states` at the step `from`, which is negative on step 0. */
  feedback(gate: Expr | number, states: Tensor, from: Expr, b: Expr, unit: Expr): Expr {
    // Only the state is guarded: weights that every step reads can be packed.
    const state = ifThenElse(from.ge(0), states.at(from, b, this.#k), 0);
    const product = sum(state.mul(this.#weight(gate, unit)), this.#k);
    const { rBias } = this.layer;
    return rBias ? product.add(rBias.at(this.row(gate, unit))) : product;
  }

  /** `next` while the sequence `b` lasts, and otherwise `last`. */
  whileRunning(turn: Expr, b: Expr, next: Expr, last: Expr): Expr {
    const length = this.layer.lengths?.at(b);
    return length ? select(this.#time(turn).cast(length.dtype).lt(length), next, last) : next;
  }

  /** Runs `update` for `stride` steps on each input. Gives the first state at every time, then each last state. */
  run(
    initial: readonly (Tensor | undefined)[],
    update: (previous: readonly Tensor[], step: Expr, b: Expr, unit: Expr) => Expr[],
    stride = 1,
  ): Tensor[] {
    const { dtype, shape } = this.layer.x;
    const [times, batch] = shape;
    const [steps, units] = [scaledExtent(times, stride), this.#k.extent];
    const states = scanStage(
      [steps.add(1), batch, units],
      (previous, step, b, unit) =>
        update(previous, step, b, unit).map((next, i) => ifThenElse(step.gt(0), next, initial[i]?.at(b, unit) ?? 0)),
      { dtype: initial.map(() => dtype), trust: 'all', requirements: this.#requirements },
    );
    const sequence = stage([times, batch, units], ([time, b, unit]) => {
      const turn = this.#time(time);
      return this.whileRunning(turn, b, states[0].at(turn.add(1).mul(stride), b, unit), toExpr(0, dtype));
    });
    return [sequence, ...states.map((state) => stage([batch, units], ([b, unit]) => state.at(steps, b, unit)))];
  }
}

/** Gives the hidden state at every time, then the last hidden state, and for an LSTM the last cell state. */
export type Cell = (layer: Layer, attrs: LayerAttrs) => Tensor[];

function cellOf(gates: number, define: (recurrence: Recurrence, attrs: LayerAttrs) => Tensor[]): Cell {
  return (given, attrs) =>
    inFloat32(Object.values(given), (...widened) => {
      const layer = Object.fromEntries(Object.keys(given).map((role, i) => [role, widened[i]])) as unknown as Layer;
      return define(new Recurrence(layer, gates, attrs.reverse), attrs);
    });
}

export const rnnCell: Cell = cellOf(1, (net, { activations: [f] }) =>
  net.run([net.layer.hidden], ([h], step, b, unit) => {
    const turn = step.sub(1);
    const next = f(net.input(0, turn, b, unit).add(net.feedback(0, h, turn, b, unit)));
    return [net.whileRunning(turn, b, next, h.at(turn, b, unit))];
  }),
);

/** The gates are input, output, forget and cell; the peepholes are those of the first three. */
export const lstmCell: Cell = cellOf(4, (net, { activations: [f, g, squash], isCoupled }) =>
  net.run([net.layer.hidden, net.layer.cell], ([h, c], step, b, unit) => {
    const turn = step.sub(1);
    const gate = (index: number, peeked?: Expr): Expr => {
      const total = net.input(index, turn, b, unit).add(net.feedback(index, h, turn, b, unit));
      const { peepholes } = net.layer;
      return peepholes && peeked ? total.add(peepholes.at(net.row(index, unit)).mul(peeked)) : total;
    };
    const old = c.at(turn, b, unit);
    const input = f(gate(0, old));
    const forget = isCoupled ? input.neg().add(1) : f(gate(2, old));
    const cell = forget.mul(old).add(input.mul(g(gate(3))));
    const hidden = f(gate(1, cell)).mul(squash(cell));
    return [net.whileRunning(turn, b, hidden, h.at(turn, b, unit)), net.whileRunning(turn, b, cell, old)];
  }),
);

const blend = (update: Expr, candidate: Expr, old: Expr): Expr =>
  update.neg().add(1).mul(candidate).add(update.mul(old));

/** The gates are update, reset and candidate. */
export const gruCell: Cell = cellOf(3, (net, { activations: [f, g], linearBeforeReset }) => {
  const inOneStep = ([h]: readonly Tensor[], step: Expr, b: Expr, unit: Expr): Expr[] => {
    const turn = step.sub(1);
    const [input, feedback] = [
      (gate: number): Expr => net.input(gate, turn, b, unit),
      (gate: number): Expr => net.feedback(gate, h, turn, b, unit),
    ];
    const [update, reset] = [0, 1].map((gate) => f(input(gate).add(feedback(gate))));
    const old = h.at(turn, b, unit);
    return [net.whileRunning(turn, b, blend(update, g(input(2).add(reset.mul(feedback(2)))), old), old)];
  };
  // The candidate's product needs the whole reset gate, so each gate gets a step of its own. The three steps of a turn
  // hold the update gate, the state times the reset gate, and the new state.
  const gateByGate = ([held]: readonly Tensor[], step: Expr, b: Expr, unit: Expr): Expr[] => {
    const [turn, gate] = [step.sub(1).floorDiv(3), step.sub(1).floorMod(3)];
    const earlier = (steps: number): Expr => held.at(step.sub(steps), b, unit);
    const total = net
      .input(gate, turn, b, unit)
      .add(net.feedback(gate, held, step.sub(1).sub(gate.floorMod(2)), b, unit));
    const next = net.whileRunning(turn, b, blend(earlier(2), g(total), earlier(3)), earlier(3));
    return [ifThenElse(gate.lt(1), f(total), ifThenElse(gate.lt(2), f(total).mul(earlier(2)), next))];
  };
  return linearBeforeReset ? net.run([net.layer.hidden], inOneStep) : net.run([net.layer.hidden], gateByGate, 3);
});
