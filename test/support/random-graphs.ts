import { TopiError, te, topi } from '../../index.ts';
import { int } from '../../ir/construct.ts';
import { bytesOf, DTYPES, isFloat } from '../../ir/dtype.ts';
import { packElements } from '../../ir/scalar.ts';
import { postOrder } from '../../ir/traverse.ts';
import { originScope } from '../../te/scope.ts';
import { Dice } from './dice.ts';
import { expectEvaluatorsAgree, graphExpectation } from './expectations.ts';
import { ONNX_TYPES, OnnxWriter } from './onnx-spelling.ts';
import { LAYER_MOVES } from './random-layers.ts';
import { INDEX_MOVES } from './random-lookups.ts';
import { PLAIN_MOVES } from './random-operators.ts';
import { PIXEL_MOVES } from './random-pixels.ts';
import { SCAN_MOVES } from './random-scans.ts';
import { Inputs, SCALES } from './random-sizes.ts';
import { keeps, snaps } from './rounding.ts';
import { quietly } from './warnings.ts';

const MOVES = { ...PLAIN_MOVES, ...LAYER_MOVES, ...INDEX_MOVES, ...SCAN_MOVES, ...PIXEL_MOVES };

/** Kinds of model: how common each is, the chance that it has symbols, and the weights of the moves that it favours. */
const THEMES = {
  mixed: [7, 0.4, {}],
  vision: [
    5,
    0.45,
    { convolution: 60, residualBlock: 30, batchNorm: 10, maxPool: 10, avgPool: 8, add: 16, pixels: 10, channelNorm: 5 },
  ],
  sequence: [
    4,
    0.5,
    {
      product: 50,
      siblingProducts: 10,
      transpose: 12,
      attention: 14,
      selfAttention: 14,
      layerNorm: 16,
      add: 20,
      take: 8,
      maskedSoftmax: 8,
    },
  ],
  images: [2, 0.8, { stencilChain: 120, imageFormula: 100 }],
  sparse: [
    2,
    0.3,
    { recurrence: 12, longScan: 20, histogram: 20, segments: 20, scatter: 20, ownScatter: 10, walks: 15 },
  ],
  quantised: [1, 0.35, { integerProduct: 70, integerConvolution: 50 }],
  shapes: [3, 1, { add: 30, productSum: 30, sizeFormula: 25, take: 12, gather: 8, scatter: 6, slice: 12, reshape: 12 }],
};

/** Up to this many points, the reference evaluator checks the quick one. */
const MAX_INTERPRETED = 4000;

const refuse = () => {
  throw new TopiError('limit', 'not this one');
};

/** Adds operators to a graph. A node has a tensor, the nodes that it reads, and its rule in test/support/rounding.ts. */
class Builder {
  nodes = [];
  lines = new Map();
  steps = 0;
  points = 0;
  /** The fewest runs that the graph needs. */
  runs = 1;

  /** With an `onnx` writer, only what that can spell is added. */
  constructor(inputs, onnx) {
    this.inputs = inputs;
    this.scale = inputs.scale;
    this.onnx = onnx;
  }

