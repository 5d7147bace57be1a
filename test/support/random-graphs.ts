import { TopiError, te, topi } from '../../index.ts';
import { int } from '../../ir/construct.ts';
import { DTYPES, elementCount, isFloat } from '../../ir/dtype.ts';
import { scalarsOf } from '../../ir/scalar.ts';
import { postOrder } from '../../ir/traverse.ts';
import { evaluateTensors } from '../../te/reference/evaluate.ts';
import { originScope } from '../../te/scope.ts';
import { Dice } from './dice.ts';
import { MOVES } from './random-operators.ts';
import { Inputs } from './random-sizes.ts';
import { keeps, snaps, toleranceOf } from './rounding.ts';
import { quietly } from './warnings.ts';

const MAX_ELEMENTS = 1200;
const MAX_POINTS = 16_000;

/** Adds operators to a graph. A node has a tensor, the nodes that it reads, and its rule in test/support/rounding.ts. */
class Builder {
  constructor(inputs) {
    this.inputs = inputs;
    this.nodes = [];
    this.lines = [];
    this.operators = [];
  }

  fresh(shape, dtype, constantChance) {
    if (this.inputs.points(shape) > MAX_POINTS * this.inputs.scale) throw new TopiError('limit', 'too large');
    const node = { tensor: this.inputs.add(this.dice, shape, dtype, constantChance), reads: [], rounds: false };
    this.lines.push(String(node.tensor));
    return node;
  }

  /** Applies `topi[name]`. `terms` are the extents that it reduces over, where they are not those of an operand. */
  apply(name, reads, attrs, rule, terms = []) {
    const node = `n${this.operators.length}`;
    const tensors = reads.map(({ tensor }) => tensor);
    const operands = name === 'concatenate' ? [tensors] : tensors;
    const results = [originScope({ node, operator: name }, () => topi[name](...operands, attrs))].flat();
    const { shape } = results[0];
    const isTooLarge =
      this.inputs.points(shape) > 2 * MAX_ELEMENTS * this.inputs.scale ||
      this.inputs.points([...shape, ...terms]) > MAX_POINTS * this.inputs.scale;
    const isNegative = shape.some((dim) => this.inputs.valueOf(dim) < 0);
    const inexact = reads.some(({ rounds }) => rounds);
    if (isTooLarge || isNegative || shape.length > 5 || (rule === snaps && inexact))
      throw new TopiError('limit', 'not this one');
    const text = JSON.stringify(attrs, (_, value) => (value?.vars ? String(value) : value));
    this.lines.push(`${node} = ${name}(${tensors.map((tensor) => tensor.name).join(', ')}, ${text})`);
    this.operators.push(name);
    const made = results.map((tensor) => ({
      tensor,
      reads,
      rule,
      terms,
      rounds: isFloat(tensor.dtype) && (inexact || rule.rounds),
    }));
    this.nodes.push(...made);
    return this.dice.pick(made);
  }

  /** Another operand for `x`: an earlier node that broadcasts with it, or something new that does. */
  partner({ tensor: { shape, dtype } }, type = dtype) {
    const { dice } = this;
    const fits = ({ tensor }) =>
      tensor.dtype === type &&
      tensor.shape.every(
        (dim, i) =>
          [dim, shape.at(i - tensor.rank) ?? int(1)].some((each) => each === int(1)) ||
          dim === shape.at(i - tensor.rank),
      );
    const known = dice.chance(0.6) && dice.pick(this.nodes.filter(fits));
    if (known) return known;
    const other = (dim) =>
      dice.chance(0.2) ? int(1) : dim === int(1) && dice.chance(0.3) ? this.inputs.extent(dice) : dim;
    return this.fresh(shape.slice(dice.chance(0.6) ? 0 : dice.int(0, shape.length)).map(other), type, 0.3);
  }

  axis({ tensor: { rank } }) {
    return this.dice.chance(0.4) ? -1 : this.dice.int(0, rank - 1);
  }

  axes(x) {
    const { dice } = this;
    return dice.chance(0.6) ? this.axis(x) : dice.shuffle([...x.tensor.shape.keys()]).slice(0, dice.int(1, 3));
  }

  float(x) {
    return isFloat(x.tensor.dtype) ? x : this.apply('cast', [x], { dtype: 'float32' }, keeps);
  }

