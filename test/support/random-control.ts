import assert from 'node:assert/strict';
import { build, te, tensorOf, topi } from '../../index.ts';
import { Dice } from './dice.ts';
import { loadVariant, variantName } from './variants.ts';
import { loadOnDevice } from './webgpu-device.ts';

// Random programs with branches, loops, sizes from values and state. Every value is a matrix of `int32` with one width
// and any number of rows. A program is run twice over: on tensors, which builds it, and on lists, which is the oracle.

const weightsOf = (width) => new Dice(width).tensor('int32', [width, width]);

function onTensors(width) {
  const weights = () => te.constant(weightsOf(width));
  const sums = (x) => topi.sum(x, { axis: 0, keepdims: true });
  return {
    scale: (x, by) => topi.add(topi.multiply(x, by), 1),
    sums,
    shift: (x, y) => topi.add(x, sums(y)),
    mirror: (x) => topi.subtract(x, topi.flip(topi.multiply(x, 2), { axis: 0 })),
    product: (x) => topi.matmul(x, weights()),
    running: (x) => topi.cumsum(x, { axis: 0 }),
    append: (x, y) => topi.concatenate([x, y], { axis: 0 }),
    head: (x, count) => topi.stridedSlice(x, { axes: [0], begin: [0], end: [te.sizeOf(count)] }),
    row: (x, at) => topi.take(x, topi.reshape(at, { shape: [1] }), { axis: 0 }),
    number: (x, range) => topi.floorMod(topi.sum(x), range),
    isZero: (number) => topi.equal(number, 0),
    isBelowRows: (number, x) => number.at().lt(x.shape[0]),
    plusTurn: (x, turn) => te.compute(x.shape, (i, j) => x.at(i, j).add(turn)),
    branch: te.branch,
    loop(initial, step, options) {
      const results = te.loop(initial, step, options);
      return results.map((x) => (x.rank === 3 ? te.compute([x.shape[0], width], (i, j) => x.at(i, 0, j)) : x));
    },
  };
}

function onLists(width) {
  const { data: weights } = weightsOf(width);
  const rowOf = (element) => Array.from({ length: width }, (_, j) => element(j) | 0);
  const map = (x, element) => x.map((row, i) => rowOf((j) => element(row[j], i, j)));
  const total = (list) => list.reduce((sum, each) => (sum + each) | 0, 0);
  const sums = (x) => [rowOf((j) => total(x.map((row) => row[j])))];
  return {
    scale: (x, by) => map(x, (value) => Math.imul(value, by) + 1),
    sums,
    shift(x, y) {
      const [offsets] = sums(y);
      return map(x, (value, _, j) => value + offsets[j]);
    },
    mirror: (x) => map(x, (value, i, j) => value - 2 * x.at(-1 - i)[j]),
    product: (x) => map(x, (_, i, j) => total(x[i].map((value, k) => Math.imul(value, weights[k * width + j])))),
    running(x) {
      const soFar = rowOf(() => 0);
      return map(x, (value, _, j) => (soFar[j] = (soFar[j] + value) | 0));
    },
    append: (x, y) => [...x, ...y],
    head: (x, count) => x.slice(0, count),
    row: (x, at) => [x[at]],
    number: (x, range) => ((total(x.flat()) % range) + range) % range,
    isZero: (number) => number === 0,
    isBelowRows: (number, x) => number < x.length,
    plusTurn: (x, turn) => map(x, (value) => value + turn),
    branch: (condition, whenTrue, whenFalse) => (condition ? whenTrue() : whenFalse()),
    loop(initial, step, { turns, condition = true }, stacks) {
      let [values, goesOn] = [initial, condition];
      const collected = Array.from({ length: stacks }, () => []);
      for (let turn = 0; turn < turns && goesOn; turn++) {
        const result = step(values, turn);
        [values, goesOn] = [result.next, result.condition ?? true];
        for (const [i, [row]] of result.collect.entries()) collected[i].push(row);
      }
      return [...values, ...collected];
    },
  };
}

