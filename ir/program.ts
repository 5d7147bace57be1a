import type { DType } from './dtype.ts';
import type { Expr, Size } from './expr.ts';
import type { InstructionOn } from './instructions.ts';
import type { Requirement } from './requirement.ts';
import { type Shape, sizesIn } from './shape.ts';
import type { Buffer, Stmt } from './stmt.ts';
import { nodesOf } from './traverse.ts';
import { exprsOf, readsOf, statementsOf, writesOf } from './traverse-stmt.ts';

/** One loop nest as a function: a launch on CUDA, or one for each iteration of its `launched` loops; a function over a range on wasm. */
export interface Kernel {
  readonly name: string;
  /** Every global buffer that `body` touches. No two overlap. */
  readonly params: readonly Buffer[];
  /** Every size that `body` needs, in the order in which a call passes them after `params`. */
  readonly sizes: readonly Size[];
  readonly body: Stmt;
}

/** `body` with its signature, which is fixed here so that no emitter and no variant of one can see it differently. */
export function makeKernel(name: string, body: Stmt): Kernel {
  const buffers = [...new Set([...readsOf(body), ...writesOf(body)].map(({ buffer }) => buffer))];
  const extents = statementsOf(body).flatMap((stmt) =>
    stmt.kind === 'for' ? [stmt.variable.extent] : stmt.kind === 'allocate' ? stmt.buffer.shape : [],
  );
  const params = buffers.filter(({ scope }) => scope === 'global');
  return { name, params, sizes: sizesIn([...exprsOf(body), ...extents]), body };
}

/** The distinct messages of the faults in `kernels`. */
export function faultsIn(kernels: Iterable<Kernel>): string[] {
  const nodes = nodesOf([...new Set(kernels)].flatMap(({ body }) => exprsOf(body)));
  return [...new Set(nodes.flatMap((node) => (node.kind === 'fault' ? [node.message] : [])))];
}

/** Where a buffer is stored while the model runs. */
export type Place =
  | { readonly kind: 'input' | 'output'; readonly index: number }
  /** `tenant` tells apart the buffers that one slot holds in turn. */
  | { readonly kind: 'slot'; readonly index: number; readonly tenant: number }
  | { readonly kind: 'weight'; readonly offset: number };

export interface Call {
  /** Calls with the same structure share a kernel. */
  readonly kernel: Kernel;
  readonly args: readonly Place[];
  /** The position in `Program.groups` of the fusion group that it belongs to. */
  readonly group: number;
}

export type Instruction = InstructionOn<Place, Call>;

/** An input that a model keeps from run to run, and the output that gives its next value. */
export interface State {
  readonly input: number;
  readonly output: number;
  /**
   * For one that runs only append to. It lies in memory with `capacity` as its extent along `axis`, and is updated in
   * place. States of one shape may have the same symbol, whose value the first of them chooses.
   */
  readonly growth?: { readonly axis: number; readonly capacity: Size };
}

export interface Port {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: Shape;
  /** For a scalar input whose value is a size: that symbol. */
  readonly binds?: Size;
}

export interface GroupInfo {
  readonly name: string;
  /** The model's own node names, and the operator of each. */
  readonly nodes: readonly string[];
  readonly operators: readonly string[];
  /** The names of its stages, where they say more than the nodes' do. */
  readonly stages?: readonly string[];
}

/** A whole model, lowered: what a target turns into files. */
export interface Program {
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  /** The sizes that the caller chooses, in the order of their first use by an input. All others derive from them. */
  readonly symbols: readonly Size[];
  /** Checked in order before a run, in arithmetic wider than 32 bits. Among them: every shape is within the limits. */
  readonly requirements: readonly Requirement[];
  /** The arena of intermediates: for each slot, the sizes in bytes of the buffers that it holds in turn. */
  readonly slots: readonly (readonly Expr[])[];
  /** Every weight starts at a multiple of 64 bytes. */
  readonly weights: Uint8Array;
  readonly groups: readonly GroupInfo[];
  /** The messages that a run can fail with. A kernel reports one by its position here. */
  readonly faults: readonly string[];
  /** Every call, in the order of the text. */
  readonly calls: readonly Call[];
  /** What a run does, if that is more than to make the calls in order. Its memory is then laid out as it goes. */
  readonly body?: readonly Instruction[];
  readonly states?: readonly State[];
}
