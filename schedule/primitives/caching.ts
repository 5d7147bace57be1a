import { isInBounds } from '../../ir/arith/in-bounds.ts';
import { allOf, bool, ifThenElse, isIndexAsValue, load, withOperands } from '../../ir/construct.ts';
import { Axis, type Expr, Value } from '../../ir/expr.ts';
import { dimension } from '../../ir/shape.ts';
import type { Scope } from '../../ir/stmt.ts';
import { bind, certainOperands, loadsOf, nodesOf, postOrder, rewriter, substitution } from '../../ir/traverse.ts';
import { quote } from '../../support/errors.ts';
import { axesFor } from '../../te/compute.ts';
import {
  Compute,
  type Definition,
  exprsIn,
  loopsOf,
  mapDefinition,
  type Reduction,
  withInputs,
} from '../../te/definition.ts';
import type { Tensor } from '../../te/tensor.ts';
import {
  attachPointOf,
  describeAxis,
  describeStage,
  listAxes,
  makeRecord,
  redefine,
  reducesInOrder,
  refuse,
  type ScheduleRecord,
  tensorsRead,
} from '../record.ts';
import { recoverIndices } from '../relations.ts';
import { leafPosition, sharedDepth } from './loops.ts';

// The primitives that add a stage. Each gives its record; the user's own definitions never change.

const freshAxes = (axes: readonly Axis[]): Axis[] => axes.map(({ name, extent }) => new Axis(name, dimension(extent)));

export function checkScope(scope: Scope, action: string): void {
  if (!['global', 'shared', 'local'].includes(scope))
    refuse(action, `there is no scope ${JSON.stringify(scope)}`, 'Use global, shared or local');
}

function newStage(name: string, definition: Definition, scope?: Scope): ScheduleRecord {
  return { ...makeRecord(new Compute(definition, { name }), false), scope };
}

export function cacheRead(
  tensor: Tensor,
  scope: Scope,
  readers: readonly ScheduleRecord[],
  all: readonly ScheduleRecord[],
): ScheduleRecord {
  const action = `cache ${quote(tensor.name)}`;
  checkScope(scope, action);
  if (tensor.op.kind === 'previous')
    refuse(action, 'it is the scan itself, which is still being computed', 'Cache the inputs of the scan instead');
  const possible = all.filter((record) => tensorsRead(record).includes(tensor));
  const nonReader = readers.find((reader) => !possible.includes(reader));
  if (nonReader || readers.length === 0) {
    const names = possible.map(({ op }) => quote(op.name)).join(', ') || '(none)';
    refuse(
      action,
      nonReader ? `${describeStage(nonReader)} does not read it` : 'no reader was given',
      `Its readers are: ${names}`,
    );
  }
  const axes = axesFor(tensor.shape);
  const cache = newStage(`${tensor.name}.${scope}`, { axes, values: [load(tensor, axes)] }, scope);
  const [copy] = cache.op.outputs;
  for (const reader of readers)
    reader.definition = withInputs(reader.definition, (read) => (read === tensor ? copy : read));
  return cache;
}

/** The parts of a stage's body that can be evaluated at every point, and so may be computed ahead. */
export function unconditionalParts(definition: Definition): Expr[] {
  const { reduction } = definition;
  const isFiltered = reduction !== undefined && reduction.where !== bool(true);
  const roots = isFiltered ? definition.values : exprsIn(definition);
  // What a `where` on indices skips may be computed all the same, if it needs no guard.
  const isOptional = isFiltered && !reduction.where.touchesMemory && !definition.recurrence;
  const harmless = isOptional
    ? postOrder(reduction.sources, certainOperands).filter((part) => part.touchesMemory && isInBounds(part))
    : [];
  return [...new Set([...postOrder(roots, certainOperands), ...harmless])].filter((part) => !isIndexAsValue(part));
}

/** The part of a stage's body that the user wrote as `written`, before its indices and values were told apart. */
export function partWrittenAs({ definition }: ScheduleRecord, written: Expr): Expr {
  const untyped = rewriter({
    after: (expr, operands) => (isIndexAsValue(expr) ? operands[0] : withOperands(expr, operands)),
  });
  const parts = unconditionalParts(definition);
  return parts.includes(written) ? written : (parts.find((part) => untyped(part) === written) ?? written);
}

