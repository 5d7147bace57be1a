import type { Size } from '../ir/expr.ts';
import type { Body } from '../te/control.ts';
import type { Compute } from '../te/definition.ts';
import { Tensor } from '../te/tensor.ts';
import type { LoweredGroups } from './groups.ts';
import type { Code } from './link.ts';

// Graph passes and fusion take straight graphs of stages. So a graph is cut around all else: control steps, schedules
// by hand, and state that grows in place. The parts before, between and after the cuts are compiled one by one.

/** A placeholder that stands for memory of its own, with room for `tensor`. */
export const memoryFor = ({ name, dtype, shape }: Tensor): Tensor =>
  new Tensor(name, dtype, shape, { kind: 'placeholder' });

export interface Cut {
  readonly kind: 'cut';
  /** Why no kernel reaches across it. */
  readonly reason: string;
  /** All the tensors and the sizes that must have their values first. */
  readonly inputs: readonly Tensor[];
  readonly symbols: readonly Size[];
  /** Those of its inputs that it needs in memory, and those of which it needs a copy to change. */
  readonly stored?: readonly Tensor[];
  readonly copied?: readonly Tensor[];
  lower(scope: Scope, copies: readonly Tensor[]): Code;
}

/** A body as it is being lowered. */
export interface Scope {
  /** What later parts read in place of a tensor that an earlier one has computed. */
  standIn(tensor: Tensor): Tensor;
  /** Gives new memory for a tensor that a cut computes. */
  give(tensor: Tensor): Tensor;
  /** Has later parts read `view` in place of `tensor`. */
  replace(tensor: Tensor, view: Tensor): void;
  /** The code for groups that compute `stages`. */
  add(groups: LoweredGroups, stages: readonly Compute[]): Code;
  /** Lowers a body inside this one, which reads `bound` in place of its variables. */
  inner(body: Body, title: string, bound?: ReadonlyMap<Tensor, Tensor>): LoweredBody;
}

export interface LoweredBody {
  readonly code: Code;
  /** For each result, memory that nothing else uses. */
  readonly results: readonly Tensor[];
}