  /** `x` as (batch, channels, rows, columns), or a new image. */
  image(x) {
    const { dice, inputs } = this;
    const { rank, dtype } = x.tensor;
    if (rank === 4) return x;
    if (rank === 3) return this.apply('expandDims', [x], { axis: 0 }, keeps);
    const side = () =>
      inputs.symbols.length > 0 && dice.chance(0.4) ? inputs.symbols[1] : dice.int(1, inputs.scale > 1 ? 20 : 9);
    return this.fresh(
      [dice.int(1, 2), dice.pick(inputs.scale > 1 ? [3, 16, 20, 32] : [1, 2, 3, 4, 6, 8]), side(), side()],
      dtype,
      0,
    );
  }

  /** Positions along an axis of `x`, negative ones too. */
  positions(x, axis, shape) {
    const extent = x.tensor.shape.at(axis).value ?? 1;
    const divisor = { tensor: te.constant({ dtype: 'int32', shape: [], data: Int32Array.of(extent) }), reads: [] };
    if (extent === 0) throw new TopiError('bounds', 'an empty axis has no positions');
    return this.apply('truncMod', [this.fresh(shape, 'int32'), divisor], {}, snaps);
  }

  window() {
    const pair = (most) => [this.dice.int(1, most), this.dice.int(1, most)];
    const padding = this.dice.pick([0, 1, 1, [0, 1, 2, 1]]);
    return [
      this.dice.chance(0.3) ? [3, 3] : pair(3),
      { strides: this.dice.chance(0.6) ? 1 : pair(3), padding, dilation: this.dice.pick([1, 1, 1, 2]) },
    ];
  }
}

/** The evaluator's values of `outputs`, each with the most that legal rounding could move it. */
function expected(graph, outputs, inputs, { points }) {
  const nodes = postOrder(outputs, ({ reads }) => reads);
  const values = evaluateTensors(
    nodes.map(({ tensor }) => tensor),
    new Map(graph.inputs.map((input) => [input, inputs[input.name]])),
  );
  const facts = new Map();
  for (const [i, node] of nodes.entries()) {
    const { dtype, shape } = values[i];
    const fact = {
      value: values[i],
      dtype,
      count: elementCount(shape),
      elements: Array.from(scalarsOf(values[i]), Number),
    };
    facts.set(
      node,
      toleranceOf(
        fact,
        node.rule,
        node.reads.map((read) => facts.get(read)),
        points(node.terms ?? []),
      ),
    );
  }
  return Object.fromEntries(
    outputs.map((node, i) => [`y${i}`, { ...facts.get(node).value, tolerance: facts.get(node).error }]),
  );
}

/** A random graph of operators, as a trial for test/support/differential.ts. */
export function graphTrial({ seed, nodes: seeds }, target, prefix = '') {
  const dice = new Dice(seed);
  const builder = new Builder(new Inputs(dice, prefix, dice.chance(0.06)));
  builder.dice = dice;
  const dtype = dice.chance(0.55) ? 'float32' : dice.pick(DTYPES);
  const first = builder.fresh(
    builder.inputs.shape(dice, dice.pick([1, 2, 2, 2, 3, 3, 4]), (MAX_ELEMENTS / 2) * builder.inputs.scale),
    dtype,
    0.03,
  );
  builder.nodes.push(first);
  for (const nodeSeed of seeds) {
    builder.dice = new Dice(nodeSeed);
    const x = builder.dice.recent(builder.nodes);
    // An operator may refuse its operand, as `negative` does a `bool`. Another is tried in its place.
    for (let attempt = 0, count = builder.nodes.length; builder.nodes.length === count && attempt < 4; attempt++) {
      try {
        quietly(() => MOVES[builder.dice.weighted(MOVES)][1](builder, x));
      } catch (error) {
        if (!(error instanceof TopiError)) throw error;
      }
    }
  }
  const read = new Set(builder.nodes.flatMap(({ reads }) => reads));
  const outputs = builder.nodes.filter((node) => !read.has(node) || dice.chance(node === first ? 0.02 : 0.12));
  const { inputs, runs } = builder.inputs.finish(dice);
  const graph = { inputs, outputs: Object.fromEntries(outputs.map(({ tensor }, i) => [`y${i}`, tensor])) };
  const variant = dice.pick([{}, {}, {}, { fuse: false }, target === 'wasm' ? { wide: true } : {}]);
  return {
    graph,
    options: { target, ...variant },
    runs,
    features: builder.operators,
    choose: dice.chance(0.15) ? (candidates) => dice.pick(candidates) : undefined,
    description: `${builder.lines.join('\n')}\noutputs: ${outputs.map(({ tensor }) => tensor.name).join(', ')}`,
    expect: (values) => expected(graph, outputs, values, { points: (terms) => builder.inputs.points(terms) }),
  };
}