  #leaf(tensor, text = String(tensor)) {
    const node = { tensor, reads: [], rounds: false };
    this.lines.set(node, text);
    return node;
  }

  fresh(shape, dtype, constantChance, fill) {
    if (this.inputs.points(shape) > 4 * this.scale.elements) refuse();
    return this.#leaf(this.inputs.add(this.dice, shape, dtype, constantChance, fill));
  }

  /** A constant of whole numbers from `least` to `most`. */
  bounded(shape, dtype, least, most) {
    return this.fresh(shape, dtype, 1, (dice, extents) =>
      dice.tensor(dtype, extents, { least, most, specials: false }),
    );
  }

  scalar(value, dtype) {
    const name = `c${this.lines.size}`;
    return this.#leaf(te.constant(packElements(dtype, [], [value]), { name }), `${name} = ${dtype} ${value}`);
  }

  /** Applies `topi[name]`. `terms` are the extents that it reduces over, where they are not those of an operand. */
  apply(name, reads, attrs, rule, terms = []) {
    const isList = ['concatenate', 'stack', 'einsum'].includes(name);
    return this.define(name, reads, attrs, rule, terms, (...all) => topi[name](...(isList ? [all] : all), attrs));
  }

  /** Adds what `formula` makes of the tensors of `reads`, as one node. */
  define(operator, reads, attrs, rule, terms, formula) {
    const { inputs, scale } = this;
    const node = `n${this.steps}`;
    const tensors = reads.map(({ tensor }) => tensor);
    const results = [originScope({ node, operator }, () => formula(...tensors))].flat();
    const { shape, dtype } = results[0];
    const inexact = reads.some(({ rounds }) => rounds);
    // The evaluators are several times slower with BigInts.
    const points = inputs.points([...shape, ...terms]) * (bytesOf(dtype) === 8 && !isFloat(dtype) ? 4 : 1);
    const isTooLarge = inputs.points(shape) > scale.elements || this.points + points > scale.points || shape.length > 5;
    if (isTooLarge || shape.some((dim) => inputs.valueOf(dim) < 0) || (rule === snaps && inexact)) refuse();
    const names = results.map((_, i) => (results.length > 1 ? `${node}.${i}` : node));
    const made = results.map((tensor, i) => ({
      name: names[i],
      operator,
      tensor,
      reads,
      rule,
      terms,
      rounds: isFloat(tensor.dtype) && (inexact || rule.rounds),
    }));
    if (this.onnx && !this.onnx.add(node, operator, reads, attrs, made)) refuse();
    const text = JSON.stringify(attrs, (_, value) => (value?.vars ? String(value) : value));
    const operands = [...reads.map((read) => read.name ?? read.tensor.name), text].join(', ');
    for (const each of made)
      this.lines.set(each, `${each.name} = ${operator}(${operands}): ${each.tensor.dtype}[${shape}]`);
    this.steps++;
    this.points += points;
    this.nodes.push(...made);
    return this.dice.pick(made);
  }

  /** Another operand for `x`: an earlier node that broadcasts with it, or something new that does. */
  partner({ tensor: { shape, dtype } }, type = dtype) {
    const { dice, inputs } = this;
    const fits = ({ tensor }) =>
      tensor.dtype === type &&
      tensor.shape.every(
        (dim, i) =>
          [dim, shape.at(i - tensor.rank) ?? int(1)].some((each) => each === int(1)) ||
          dim === shape.at(i - tensor.rank),
      );
    const known = dice.chance(0.5) && dice.pick(this.nodes.filter(fits));
    if (known) return known;
    const other = (dim) => {
      if (inputs.isSymbolic && dice.chance(dim.kind === 'const' ? 0.08 : 0.4)) return inputs.twin(dice, dim);
      return dice.chance(0.2) ? int(1) : dim === int(1) && dice.chance(0.2) ? inputs.extent(dice) : dim;
    };
    return this.fresh(shape.slice(dice.chance(0.6) ? 0 : dice.int(0, shape.length)).map(other), type, 0.4);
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

  /** One of `choices` for which `fits` holds, or 1. */
  fitting(choices, fits) {
    return this.dice.pick(choices.filter(fits)) ?? 1;
  }

  /** The symbol `name` with some chance, if the graph has symbols, and otherwise `extent`. */
  freeOr(name, chance, extent) {
    return this.inputs.isSymbolic && this.dice.chance(chance) ? this.inputs.symbol(name) : int(extent);
  }

  newImage(dtype) {
    const { dice, inputs, scale } = this;
    const free = dice.chance(0.75) ? 0.9 : 0;
    const [batch, rows] = [this.freeOr('b', 0.6, dice.pick([1, 1, 2])), this.freeOr('h', free, dice.pick(scale.sides))];
    const side = dice.chance(0.5) ? (rows.value ?? 8) : dice.pick(scale.sides);
    const columns = this.freeOr('w', free, side);
    const channels = this.fitting(
      scale.channels,
      (count) => inputs.points([batch, count, rows, columns]) <= scale.elements,
    );
    return this.fresh([batch, channels, rows, columns], dtype, 0);
  }

  /** `x` as (batch, channels, rows, columns), or a new image. */
  image(x) {
    const { rank, dtype } = x.tensor;
    if (rank === 4) return x;
    return rank === 3 ? this.apply('expandDims', [x], { axis: 0 }, keeps) : this.newImage(dtype);
  }

  /** The size of a window, and its attributes. */
  window() {
    const { dice } = this;
    if (dice.chance(0.4))
      return [[3, 3], { strides: dice.pick([1, 1, 1, 2]), padding: dice.pick([1, 1, 0]), dilation: 1 }];
    const pair = (most) => [dice.int(1, most), dice.int(1, most)];
    const size = dice.pick([pair(3), pair(3), pair(7), [1, 1], [5, 5]]);
    const padding = dice.pick([0, 0, 1, [0, 1, 2, 1], size.map((taps) => taps >> 1)]);
    return [size, { strides: dice.chance(0.6) ? 1 : pair(3), padding, dilation: dice.pick([1, 1, 1, 2]) }];
  }

  /** The graph's first node. */
  start(theme, dtype) {
    const { dice, inputs, scale } = this;
    if (['vision', 'images'].includes(theme) || (theme === 'quantised' && dice.chance(0.4)))
      return this.newImage(dtype);
    if (theme !== 'sequence')
      return this.fresh(inputs.shape(dice, dice.pick([1, 2, 2, 2, 3, 3, 4]), scale.elements / 2), dtype, 0.03);
    const outer = [this.freeOr('b', 0.6, dice.int(1, 3)), this.freeOr('n', 0.8, dice.pick([1, ...scale.symbols.n]))];
    const features = this.fitting(scale.extents, (count) => inputs.points([...outer, count]) <= scale.elements / 2);
    return this.fresh([...outer.slice(dice.int(0, 1)), features], dtype, 0);
  }

  /** Applies one move. An operator may refuse its operand, as `negative` does a `bool`: another is tried in its place. */
  step(seed, weights) {
    this.dice = new Dice(seed);
    const x = this.dice.recent(this.nodes);
    for (let attempt = 0, count = this.nodes.length; this.nodes.length === count && attempt < 5; attempt++) {
      try {
        quietly(() => MOVES[this.dice.weighted(weights)][1](this, x));
      } catch (error) {
        if (!(error instanceof TopiError)) throw error;
      }
    }
  }
}

