import { existsSync, statSync } from 'node:fs';
import type { Argv, InferredOptionTypes } from 'yargs';
import type { Artifact } from '../compile/build.ts';
import { warnIfOtherTargets } from '../compile/build-options.ts';
import { evaluate } from '../compile/evaluate.ts';
import type { Graph } from '../graph/graph.ts';
import { loadFolder } from '../node/api.ts';
import { readManifest } from '../node/build-folder.ts';
import { replaceFiles } from '../node/replace-files.ts';
import { countersTable } from '../report/counters.ts';
import { profileTable } from '../report/profile.ts';
import type { Manifest } from '../runtime/manifest.ts';
import type { CudaModel, Model, Tensors } from '../runtime/model.ts';
import type { Dims } from '../runtime/sizes.ts';
import { quote, TopiError } from '../support/errors.ts';
import { suggestion } from '../support/spelling.ts';
import { DEFAULT_TARGET, otherOwnerOf } from '../target/backends.ts';
import { firstDifference } from '../tune/compare.ts';
import { portNamed, sizesGivenBy, symbolSizes, withFirstState, withNextState } from '../tune/run-values.ts';
import { timeKernels } from '../tune/timing.ts';
import { BUILD_FLAGS, buildAndReport, buildOptionsOf, dimsOf, drawIfAsked, readModel, shapesOf } from './building.ts';
import { badUsage, soleArgument } from './command.ts';
import { one, toggle } from './flags.ts';
import { describeOutput, outputFiles } from './outputs.ts';
import * as running from './running.ts';
import { note, print, terminalWidth } from './terminal.ts';
import { parseSize } from './values.ts';

const PROFILE_MS = 1500;

const FLAGS = {
  ...running.RUN_FLAGS,
  random: toggle(running.RUN, 'Give seeded random values to the other inputs'),
  o: one(running.RUN, 'A folder to write the outputs into, as .npy'),
  'max-turns': one(running.RUN, 'Fail if loops take more turns than this in all'),
  emulate: toggle(running.RUN, 'CUDA: run on the CPU, which needs g++'),
  check: toggle(running.RUN, 'Compare with the reference evaluator, which is slow'),
  profile: toggle(running.RUN, "Print each kernel's time and rates; with --emulate, its counters"),
  ...BUILD_FLAGS,
};
type Flags = InferredOptionTypes<typeof FLAGS>;

interface Runnable {
  readonly manifest: Manifest;
  readonly load: (options: { threads: number; emulate?: boolean }) => Promise<Model>;
  /** Absent for a folder. */
  readonly graph?: Graph;
  readonly artifact?: Artifact;
  /** Sizes for random inputs, where the build has not taken them in. */
  readonly dims?: Dims;
}

function fromFolder(folder: string, flags: Flags): Runnable {
  const misplaced = [...Object.keys(BUILD_FLAGS), 'check'].find(
    (flag) => flags[flag as keyof Flags] !== undefined && !(flags.random && (flag === 'dim' || flag === 'shape')),
  );
  if (misplaced) throw badUsage(`--${misplaced} needs the model's own file; ${folder} is already built`);
  const manifest = readManifest(folder);
  const fromShapes = Object.entries(shapesOf(flags)).flatMap(([name, shape]) => {
    const port = portNamed(manifest, name);
    const fits =
      port.shape.length === shape.length && port.shape.every((dim, i) => typeof dim !== 'number' || dim === shape[i]);
    if (fits) return symbolSizes(port, shape);
    throw new TopiError('shape', `input ${quote(name)} has the shape [${port.shape}], and cannot be given [${shape}]`);
  });
  const dims = new Map([...fromShapes, ...Object.entries(dimsOf(flags))]);
  const unknown = [...dims.keys()].find((symbol) => !manifest.symbols.includes(symbol));
  if (unknown)
    throw new TopiError('input', `the model has no symbol ${quote(unknown)}${suggestion(unknown, manifest.symbols)}`);
  return { manifest, load: (options) => loadFolder(folder, manifest, options), dims };
}

