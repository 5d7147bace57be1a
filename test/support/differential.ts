import assert from 'node:assert/strict';
import { compile } from '../../driver/compile.ts';
import { packageCuda } from '../../driver/cuda/package.ts';
import { instantiate } from '../../driver/wasm/instantiate.ts';
import { evaluate, TopiError } from '../../index.ts';
import { bytesIn, isFloat } from '../../ir/dtype.ts';
import { scalarsOf } from '../../ir/scalar.ts';
import { hasRelaxedSimd } from '../../runtime/wasm/load.ts';
import { emitWasm } from '../../target/wasm/emit.ts';
import { joinPrograms } from './join-programs.ts';
import { quietly } from './warnings.ts';

// Compiles trials and compares them with the evaluator. A trial has:
//   graph, options   what to compile
//   runs             the inputs of each run
//   description      what to print if it fails
//   features         the primitives or operators in it, for the tally
//   expect?          the outputs for some inputs, each with a `tolerance`; by default the evaluator's, exactly
//   choose?          picks the value of a knob from its candidates; by default none is changed
//   refusedCalls?    how many calls its hand schedule skipped, for the tally
//   verify?          further checks, once it has compiled

const { abs } = Math;
const { isFinite: finite, isNaN: notANumber } = Number;
const POISON = 0x5a;

/** What a campaign has covered. */
export class Tally {
  trials = 0;
  accepted = 0;
  acceptedWithEveryCall = 0;
  outputs = 0;
  /** Outputs that rounding could legally have changed beyond recognition. */
  outputsNotCompared = 0;
  features = {};

  toString() {
    return JSON.stringify(this);
  }
}

function compare(name, got, want, tally) {
  assert.equal(`${name}: ${got.dtype}[${got.shape}]`, `${name}: ${want.dtype}[${want.shape}]`);
  tally.outputs++;
  const { tolerance = 0 } = want;
  if (tolerance === Infinity) return void tally.outputsNotCompared++;
  const [a, b] = [scalarsOf(got), scalarsOf(want)];
  const rounds = isFloat(want.dtype);
  for (let i = 0; i < b.length; i++) {
    if (
      a[i] === b[i] ||
      (rounds && (finite(b[i]) ? abs(a[i] - b[i]) <= tolerance : notANumber(a[i]) && notANumber(b[i])))
    )
      continue;
    assert.fail(`element ${i} of ${name} (${want.dtype}[${want.shape}]) is ${a[i]}, not ${b[i]} ± ${tolerance}`);
  }
}

function unlessRefused(evaluation) {
  try {
    return evaluation();
  } catch (error) {
    if (error instanceof TopiError) return undefined;
    throw error;
  }
}

/** Each run's inputs with its outputs, or with none where the evaluator refuses those sizes. */
function expectations({ graph, runs, expect = (inputs) => evaluate(graph, inputs) }) {
  const all = runs.map((inputs) => ({ inputs, outputs: unlessRefused(() => expect(inputs)) }));
  // `expect` may be refused for an operand that no output reads, as `isnan` of an integer does not.
  return all.filter(({ inputs, outputs }) => outputs || !unlessRefused(() => evaluate(graph, inputs)));
}

/** Settings of every knob that the tuner might try. */
async function knobsOf({ graph, options, choose }) {
  const { tunables } = await compile(graph, options);
  const settings = ({ knobs }) => Object.fromEntries(knobs.map(({ name, candidates }) => [name, choose(candidates)]));
  const chosen = new Map(tunables.map((tunable) => [tunable.key, settings(tunable)]));
  return (key) => chosen.get(key);
}

/** The trial's program, or nothing if its hand schedule is refused. */
async function programOf(trial, tally) {
  tally.trials++;
  try {
    const knobs = trial.choose && (await knobsOf(trial));
    const { program } = await quietly(() => compile(trial.graph, { ...trial.options, knobs }));
    trial.verify?.();
    tally.accepted++;
    if (!trial.refusedCalls) tally.acceptedWithEveryCall++;
    for (const feature of new Set(trial.features)) tally.features[feature] = (tally.features[feature] ?? 0) + 1;
    return program;
  } catch (error) {
    if (!trial.graph.schedule || !(error instanceof TopiError) || error.code !== 'schedule') throw error;
    return undefined;
  }
}

