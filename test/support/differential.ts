import assert from 'node:assert/strict';
import { compile } from '../../compile/pipeline.ts';
import { readGraph, TopiError } from '../../index.ts';
import { bytesIn } from '../../ir/dtype.ts';
import { statementsOf, writesOf } from '../../ir/traverse-stmt.ts';
import { buildWith } from '../../node/api.ts';
import { NODE_HOST } from '../../node/host.ts';
import { bindSymbols, orderedInputs } from '../../runtime/inputs.ts';
import { TooLarge } from '../../schedule/rule.ts';
import { cudaBackend } from '../../target/cuda/backend.ts';
import { expectOutputs } from './expectations.ts';
import { nestRecorder } from './interpreted.ts';
import { joinPrograms } from './join-programs.ts';
import { expectOnnxRuntimeAgrees } from './onnx-runtime.ts';
import { loadVariant, variantName } from './variants.ts';
import { deviceName, loadOnDevice } from './webgpu-device.ts';

// Builds trials, loads and runs them, and compares the results with an oracle's. A trial has:
//   graph, options   what to build
//   onnx?            the graph as an ONNX model, which is then built in its place
//   variants         the options of each `load`
//   expectations()   one for each run: see test/support/expectations.ts
//   description      what to print if it fails
//   features         lists of what is in it, for the tally
//   choose?          picks the value of a knob from its candidates; by default none is changed
//   interpret?       picks a pass from a list; the nests after it are also run by the interpreter, which checks bounds
//   verify?          further checks, once it has been built

const POISON = 0x5a;

/** Puts `context` before the message of what `check` throws. */
async function within(context, check) {
  try {
    return await check();
  } catch (error) {
    throw new Error(`${context}: ${error.message}`, { cause: error.cause ?? error });
  }
}

/** Settings of every knob that the tuner might try. */
async function knobsOf(graph, { options, choose }) {
  const { tunables } = await compile(graph, options);
  const settings = ({ knobs }) => Object.fromEntries(knobs.map(({ name, candidates }) => [name, choose(candidates)]));
  const chosen = new Map(tunables.map((tunable) => [tunable.key, settings(tunable)]));
  return (key) => chosen.get(key);
}

/** Hooks for a build, which only watch. They fill `reached` with what the compiler did. */
function watching(reached) {
  const onRewrite = (name, before, after) => {
    if ([...before.outputs].some(([key, tensor]) => after.outputs.get(key) !== tensor)) reached.rewrite.push(name);
  };
  const onPass = (pass, _, nest) => {
    if (pass !== 'lower') return;
    reached.loop.push(...statementsOf(nest).flatMap(({ mode }) => (typeof mode === 'string' ? mode : [])));
    if (writesOf(nest).some(({ buffer }) => buffer.name.includes('.cached'))) reached.rewrite.push('packing');
  };
  return { onRewrite, onPass };
}

/** What `make` gives for the trial's graph, or nothing if that is rightly refused. */
async function unlessRefused(trial, expectations, tally, make) {
  try {
    const made = await make(trial.onnx ? await readGraph(trial.onnx) : trial.graph);
    trial.verify?.();
    tally.add('builds', 'accepted');
    tally.addEach(trial.features);
    return made;
  } catch (error) {
    if (trial.options.target === 'webgpu' && error.code === 'unsupported' && error.message.includes('float64'))
      return void tally.add('builds', 'refused for float64');
    const mayRefuse = trial.graph.schedule
      ? error.code === 'schedule'
      : expectations.every(({ outputs, faults }) => faults || !outputs);
    // Not every setting of the knobs fits WebGPU's limits.
    const isTooLarge = trial.choose && trial.options.target === 'webgpu' && error instanceof TooLarge;
    if (!(error instanceof TopiError && (mayRefuse || isTooLarge))) throw error;
    return void tally.add('builds', 'refused');
  }
}

async function artifactOf(graph, trial, tally) {
  const { fuse = true, wide = false } = trial.options;
  const flags = { fused: fuse, unfused: !fuse, wide, 'from ONNX': trial.onnx, 'random knobs': trial.choose };
  const reached = { rewrite: [], loop: [], options: Object.keys(flags).filter((flag) => flags[flag]) };
  const knobs = trial.choose && (await knobsOf(graph, trial));
  const { artifact } = await buildWith(graph, trial.options, { ...watching(reached), knobs });
  tally.addEach({ ...reached, rule: artifact.groups.map(({ rule }) => rule) });
  return artifact;
}

/** Runs in memory that is full of rubbish, and checks that the inputs and the gaps between the outputs stay as they are. */
function runPoisoned(model, manifest, inputs) {
  const prepared = model.prepare(Object.fromEntries(bindSymbols(manifest, orderedInputs(manifest, inputs))));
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
  // The first two words tell of a fault, and may be left from an earlier run.
  before.set(memory.subarray(0, 8));
  assert.ok(Buffer.from(before).equals(memory.subarray(0, end)), 'a kernel wrote outside its outputs');
  return prepared.outputs;
}