function typeFor(dice, theme, scale, isOnnx, halfShare) {
  if (!isOnnx && dice.chance(halfShare)) return dice.pick(['float16', 'bfloat16']);
  if (scale === 'large' || dice.chance(theme === 'mixed' ? 0.45 : 0.8)) return 'float32';
  if (isOnnx) return dice.pick(ONNX_TYPES);
  return dice.pick(['mixed', 'shapes'].includes(theme) ? DTYPES : ['float16', 'float16', 'bfloat16', 'float64']);
}

/**
 * A random graph of operators, one move for each of `steps`, as a trial for test/support/differential.ts. `scales` has
 * the weight of each scale. `onnxShare` of the graphs are also written as ONNX, and `halfShare` more have 16-bit floats.
 */
export function randomGraph(
  seed,
  steps,
  { prefix = '', scales = { small: 1 }, runs = 2, onnxShare = 0, halfShare = 0, dtype } = {},
) {
  const dice = new Dice(seed);
  const [theme, scale, isOnnx] = [dice.weighted(THEMES), dice.weighted(scales), dice.chance(onnxShare)];
  const [, symbolic, favourites] = THEMES[theme];
  const specials = dice.chance(theme === 'mixed' ? 0.6 : 0.2) && !isOnnx;
  const sizes = new Inputs(dice, prefix, { scale: SCALES[scale], runs, symbolic, specials });
  const builder = new Builder(sizes, isOnnx ? new OnnxWriter() : undefined);
  builder.dice = dice;
  const first = builder.start(theme, dtype ?? typeFor(dice, theme, scale, isOnnx, halfShare));
  builder.nodes.push(first);
  for (const step of steps) builder.step(step, { ...MOVES, ...favourites });

  const read = new Set(builder.nodes.flatMap(({ reads }) => reads));
  const ends = builder.nodes.filter((node) => !read.has(node) || dice.chance(node === first ? 0.02 : 0.1));
  const outputs = Object.fromEntries(ends.map((node, i) => [`y${i}`, node]));
  const nodes = postOrder(ends, ({ reads }) => reads);
  const given = sizes.finish({
    keep: (input) => nodes.some(({ tensor }) => tensor === input),
    leastRuns: builder.runs,
  });
  const graph = { inputs: given.inputs, outputs: Object.fromEntries(ends.map(({ tensor }, i) => [`y${i}`, tensor])) };
  const expectationOf = (inputs, run) => {
    const expectation = graphExpectation(given.inputs, outputs, inputs, given.sizes[run], (terms) =>
      sizes.points(terms),
    );
    if (expectation && builder.points <= MAX_INTERPRETED) expectEvaluatorsAgree(graph, expectation);
    return expectation ? [{ ...expectation, sizes: given.sizes[run] }] : [];
  };
  return {
    graph,
    onnx: builder.onnx?.model(nodes, outputs),
    expectations: () => given.runs.flatMap(expectationOf),
    points: builder.points,
    features: { theme: [theme], scale: [scale], operator: nodes.flatMap(({ operator }) => operator ?? []) },
    description: [
      ...[...builder.lines].flatMap(([node, line]) => (nodes.includes(node) ? line : [])),
      `outputs: ${ends.map((node, i) => `y${i} = ${node.name ?? node.tensor.name}`).join(', ')}`,
    ].join('\n'),
  };
}