/** Each step has a weight, and gives new values from those in `pool`. It draws the same on tensors and on lists. */
const STEPS = {
  scale: [2, (on, pool, dice) => [on.scale(dice.recent(pool), dice.int(-3, 3))]],
  shift: [2, (on, pool, dice) => [on.shift(dice.recent(pool), dice.pick(pool))]],
  mirror: [1, (on, pool, dice) => [on.mirror(dice.recent(pool))]],
  product: [1, (on, pool, dice) => [on.product(dice.recent(pool))]],
  running: [1, (on, pool, dice) => [on.running(dice.recent(pool))]],
  append: [3, (on, pool, dice) => [on.append(dice.recent(pool), pieceOf(on, pool, dice))]],
  head: [2, (on, pool, dice) => [on.head(dice.recent(pool), on.number(dice.pick(pool), 9))]],
  'guarded lookup': [
    1,
    (on, pool, dice) => {
      const [x, at] = [dice.recent(pool), on.number(dice.pick(pool), 6)];
      return on.branch(
        on.isBelowRows(at, x),
        () => [on.row(x, at)],
        () => [on.sums(x)],
      );
    },
  ],
  branch: [
    3,
    (on, pool, dice, depth) => {
      const [condition, count] = [on.isZero(on.number(dice.recent(pool), 2)), dice.int(1, 2)];
      const arms = [dice.seed(), dice.seed()].map((seed) => () => block(on, pool, new Dice(seed), depth + 1, count));
      return on.branch(condition, ...arms);
    },
  ],
  loop: [
    3,
    (on, pool, dice, depth) => {
      const initial = Array.from({ length: dice.int(1, 3) }, () => dice.recent(pool));
      const [seed, stacks] = [dice.seed(), dice.int(0, 1)];
      const sometimes = (from, own) => (own.chance(0.3) ? on.isZero(on.number(own.pick(from), 2)) : undefined);
      const step = (values, turn) => {
        const own = new Dice(seed);
        const inside = [...pool, on.plusTurn(own.pick(values), turn), ...values];
        const grown = values.map((value) => own.chance(0.3) && on.append(value, pieceOf(on, inside, own)));
        const results = block(on, inside, own, depth + 1, values.length + stacks);
        const next = grown.map((longer, i) => longer || results[i]);
        return { next, collect: results.slice(values.length).map(on.sums), condition: sometimes(next, own) };
      };
      const turns = dice.chance(0.5) ? dice.int(0, 3) : on.number(dice.pick(pool), 4);
      return on.loop(initial, step, { turns, condition: sometimes(pool, dice) }, stacks);
    },
  ],
};
const MAX_DEPTH = 2;
const { branch: _, loop: __, ...PLAIN_STEPS } = STEPS;

/** A few rows, so that what loops and runs append to stays small. The first value is the input. */
const pieceOf = (on, pool, dice) => (dice.chance(0.5) ? on.scale(pool[0], 2) : on.sums(dice.pick(pool)));

function stepFrom(on, pool, dice, depth) {
  const name = dice.weighted(depth < MAX_DEPTH ? STEPS : PLAIN_STEPS);
  on.note?.(name, depth);
  return [...pool, ...STEPS[name][1](on, pool, dice, depth)];
}

function block(on, outer, dice, depth, count) {
  let pool = outer;
  for (let left = dice.int(0, 2); left > 0; left--) pool = stepFrom(on, pool, dice, depth);
  return Array.from({ length: count }, () => dice.recent(pool));
}

