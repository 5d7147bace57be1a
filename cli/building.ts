import { basename, dirname, extname, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { InferredOptionTypes, Options } from 'yargs';
import type { Artifact, Built } from '../compile/build.ts';
import type { BuildOptions } from '../compile/build-options.ts';
import { gradient } from '../graph/gradient.ts';
import type { Graph } from '../graph/graph.ts';
import { printStmt } from '../ir/print-stmt.ts';
import type { Stmt } from '../ir/stmt.ts';
import { buildWith, readGraph } from '../node/api.ts';
import { readUserFile } from '../node/read-file.ts';
import { replaceFiles } from '../node/replace-files.ts';
import { DRAWING_FORMATS, type DrawingFormat } from '../report/draw.ts';
import type { DrawOptions } from '../report/drawable.ts';
import { inContext, quote, TopiError } from '../support/errors.ts';
import { suggestion } from '../support/spelling.ts';
import { warn } from '../support/warnings.ts';
import { DEFAULT_TARGET, TARGETS, type TargetName } from '../target/backends.ts';
import { registerModule } from '../topi/registry.ts';
import { badUsage } from './command.ts';
import { many, one, toggle } from './flags.ts';
import { print, terminalWidth, withProgress } from './terminal.ts';
import { assignments, parseConstant, parseShape, parseSize } from './values.ts';

// What the three commands share: from a model's file and some flags to an artifact.

const [MODEL, BUILD, INSPECT] = ['The model:', 'The build:', 'Looking inside:'];

export const BUILD_FLAGS = {
  shape: many(MODEL, "An input's shape: x=1,3,224,224"),
  dim: many(MODEL, "A symbol's size: batch=8. Others stay symbolic"),
  const: many(MODEL, "An input's value at build time: K=4 or axes=axes.npy"),
  entry: one(MODEL, 'The definition to build, of a .tc file with several'),
  output: many(MODEL, "A value to give instead of the model's outputs"),
  ops: many(MODEL, 'A module with operators of your own'),
  gradient: one(MODEL, 'An output to differentiate'),
  wrt: many(MODEL, 'An input or a constant, whose gradient becomes the output grad_NAME'),
  head: one(MODEL, "A name for a new input, which weights the output. Without it, the output's sum is differentiated"),
  state: many(BUILD, "An input to keep from run to run, and the output that it takes next: 'past.*=present.*'"),
  target: one(BUILD, `${TARGETS.join(' or ')} (default: ${DEFAULT_TARGET})`),
  'no-fuse': toggle(BUILD, 'Make every operator a kernel of its own'),
  wide: toggle(BUILD, "wasm: tile for V8's 256-bit mode"),
  'int8-activations': toggle(BUILD, 'wasm: round to 8 bits what quantised weights multiply'),
  arch: one(BUILD, 'CUDA: the oldest GPU to build for, such as sm_80'),
  name: one(BUILD, 'CUDA: the prefix of the C interface (default: model)'),
  python: toggle(BUILD, 'CUDA: also write model.py, to call it from PyTorch'),
  tf32: toggle(BUILD, 'CUDA: round the operands of float32 products to TF32'),
  tuning: one(BUILD, 'Records from topi-tune'),
  explain: toggle(INSPECT, 'Print the fusion groups, and why each ends'),
  draw: one(INSPECT, 'Draw the groups into a .svg, .dot or .html file'),
  dump: many(INSPECT, 'Print the loop nests after a pass: lower, a later one, or all'),
} satisfies Record<string, Options>;
export type BuildFlags = InferredOptionTypes<typeof BUILD_FLAGS>;

export const shapesOf = (flags: BuildFlags): Record<string, (number | string)[]> =>
  assignments('shape', 'x=1,3,224,224', flags.shape, parseShape);
export const dimsOf = (flags: BuildFlags): Record<string, number> =>
  assignments('dim', 'batch=8', flags.dim, parseSize);

function drawingFormat(path: string): DrawingFormat {
  const format = DRAWING_FORMATS.find((name) => extname(path).toLowerCase() === `.${name}`);
  if (!format) throw badUsage(`--draw takes a .svg, .dot or .html file, not ${quote(path)}`);
  return format;
}

/** Throws for flags that cannot work, before anything slow is done. */
export function buildOptionsOf(flags: BuildFlags): BuildOptions {
  const { wide, arch, name, python, tf32, tuning } = flags;
  const target = (flags.target?.toLowerCase() ?? DEFAULT_TARGET) as TargetName;
  if (!TARGETS.includes(target)) throw badUsage(`--target is ${TARGETS.join(' or ')}, not ${quote(target)}`);
  if (flags.draw !== undefined) drawingFormat(flags.draw);
  const state = assignments('state', 'past=present', flags.state, (output) => output || undefined);
  return {
    target,
    state,
    fuse: !flags['no-fuse'],
    wide,
    int8Activations: flags['int8-activations'],
    arch,
    name,
    python,
    tf32,
    tuning,
  };
}

async function registerOperatorsIn(path: string): Promise<void> {
  readUserFile(path);
  try {
    const module = await import(pathToFileURL(resolve(path)).href);
    inContext(`${quote(path)}:`, () => registerModule(module));
  } catch (cause) {
    if (cause instanceof TopiError) throw cause;
    throw new TopiError('file', `cannot load the operators in ${quote(path)}: ${cause}`, { cause });
  }
}

export async function readModel(path: string, flags: BuildFlags): Promise<Graph> {
  const { gradient: of, wrt = [], head } = flags;
  if (of === undefined ? wrt.length > 0 || head !== undefined : wrt.length === 0)
    throw badUsage('a gradient needs both --gradient and --wrt, as in --gradient loss --wrt weights');
  const [shapes, dims] = [shapesOf(flags), dimsOf(flags)];
  const constants = assignments('const', 'K=4, axes=0,2 or axes=axes.npy', flags.const, parseConstant);
  for (const file of flags.ops ?? []) await registerOperatorsIn(file);
  const graph = await readGraph(path, { shapes, dims, constants, entry: flags.entry, outputs: flags.output });
  for (const warning of graph.warnings ?? []) warn(warning);
  return of === undefined ? graph : gradient(graph, { of, wrt, head });
}

/** Writes the drawing that `--draw` asks for. */
export async function drawIfAsked(
  artifact: Artifact,
  { draw: path }: BuildFlags,
  options?: DrawOptions,
): Promise<void> {
  if (path === undefined) return;
  await replaceFiles(dirname(path), new Map([[basename(path), await artifact.draw(drawingFormat(path), options)]]));
}

/** Builds with a progress bar, and gives the reports that the flags ask for. */
export async function buildAndReport(graph: Graph, options: BuildOptions, flags: BuildFlags): Promise<Built> {
  const wanted = flags.dump ?? [];
  const passes = new Set<string>();
  const dumps: string[] = [];
  const onPass = (pass: string, kernel: string, nest: Stmt): void => {
    passes.add(pass);
    if (wanted.includes(pass) || wanted.includes('all'))
      dumps.push(`// ${kernel}, after ${pass}\n${printStmt(nest)}\n`);
  };
  const built = await withProgress('compiling {bar} {value} of {total} kernels', (onProgress) =>
    buildWith(graph, { ...options, onProgress }, { onPass }),
  );
  const unknown = wanted.find((pass) => pass !== 'all' && !passes.has(pass));
  if (unknown !== undefined && passes.size > 0) {
    const known = [...passes, 'all'];
    const advice = suggestion(unknown, known) || `; the choices are ${known.join(', ')}`;
    throw badUsage(`there is no pass ${quote(unknown)} to dump${advice}`);
  }
  dumps.forEach(print);
  if (flags.explain) print(built.artifact.explain(terminalWidth()));
  await drawIfAsked(built.artifact, flags);
  return built;
}