async function checkRun(run, { outputs, faults }) {
  const [fault] = faults ?? [];
  const { got, error } = await run().then(
    (got) => ({ got }),
    (error) => ({ error }),
  );
  if (error) {
    if (!(error instanceof TopiError) || (outputs && !faults)) throw error;
    const names = ([node, index]) => new RegExp(`node "${node}".* ${index}\\b`).test(error.message);
    const isNamed = !faults || [...faults].some((fault) => names(fault.split(' ')));
    return assert.ok(isNamed, `the error does not name the node and the index (${fault}): ${error.message}`);
  }
  assert.ok(outputs, faults ? `a bad lookup (${fault}) did not fail the run` : 'the evaluator refuses these sizes');
  expectOutputs(got, outputs);
}

function countRun({ outputs, faults, sizes = new Map() }, tally) {
  if (faults) tally.add('runs', outputs ? 'bad lookup, not needed' : 'bad lookup');
  else tally.add('runs', outputs ? 'good' : 'bad sizes');
  for (const size of [0, 1])
    if (outputs && [...sizes.values()].includes(size)) tally.add('runs', `good, with a size of ${size}`);
  for (const { error } of Object.values(outputs ?? {}))
    tally.add('outputs', error === 0 ? 'exact' : error < Infinity ? 'within a bound' : 'not compared');
}

const runName = ({ sizes = [] }, i) =>
  [`run ${i}`, ...[...sizes].map(([symbol, value]) => `${symbol} = ${value}`)].join(', ');

async function checkInterpreted(trial, expectations, tally) {
  const { onPass, passes, interpret } = nestRecorder();
  const { program } = await compile(trial.graph, { ...trial.options, onPass });
  const pass = trial.interpret(passes());
  for (const { inputs, outputs } of expectations.filter(({ outputs, faults }) => outputs && !faults).slice(0, 2)) {
    await within(`the interpreter, after ${pass}`, () => expectOutputs(interpret(program, inputs, pass), outputs));
    tally.add('interpreted after', pass);
  }
}

const LOADERS = {
  wasm: { name: variantName, load: loadVariant },
  cuda: {
    name: ({ contract }) => `emulator ${contract === false ? 'without' : 'with'} FMA`,
    load: (artifact, variant) => artifact.load(variant),
  },
  webgpu: { name: deviceName, load: loadOnDevice },
};

/** Builds a trial, and runs it in each of its variants. */
export async function checkTrial(trial, tally) {
  // Which sizes are refused is the importer's own matter.
  const expectations = (await within('the evaluators', trial.expectations)).filter(
    ({ outputs, faults }) => outputs || faults || !trial.onnx,
  );
  if (trial.onnx) await within('ONNX Runtime', () => expectOnnxRuntimeAgrees(trial.onnx, expectations, tally));
  const artifact = await within('build', () =>
    unlessRefused(trial, expectations, tally, (graph) => artifactOf(graph, trial, tally)),
  );
  if (!artifact) return;
  for (const expectation of expectations) countRun(expectation, tally);
  if (trial.interpret) await checkInterpreted(trial, expectations, tally);
  const { manifest } = artifact;
  const own = (inputs) => Object.fromEntries(manifest.inputs.map(({ name }) => [name, inputs[name]]));
  for (const [order, variant] of trial.variants.entries()) {
    const { name, load } = LOADERS[manifest.target];
    const model = await within(name(variant), () => load(artifact, variant));
    tally.add('variant', name(variant));
    try {
      for (const [i, expectation] of expectations.entries()) {
        const inputs = own(expectation.inputs);
        const isPoisoned =
          manifest.target === 'wasm' && expectation.outputs && (i + order + manifest.kernels.length) % 2 === 0;
        const run = async () => (isPoisoned ? runPoisoned(model, manifest, inputs) : model.run(inputs));
        await within(`${name(variant)}, ${runName(expectation, i)}`, () => checkRun(run, expectation));
      }
    } finally {
      await model.dispose();
    }
  }
}

/** Runs trials in the emulator as one program, since starting g++ costs more than they do. They must not share symbols. */
export async function checkTogether(trials, tally, threadOrder) {
  const compiled = [];
  for (const trial of trials) {
    // One run that failed would fail them all.
    const runs = trial.expectations().filter(({ outputs, faults }) => outputs && !faults);
    const built =
      runs.length > 0 && (await unlessRefused(trial, runs, tally, (graph) => compile(graph, trial.options)));
    if (built && trial.interpret) await checkInterpreted(trial, runs, tally);
    if (built) compiled.push({ program: built.program, runs });
  }
  if (compiled.length === 0) return;
  const packaged = await cudaBackend.emit(joinPrograms(compiled.map(({ program }) => program)), {}, NODE_HOST);
  const model = await packaged.load({ emulate: true, threadOrder }, packaged.manifest);
  const numbered = (objects) =>
    Object.fromEntries(
      objects.flatMap((object, i) => Object.entries(object).map(([name, value]) => [`${i}.${name}`, value])),
    );
  try {
    for (const position of [0, -1]) {
      const runs = compiled.map((each) => each.runs.at(position));
      const got = await model.run(numbered(runs.map(({ inputs }) => inputs)));
      expectOutputs(got, numbered(runs.map(({ outputs }) => outputs)));
    }
  } finally {
    await model.dispose();
  }
}
