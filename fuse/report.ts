import type { Polynomial } from '../ir/arith/polynomial.ts';
import type { FoldedNode } from '../te/definition.ts';
import type { Counted } from './counts.ts';
import type { Merge, Verdict } from './table.ts';

/** A node of the model, or a compute that belongs to no node. */
export interface GroupMember {
  readonly name: string;
  readonly operator: string;
  /** The type and shape of its last stage in this group, such as `float32[n,10]`. */
  readonly result: string;
  /** The tags of its stages in this group. */
  readonly tags: readonly string[];
  /** The nodes, inputs and constants that those stages read. */
  readonly reads: readonly string[];
}

/** Two nodes, of which the second reads the first or is its sibling, and the row of the fusion table that applies. */
export interface GroupEdge extends Omit<Verdict, 'merge'> {
  /** The row's merge; or `together` where the user overrode it, or `in place` where two tensors share their memory. */
  readonly merge: Merge | 'together' | 'in place';
  readonly producer: string;
  readonly consumer: string;
}

export interface Explanation {
  readonly reason: string;
  /** What the user could change to join the two, if anything. */
  readonly advice?: string;
}

/** An edge to a later group, and why the two are not one. */
export interface GroupBoundary extends GroupEdge, Explanation {
  /** The name of the reader's group. */
  readonly group: string;
  /** Set where control flow, state or a hand schedule cuts the graph between them, so that the table was not asked. */
  readonly cut?: true;
}

/** A member of a group whose result is, or may become, an output of the model. Both are given by their positions. */
export interface OutputEdge {
  readonly group: number;
  readonly producer: string;
  readonly output: number;
}

/** A fusion group, which the manifest lists among its `kernels`. Counts are null when they depend on a symbol. */
export interface FusionGroup {
  readonly name: string;
  /** The branches and loops that it runs in, outermost first, as in `each turn of "decode"`. */
  readonly within?: readonly string[];
  /** The names of its stages: `node.part` for one that has a name of its own within its node. */
  readonly stages: readonly string[];
  /** A node that is cheap to recompute, or is made of several stages, may be a member of several groups. */
  readonly members: readonly GroupMember[];
  readonly inputs: readonly string[];
  /** Those of its inputs that are constants. */
  readonly weights: readonly string[];
  readonly outputs: readonly string[];
  /** The schedule rule that was chosen, or `hand` for the user's own schedule. */
  readonly rule: string;
  /** Arithmetic operations, counting a function such as `exp` as one. */
  readonly operations: number | null;
  /** Bytes read and written, and what the same stages would move as kernels of their own. */
  readonly bytes: number | null;
  readonly bytesUnfused: number | null;
  /** Where a count is null: all three as formulas, such as `130 * n`. */
  readonly formulas?: Counted<string>;
  /** The nodes that went into its weights at build time, each with the member that reads those. */
  readonly folded?: readonly (FoldedNode & { readonly into: string })[];
  /** The edges inside the group. Both ends are one node where it has several stages. */
  readonly merges: readonly GroupEdge[];
  readonly boundaries: readonly GroupBoundary[];
}

/** A group as the compiler holds it. Reports add up its counts, and evaluate them at sizes that the reader sets. */
export interface CountedGroup extends FusionGroup {
  readonly counts: Counted<Polynomial>;
}
