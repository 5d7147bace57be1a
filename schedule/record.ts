import { quote, TopiError } from '../ir/errors.ts';
import type { Axis, Expr } from '../ir/expr.ts';
import type { Intrinsic } from '../ir/intrinsic.ts';
import type { LoopMode, Scope } from '../ir/stmt.ts';
import { loadsOf } from '../ir/traverse.ts';
import { type Compute, type Definition, exprsIn } from '../te/definition.ts';
import { isAxis } from '../te/infer-tag.ts';
import type { Tensor } from '../te/tensor.ts';

export type SplitBy = { readonly factor: number } | { readonly parts: number };

export type Relation =
  | { readonly kind: 'split'; readonly whole: Axis; readonly outer: Axis; readonly inner: Axis; readonly by: SplitBy }
  | { readonly kind: 'fuse'; readonly whole: Axis; readonly outer: Axis; readonly inner: Axis };

/**
 * - `data`: its points are independent.
 * - `ordered`: a point may depend on those before it, as along a scan.
 * - `coupled`: its points are independent within one step of a scan, but read each other's earlier steps.
 */
export type AxisRole = 'data' | 'reduce' | 'ordered' | 'coupled';

/** A loop of some stage. */
export interface Site {
  readonly stage: StageRecord;
  readonly axis: Axis;
}

/** All that has been decided about one stage. Primitives write it, and lowering reads it. */
export interface StageRecord {
  /** Its name and outputs. What is computed is `definition`, which caching and `rfactor` replace. */
  readonly op: Compute;
  readonly isOutput: boolean;
  definition: Definition;
  /** The loops, outermost first. */
  leaves: Axis[];
  relations: Relation[];
  /** Every axis that the stage has ever had, in the order made. A trace names axes by their position here. */
  readonly roles: Map<Axis, AxisRole>;
  readonly modes: Map<Axis, LoopMode>;
  placement: 'root' | 'inline' | Site;
  /** Set on a stage that runs inside the outer loops of another, down to this one. */
  leader?: Site;
  scope?: Scope;
  layout?: { readonly axes: readonly Axis[]; readonly indices: readonly Expr[] };
  readonly alignments: Map<number, { readonly factor: number; readonly offset: number }>;
  doubled: boolean;
  /** The loops from `axis` inward are to be replaced by `intrinsic`. */
  tensorized?: { readonly axis: Axis; readonly intrinsic: Intrinsic };
}

function roleOf(axis: Axis, position: number, definition: Definition): AxisRole {
  const { recurrence, scatter } = definition;
  if (scatter) return scatter.indices.some((index) => isAxis(index, axis)) ? 'data' : 'ordered';
  if (!recurrence) return 'data';
  if (position === recurrence.axis) return 'ordered';
  const ownReads = loadsOf(exprsIn(definition)).filter(({ source }) => recurrence.previous.includes(source as Tensor));
  return ownReads.every(({ indices }) => isAxis(indices[position], axis)) ? 'data' : 'coupled';
}

/** Gives the stage a definition, and plain loops over it. */
export function redefine(record: StageRecord, definition: Definition): void {
  const { axes, reduction, recurrence } = definition;
  record.definition = definition;
  record.relations = [];
  record.modes.clear();
  for (const [position, axis] of axes.entries()) record.roles.set(axis, roleOf(axis, position, definition));
  for (const axis of reduction?.axes ?? []) record.roles.set(axis, 'reduce');
  const isLate = (axis: Axis): boolean => recurrence !== undefined && record.roles.get(axis) === 'coupled';
  record.leaves = [...axes.filter((axis) => !isLate(axis)), ...axes.filter(isLate), ...(reduction?.axes ?? [])];
}

export function makeRecord(op: Compute, isOutput: boolean, definition: Definition = op.definition): StageRecord {
  const record: StageRecord = {
    op,
    isOutput,
    definition,
    leaves: [],
    relations: [],
    roles: new Map(),
    modes: new Map(),
    placement: 'root',
    alignments: new Map(),
    doubled: false,
  };
  redefine(record, definition);
  return record;
}

export const siteOf = ({ placement }: StageRecord): Site | undefined =>
  typeof placement === 'string' ? undefined : placement;
export const modeOf = (record: StageRecord, axis: Axis): LoopMode => record.modes.get(axis) ?? 'serial';

/** The tensors that the stage reads, as it is now defined. */
export function tensorsRead({ definition }: StageRecord): Tensor[] {
  const loaded = loadsOf(exprsIn(definition)).map(({ source }) => source as Tensor);
  return [...new Set(definition.scatter ? [definition.scatter.base, ...loaded] : loaded)];
}

export const describeStage = (record: StageRecord): string => `stage ${quote(record.op.name)}`;
export const describeAxis = (record: StageRecord, axis: Axis): string =>
  `axis ${quote(String(axis?.name))} of ${describeStage(record)}`;
export const listAxes = (axes: readonly Axis[]): string => axes.map(({ name }) => name).join(', ') || '(none)';

/** Refuses a primitive: what was asked, why not, and what would be legal. */
export function refuse(action: string, cause: string, advice: string): never {
  throw new TopiError('schedule', `cannot ${action}: ${cause}.\n${advice}.`);
}