/** The outputs: two plain ones, one that fails the run if `at` is no row of `x`, and the next states. */
function program(on, { seed, steps }, x, at, states) {
  const dice = new Dice(seed);
  const grown = states.map((state) => dice.chance(0.5) && on.append(state, pieceOf(on, [x], dice)));
  const first = [x, ...states, ...grown.filter(Boolean)];
  const pool = steps.reduce((values, own) => stepFrom(on, values, new Dice(own), 0), first);
  const next = grown.map((longer, i) => [`next${i}`, longer || dice.pick(pool)]);
  const probe = on.row(on.append(on.sums(pool.at(-1)), x), at);
  return { last: pool.at(-1), other: dice.pick(pool), probe, ...Object.fromEntries(next) };
}

export function controlTrial(seeds, target) {
  const dice = new Dice(seeds.seed + 1);
  const [width, stateCount, fixedRows] = [dice.pick([1, 3, 4, 8, 19]), dice.int(0, 2), dice.pick([2, null, null])];
  const state = Object.fromEntries(Array.from({ length: stateCount }, (_, i) => [`state${i}`, `next${i}`]));
  const matrix = (name, rows) => te.placeholder([rows ?? te.size(`${name}_rows`), width], { name, dtype: 'int32' });
  const [x, at] = [matrix('x', fixedRows), te.placeholder([], { name: 'at', dtype: 'int32' })];
  const states = Object.keys(state).map((name) => matrix(name));
  const notes = [];
  const note = (name, depth) => notes.push(`${'  '.repeat(depth)}${name}`);
  const outputs = program({ ...onTensors(width), note }, seeds, x, at, states);
  const runs = Array.from({ length: 6 }, () => {
    const rows = fixedRows ?? dice.int(0, 5);
    return { x: dice.tensor('int32', [rows, width]), at: dice.chance(0.2) ? 9 : 0, resets: dice.chance(0.1) };
  });
  const options = { target, state, fuse: dice.chance(0.9) };
  const threads = dice.chance(0.1) ? 2 : 1;
  const graph = { inputs: [x, at, ...states], outputs };
  return { graph, options, threads, runs, seeds, width, description: `width ${width}\n${notes.join('\n')}` };
}

const rowsOf = ({ shape: [rows, width], data }) =>
  Array.from({ length: rows }, (_, i) => Array.from(data.subarray(i * width, (i + 1) * width)));

async function checkRuns(model, { options, runs, seeds, width }) {
  const names = Object.keys(options.state);
  let states = names.map(() => []);
  for (const [i, { x, at, resets }] of runs.entries()) {
    if (resets) {
      await model.reset();
      states = names.map(() => []);
    }
    const running = model.run({ x, at: tensorOf('int32', [], [at]) });
    if (at > x.shape[0]) {
      await assert.rejects(running, /the index is 9/);
      continue;
    }
    const [got, kept] = [await running, await model.getState()];
    const wanted = program(onLists(width), seeds, rowsOf(x), at, states);
    states = names.map((name) => wanted[options.state[name]]);
    for (const name of names) got[options.state[name]] = kept[name];
    for (const name of Object.keys(wanted))
      assert.equal(JSON.stringify(rowsOf(got[name])), JSON.stringify(wanted[name]), `"${name}" is wrong in run ${i}`);
  }
}

/** Builds a trial, and throws unless each variant gives the oracle's outputs and states in a series of runs. */
export async function checkControl(trial, tally) {
  const { graph, options, threads, description } = trial;
  const artifact = await build(graph, options);
  const [, ...steps] = description.split('\n');
  tally.addEach({ steps: steps.map((step) => step.replace(/^ +/, 'nested ')) });
  tally.add('states', Object.keys(options.state).length);
  if (options.target === 'webgpu') {
    const model = await loadOnDevice(artifact);
    return checkRuns(model, trial).finally(() => model.dispose());
  }
  for (const variant of options.target === 'cuda'
    ? [undefined]
    : [false, true].map((relaxed) => ({ relaxed, threads }))) {
    const model = await (variant ? loadVariant(artifact, variant) : artifact.load({ emulate: true }));
    tally.add('variants', variant ? variantName(variant) : 'emulator');
    await checkRuns(model, trial).finally(() => model.dispose());
  }
}