async function fromModel(path: string, flags: Flags): Promise<Runnable> {
  // A flag that only one target heeds names that target.
  const implied = flags.emulate ? otherOwnerOf('emulate', DEFAULT_TARGET) : undefined;
  const options = buildOptionsOf({ ...flags, target: flags.target ?? implied });
  const graph = await readModel(path, flags);
  const { artifact } = await buildAndReport(graph, options, flags);
  return { manifest: artifact.manifest, load: (how) => artifact.load(how), graph, artifact };
}

function maxTurnsOf({ 'max-turns': given }: Flags): number {
  const count = given === undefined ? Infinity : parseSize(given);
  if (count === undefined) throw badUsage(`--max-turns takes a whole number, not ${quote(String(given))}`);
  return count;
}

function check(graph: Graph, inputs: Tensors, outputs: Tensors): void {
  const difference = firstDifference(outputs, evaluate(graph, inputs));
  if (difference) throw new TopiError('artifact', `the build and the reference evaluator disagree: ${difference}`);
  print('The outputs agree with the reference evaluator.');
}

/** `topi-run`. */
export async function runModelCommand(parser: Argv): Promise<void> {
  const flags = await parser
    .usage('$0 MODEL|DIR [options]\n\nRuns a model, or a folder that topi-build wrote, and prints its outputs.')
    .options(FLAGS)
    .example('$0 out --input x=x.npy -o results', 'Run a build, and save its outputs')
    .example('$0 graph.json --random --check', 'Compare with the reference evaluator')
    .example('$0 model.onnx --dim batch=1 --random --profile', 'See where the time goes')
    .example('$0 graph.json --target cuda --emulate --random', 'Run the CUDA source without a GPU')
    .parse();
  const [path, threads] = [soleArgument(flags._, 'a model or a folder'), running.threadsOf(flags)];
  const [maxTurns, files] = [maxTurnsOf(flags), running.readInputs(flags)];
  const isFolder = existsSync(path) && statSync(path).isDirectory();
  const { manifest, load, graph, artifact, dims } = isFolder ? fromFolder(path, flags) : await fromModel(path, flags);
  if (flags.emulate && otherOwnerOf('emulate', manifest.target))
    throw badUsage(`--emulate is for CUDA, and this build is for ${manifest.target}`);
  if (threads > 1) warnIfOtherTargets('threads', manifest.target);
  running.prepareEngine('wide' in manifest && manifest.wide);

  const given = running.convertInputs(manifest, files);
  const inputs = withFirstState(manifest, flags.random ? running.withRandomInputs(manifest, given, dims) : given);
  const missing = manifest.inputs.find(({ name }) => !Object.hasOwn(inputs, name));
  if (missing)
    throw new TopiError(
      'input',
      `missing input ${quote(missing.name)}; give --input ${missing.name}=FILE.npy, or --random`,
    );

  const model = await load({ threads, emulate: flags.emulate });
  try {
    running.noteFewerThreads(model);
    const counts =
      flags.emulate && flags.profile && !manifest.states ? await (model as CudaModel).count(inputs) : undefined;
    // A problem that is large enough to be sampled may take the emulator hours.
    if (counts?.some(({ blocks, blocksRun }) => blocksRun < blocks) && !flags.check && !flags.o) {
      note('note: only a sample of the blocks ran, so there are no outputs; -o runs them all');
      return print(countersTable(counts, terminalWidth()));
    }
    const outputs = withNextState(manifest, await model.run(inputs, { maxTurns }), await model.getState());
    for (const { name } of manifest.outputs.filter((port) => Object.hasOwn(outputs, port.name)))
      print(describeOutput(name, outputs[name]));
    if (flags.check && graph) check(graph, inputs, outputs);
    if (counts) print(`\n${countersTable(counts, terminalWidth())}`);
    else if (flags.profile) {
      const [times] = await timeKernels([model], inputs, PROFILE_MS);
      print(`\n${profileTable(manifest, times, terminalWidth())}`);
      const sizes = Object.fromEntries(sizesGivenBy(manifest, inputs));
      if (artifact) await drawIfAsked(artifact, flags, { times, sizes });
    }
    if (flags.o) {
      const written = outputFiles(outputs);
      await replaceFiles(flags.o, written);
      print(`Wrote ${[...written.keys()].join(', ')} into ${flags.o}`);
    }
  } finally {
    await model.dispose();
  }
}
