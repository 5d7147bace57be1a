import { isFloat } from '../ir/dtype.ts';
import { TopiError } from '../ir/errors.ts';
import type { Expr } from '../ir/expr.ts';
import type { Port, Program } from '../ir/program.ts';
import {
  type CommonManifest,
  MANIFEST_VERSION,
  type PortInfo,
  type Signature,
  type WasmProgram,
} from '../runtime/manifest.ts';
import { isSizeOperation, type SizeTree, sizeEvaluator } from '../runtime/sizes.ts';
import { aligned } from '../runtime/wasm/layout.ts';
import type { WasmCode } from '../target/wasm/abi.ts';

export const MANIFEST_FILE = 'manifest.json';

/** Expressions are DAGs and JSON is a tree, so a part with more nodes than this is written once and referred to. */
const MAX_TREE_NODES = 24;

const nodesIn = (tree: SizeTree): number =>
  typeof tree === 'object' ? tree.slice(1).reduce((sum: number, part) => sum + nodesIn(part), 1) : 1;

/** Turns size expressions into JSON. */
class SizeWriter {
  readonly shared: SizeTree[] = [];
  readonly #trees = new Map<Expr, SizeTree>();

  readonly write = (expr: Expr): SizeTree => {
    let tree = this.#trees.get(expr);
    if (tree === undefined) {
      tree = this.#convert(expr);
      if (expr.dtype === 'float32' && expr.kind !== 'const') tree = ['float32', tree];
      if (expr.vars.length === 0) tree = sizeEvaluator([], new Map())(tree);
      if (nodesIn(tree) > MAX_TREE_NODES) tree = ['shared', this.shared.push(tree) - 1];
      this.#trees.set(expr, tree);
    }
    return tree;
  };

  /** The largest of `sizes`, or 0. */
  largest(sizes: readonly Expr[]): SizeTree {
    const trees = [...new Set(sizes)].map(this.write);
    const known = trees.filter((tree) => typeof tree === 'number').reduce((a, b) => Math.max(a, b), 0);
    const open = trees.filter((tree) => typeof tree !== 'number');
    return open.length === 0 ? known : ['max', known, ...open];
  }

  #convert(expr: Expr): SizeTree {
    const operands = expr.operands.map(this.write);
    if (expr.kind === 'const' && Number.isFinite(Number(expr.value))) return Number(expr.value);
    if (expr.kind === 'size') return expr.definition ? this.write(expr.definition) : expr.name;
    if (expr.kind === 'select') return ['select', ...operands];
    if (expr.kind === 'cast' && !expr.bitwise) {
      if (expr.dtype === 'bool') return ['ne', operands[0], 0];
      return isFloat(expr.a.dtype) && !isFloat(expr.dtype) ? ['trunc', operands[0]] : operands[0];
    }
    if (expr.kind === 'unary' && expr.op === 'not') return ['sub', expr.dtype === 'bool' ? 1 : -1, operands[0]];
    if ((expr.kind === 'unary' || expr.kind === 'binary') && isSizeOperation(expr.op)) return [expr.op, ...operands];
    throw new TopiError('unsupported', `the size ${expr} cannot be computed before a run; bind its symbols instead`);
  }
}

function signatureOf(program: Program, sizes: SizeWriter): Signature {
  const describe = ({ name, dtype, shape, binds }: Port): PortInfo => ({
    name,
    dtype,
    shape: shape.map(sizes.write),
    ...(binds && { binds: binds.name }),
  });
  return {
    inputs: program.inputs.map(describe),
    outputs: program.outputs.map(describe),
    symbols: program.symbols.map(({ name }) => name),
    sharedSizes: sizes.shared,
    requirements: program.requirements.map(({ condition, message }) => ({
      condition: sizes.write(condition),
      message: message.map((part) => (typeof part === 'string' ? part : { size: sizes.write(part) })),
    })),
  };
}

/** What every target's manifest says. `files` are the build's other files; `scratch` is memory beyond the arena. */
export function commonManifest(
  program: Program,
  files: readonly string[],
  scratch: readonly Expr[] = [],
): CommonManifest {
  const sizes = new SizeWriter();
  const parts = [...program.slots, scratch].map((choices) => new SizeWriter().largest(choices));
  const isKnown = parts.every((part) => typeof part === 'number');
  return {
    version: MANIFEST_VERSION,
    ...signatureOf(program, sizes),
    kernels: program.kernels.map(({ name, nodes }) => ({ name, nodes })),
    scratchBytes: isKnown ? parts.reduce((sum, bytes) => sum + aligned(bytes), 0) : null,
    files: [...files, MANIFEST_FILE],
  };
}

/** What the wasm runtime needs in order to run `program`. Its signature replaces the common manifest's. */
export function wasmProgram(program: Program, { functions, faults }: WasmCode): WasmProgram {
  const sizes = new SizeWriter();
  const positions = new Map([...functions.keys()].map((routine, i) => [routine, i]));
  return {
    ...signatureOf(program, sizes),
    weightBytes: program.weights.length,
    slots: program.slots.map((choices) => sizes.largest(choices)),
    functions: [...functions.values()].map((fn) => ({
      name: fn.exportName,
      sizes: fn.sizes.map(sizes.write),
      tasks: sizes.write(fn.tasks),
      scratchBytes: sizes.write(fn.scratchBytes),
    })),
    calls: program.calls.map(({ routine, kernel, args }) => ({
      function: positions.get(routine) as number,
      kernel,
      args: args.map((place) => [place.kind, place.kind === 'weight' ? place.offset : place.index]),
    })),
    faults,
  };
}
