import type { Axis, Expr } from '../ir/expr.ts';
import { type Compute, loopsOf } from './definition.ts';
import type { Tensor } from './tensor.ts';

/** Where an output of a group goes. */
export interface Destination {
  /** A placeholder that stands for the memory. It may be larger than the output, and of another rank. */
  readonly tensor: Tensor;
  /** The element of `tensor` that takes the output's element at `indices`. */
  readonly locate: (indices: readonly Expr[]) => readonly Expr[];
}

/**
 * A fusion group, rewritten for a schedule rule. All that can be inlined has been, so most groups are one stage: a
 * map, or a reduction whose values are its epilogue.
 */
export interface AssembledGroup {
  /** Placeholders for what it reads, each dense and row-major. */
  readonly inputs: readonly Tensor[];
  /** Every output of every root. No stage reads one. */
  readonly outputs: ReadonlyMap<Tensor, Destination>;
  /** Producers first, without `operands`. All have the same outer axes, and read each other within one row. */
  readonly stages: readonly Compute[];
  /** How many outer axes the stages share. One point of those axes is a row. */
  readonly outerRank: number;
  /** The last few of `stages`: those that give the outputs. */
  readonly roots: readonly Compute[];
  /** Maps that a contraction reads many times over, such as its padded input. One factor reads each. */
  readonly operands: readonly Compute[];
  /** Set for a chain of stencils, which shares no axes: the extents of the tiles that its one root is computed in. */
  readonly tile?: readonly Expr[];
}

/** The loops that a stage has within one row of its group. */
export const axesWithinRow = ({ definition }: Compute, outerRank: number): Axis[] =>
  loopsOf(definition).slice(outerRank);

/** What one kernel of a target can take on. Fusion stops there. */
export interface GroupLimits {
  /** The buffers that one kernel may take. */
  readonly buffers: number;
  /** The bytes that one row of a kernel may keep between its stages, not counting maps that can be inlined. */
  readonly rowBytes: number;
  /** How many products over one operand its register tile can take together. */
  readonly siblingProducts: number;
  /** The cache that one tile of a chain of stencils should fit in; 0 where chains are not tiled. */
  readonly tileBytes: number;
  /** An attention with heads up to `head` wide keeps no row of scores, and shares out a row of at least `keys`. */
  readonly streamed?: { readonly head: number; readonly keys: number };
  /** Whether an attention is worth one kernel even if each of its queries has keys of its own. */
  readonly loneQueries?: boolean;
  /** A kernel with fewer rows than `rows` and more than `work` elements in each would leave the machine idle. */
  readonly parallelism: { readonly rows: number; readonly work: number };
}