/** The emulator is too slow for the large scale, and tensor cores need 16-bit floats. */
const MIX = {
  wasm: { scales: { small: 54, medium: 42, large: 4 } },
  cuda: { scales: { small: 35, medium: 65 }, halfShare: 0.15 },
  webgpu: { scales: { small: 60, medium: 40 } },
};

/** A random graph, with the options to build it with and the variants to load. */
export function graphTrial({ seed, steps }, target) {
  const trial = randomGraph(seed, steps, { ...MIX[target], runs: 4, onnxShare: 0.25 });
  const dice = new Dice(seed + 1);
  const options = { target, fuse: !dice.chance(0.15), ...(target === 'wasm' && { wide: dice.chance(0.15) }) };
  const choose = dice.chance(0.05) ? (candidates) => dice.pick(candidates) : undefined;
  const isInterpreted = trial.points <= MAX_INTERPRETED && seed % 4 === 0;
  trial.interpret = isInterpreted ? (passes) => new Dice(seed).pick(passes) : undefined;
  if (target === 'webgpu') return { ...trial, options, choose, variants: [{ hasFeatures: dice.chance(0.5) }] };
  if (target === 'cuda') {
    const threadOrder = dice.pick(['forward', 'reverse', dice.seed()]);
    return {
      ...trial,
      options,
      choose,
      variants: [{ emulate: true, threadOrder, ...(dice.chance(0.3) && { contract: false }) }],
    };
  }
  // Starting a thread costs as much as a build, and small work is not shared out.
  const threaded = dice.chance(trial.features.scale[0] === 'small' ? 0.03 : 0.15)
    ? [{ relaxed: dice.chance(0.6), threads: 2 }]
    : [];
  return { ...trial, options, choose, variants: [{ relaxed: false }, { relaxed: true }, ...threaded] };
}