/** Runs in memory that is full of rubbish, and checks that the inputs and the gaps between the outputs stay as they are. */
function runPoisoned(model, { inputs: ports, symbols }, inputs) {
  const sizeOf = (symbol) => inputs[ports.find(({ binds }) => binds === symbol).name].data[0];
  const prepared = model.prepare(Object.fromEntries(symbols.map((symbol) => [symbol.name, sizeOf(symbol)])));
  const outputs = Object.values(prepared.outputs).map(bytesIn);
  const memory = new Uint8Array(outputs[0].buffer);
  const start = Math.min(
    ...[...Object.values(prepared.inputs).map(bytesIn), ...outputs].map(({ byteOffset }) => byteOffset),
  );
  const end = Math.ceil((outputs.at(-1).byteOffset + outputs.at(-1).length) / 64) * 64;
  memory.fill(POISON, start);
  for (const [name, { data }] of Object.entries(prepared.inputs)) data.set(inputs[name].data);
  const before = memory.slice(0, end);
  prepared.run();
  for (const bytes of outputs) before.set(bytes, bytes.byteOffset);
  assert.ok(Buffer.from(before).equals(memory.subarray(0, end)), 'a kernel wrote outside its outputs');
  return prepared.outputs;
}

async function described(trial, check) {
  try {
    return await check();
  } catch (error) {
    throw new Error(`${error.message}\n${JSON.stringify(trial.options)}\n${trial.description}`, { cause: error });
  }
}

export function checkOnWasm(trial, tally) {
  return described(trial, async () => {
    const program = await programOf(trial, tally);
    if (!program) return;
    const relaxed = hasRelaxedSimd() && program.calls.length % 2 === 1;
    const model = await instantiate(program, await emitWasm(program, { variants: [{ relaxed, threads: false }] }));
    for (const { inputs, outputs } of expectations(trial)) {
      if (!outputs) await assert.rejects(model.run(inputs), TopiError, 'the evaluator refuses these inputs');
      const got = outputs && runPoisoned(model, program, inputs);
      for (const name of Object.keys(outputs ?? {})) compare(name, got[name], outputs[name], tally);
    }
    await model.dispose();
  });
}

async function emulate(compiled, tally, threadOrder) {
  const model = await packageCuda(joinPrograms(compiled.map(({ program }) => program))).load({
    emulate: true,
    threadOrder,
  });
  try {
    for (const position of [0, -1]) {
      const runs = compiled.map((each) => each.runs.at(position));
      const named = runs.flatMap(({ inputs }, i) =>
        Object.entries(inputs).map(([name, value]) => [`${i}.${name}`, value]),
      );
      const got = await model.run(Object.fromEntries(named));
      for (const [i, { outputs }] of runs.entries()) {
        if (position < 0 && compiled[i].runs.length === 1) continue;
        await described(compiled[i].trial, () => {
          for (const name of Object.keys(outputs)) compare(name, got[`${i}.${name}`], outputs[name], tally);
        });
      }
    }
  } finally {
    await model.dispose();
  }
}

/** The trials must not share symbols. `threadOrder` seeds the order in which the emulator takes the threads. */
export async function checkOnEmulator(trials, tally, threadOrder) {
  const compiled = [];
  for (const trial of trials) {
    await described(trial, async () => {
      // One refused run would fail the whole batch.
      const runs = expectations(trial).filter(({ outputs }) => outputs);
      const program = runs.length > 0 && (await programOf(trial, tally));
      if (program) compiled.push({ trial, program, runs });
    });
  }
  try {
    if (compiled.length > 0) await emulate(compiled, tally, threadOrder);
  } catch (error) {
    // A crash does not say whose kernel it was.
    for (const one of compiled) await described(one.trial, () => emulate([one], new Tally(), threadOrder));
    throw error;
  }
}