export function cacheExpression(
  reader: ScheduleRecord,
  part: Expr,
  over: readonly Axis[],
  scope: Scope,
): ScheduleRecord {
  const action = `cache a part of ${describeStage(reader)}`;
  checkScope(scope, action);
  const { definition } = reader;
  const readsItself = loadsOf([part]).some(({ source }) => (source as Tensor).op.kind === 'previous');
  if (!unconditionalParts(definition).includes(part) || readsItself || part.vars.some(({ kind }) => kind === 'value')) {
    refuse(
      action,
      `${part} is not a part that every point evaluates from the inputs alone`,
      'Use cacheRead on the tensors instead',
    );
  }
  // What follows a reduction is evaluated outside its loops.
  const isAfterReduction = nodesOf(definition.values).includes(part);
  const own = [...definition.axes, ...(isAfterReduction ? [] : (definition.reduction?.axes ?? []))];
  const needed = own.filter((axis) => part.vars.includes(axis));
  if (
    needed.some((axis) => !over.includes(axis)) ||
    over.some((axis, i) => !own.includes(axis) || over.indexOf(axis) < i)
  ) {
    refuse(
      action,
      `the cache cannot have the axes ${listAxes(over)}`,
      `List some of ${listAxes(own)}, once each, including: ${listAxes(needed)}`,
    );
  }
  const axes = freshAxes(over);
  const name = `${part.kind === 'load' ? part.source.name : reader.op.name}.cached`;
  const cache = newStage(name, { axes, values: [substitution(bind(over, axes))(part)] }, scope);
  const read = load(cache.op.outputs[0], over);
  reader.definition = mapDefinition(definition, rewriter({ before: (expr) => (expr === part ? read : undefined) }));
  return cache;
}

/** `cacheWrite` and `rfactor` give the stage new loops, so no stage may be attached to the old ones. */
function checkReplaceable(all: readonly ScheduleRecord[], record: ScheduleRecord, action: string): void {
  const { recurrence, scatter } = record.definition;
  if (recurrence || scatter) refuse(action, 'its elements depend on each other', 'Schedule it as it is');
  if (record.placement === 'inline') refuse(action, 'it is inlined', 'Call computeRoot() first');
  if (record.tensorized) refuse(action, 'tensorize has replaced some of its loops', 'Do this before tensorize');
  if (sharedDepth(all, record) > 0 || all.some((other) => attachPointOf(other)?.parent === record)) {
    refuse(
      action,
      'another stage is computed in its loops, which would be replaced',
      'Do this before computeAt and computeWith',
    );
  }
}

export function cacheWrite(all: readonly ScheduleRecord[], record: ScheduleRecord, scope: Scope): ScheduleRecord {
  const action = `cache the result of ${describeStage(record)}`;
  checkScope(scope, action);
  checkReplaceable(all, record, action);
  const { definition } = record;
  const { reduction } = definition;
  const [axes, reduceAxes] = [freshAxes(definition.axes), freshAxes(reduction?.axes ?? [])];
  const renamed = mapDefinition(definition, substitution(bind(loopsOf(definition), [...axes, ...reduceAxes])));
  const moved = { ...renamed, axes, reduction: renamed.reduction && { ...renamed.reduction, axes: reduceAxes } };
  const cache = newStage(`${record.op.name}.${scope}`, moved, scope);
  const outer = freshAxes(definition.axes);
  redefine(record, { axes: outer, values: cache.op.outputs.map((output) => load(output, outer)) });
  return cache;
}

export function rfactor(all: readonly ScheduleRecord[], record: ScheduleRecord, axis: Axis): ScheduleRecord {
  leafPosition(record, axis, 'rfactor');
  const action = `rfactor ${describeAxis(record, axis)}`;
  const leaves = record.leaves.filter((leaf) => record.roles.get(leaf) === 'reduce');
  if (!leaves.includes(axis))
    refuse(action, 'it is not a reduction axis', `You can rfactor one of: ${listAxes(leaves)}`);
  if (reducesInOrder(record)) refuse(action, 'its terms must be taken in order', 'Leave its reduction whole');
  checkReplaceable(all, record, action);
  const { definition } = record;
  const reduction = definition.reduction as Reduction;

  // The partial results have the factored axis as a data axis, and reduce over the other leaves.
  const [copies, dataAxes] = [freshAxes(leaves), freshAxes(definition.axes)];
  const values = new Map<Axis, Expr>(
    [...leaves, ...definition.axes].map((leaf, i) => [leaf, [...copies, ...dataAxes][i]]),
  );
  const relations = record.relations.filter(({ whole }) => record.roles.get(whole) === 'reduce');
  const extents = new Map([...record.roles.keys()].map((each) => [each, each.extent]));
  const inRange = allOf([...recoverIndices(relations, extents, values).values()]);
  const rename = substitution(values);
  const where = rename(reduction.where);
  const factored = copies[leaves.indexOf(axis)];
  const results = reduction.results.map(({ name, dtype }) => new Value(name, dtype));
  const partial = newStage(`${record.op.name}.partial`, {
    axes: [factored, ...dataAxes],
    values: results,
    reduction: {
      reducer: reduction.reducer,
      axes: copies.filter((copy) => copy !== factored),
      sources: reduction.sources.map(rename),
      where: where.touchesMemory ? ifThenElse(inRange, where, false) : inRange.and(where),
      results,
    },
  });

  const [[across], axes] = [freshAxes([axis]), freshAxes(definition.axes)];
  const sources = partial.op.outputs.map((output) => load(output, [across, ...axes]));
  redefine(record, {
    axes,
    values: definition.values.map(substitution(bind(definition.axes, axes))),
    reduction: { ...reduction, axes: [across], sources, where: bool(true) },
  });
  return partial;
}
