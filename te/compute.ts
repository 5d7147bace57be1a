import { toExpr } from '../ir/construct.ts';
import type { DType } from '../ir/dtype.ts';
import { Axis, type Expr, type ExprLike, isExpr, type Var } from '../ir/expr.ts';
import { joinReducers } from '../ir/reducer.ts';
import type { Requirement } from '../ir/requirement.ts';
import { type DimLike, type Shape, toUnstoredShape } from '../ir/shape.ts';
import { bind, substitution } from '../ir/traverse.ts';
import { quote, TopiError } from '../support/errors.ts';
import { checkOptions } from '../support/options.ts';
import { admits, kindOf, OPAQUE } from '../tags/index.ts';
import { cellFor, isScanAxis, joinCell } from './cell/membership.ts';
import { checkReads, type Trust } from './check-reads.ts';
import { callBody, using } from './conditions.ts';
import { Compute, type Definition, exprsIn, type Labels, mapDefinition } from './definition.ts';
import { assignIndexTypes } from './index-types.ts';
import { widerTagOf } from './infer-tag.ts';
import { freeAxes, reductionsIn } from './reduce.ts';
import { currentScope } from './scope.ts';
import type { OfRank, Tensor } from './tensor.ts';

export interface ComputeOptions {
  readonly name?: string;
  /** Checked against the body. Without it the tag is inferred. */
  readonly tag?: string;
  /** The type of a body that is a bare JavaScript literal: `float32` for a number, unless given. */
  readonly dtype?: DType;
}

export const COMPUTE_OPTIONS: readonly string[] = ['name', 'tag', 'dtype'];

/** The further options that only the operator library and the front ends may use. */
export interface StageOptions extends ComputeOptions, Pick<Labels, 'gpuForm' | 'start'> {
  /** The name of a stage that is given none, and belongs to no node. */
  readonly defaultName?: string;
  readonly trust?: Trust;
  /** Reads that are known to be in bounds, in a body that is not trusted. */
  readonly safeReads?: ReadonlySet<Expr>;
  readonly requirements?: readonly Requirement[];
}

const isOpaque = (tag?: string): boolean => tag !== undefined && kindOf(tag) === OPAQUE;

const AXIS_NAMES = 'ijlmpquvwxyz';

/** One axis for each dimension, named after the parameters of `body` where its text shows them. */
export function axesFor(shape: Shape, body?: (...args: never[]) => unknown, skipped = 0): Axis[] {
  const parameters = body?.length ? /^[^(=]*\(([\w\s,$]*)\)|^\s*([\w$]+)\s*=>/.exec(String(body)) : undefined;
  const names = (parameters?.[1] ?? parameters?.[2])?.split(',').slice(skipped) ?? [];
  return shape.map((extent, i) => new Axis(names[i]?.trim() || AXIS_NAMES[i], extent));
}

export function bodyValue(value: ExprLike, dtype?: DType): Expr {
  if (isExpr(value) && dtype && value.dtype !== dtype) {
    throw new TopiError('type', `the body is ${value.dtype}, not the declared ${dtype}; convert it with .cast()`);
  }
  return toExpr(value, dtype ?? (typeof value === 'number' ? 'float32' : undefined));
}

/**
 * A stage has one reduction. Those with the same axes and `where` join it as a tuple; any other becomes a new stage.
 */
function placeReductions(given: Definition, options: StageOptions): { definition: Definition; needs: Requirement[] } {
  const found = given.scatter ? [] : reductionsIn(given.values);
  const last = found.at(-1);
  const joined = found.filter(
    ({ axes, where }) =>
      where === last?.where && axes.length === last.axes.length && axes.every((axis, i) => axis === last.axes[i]),
  );
  const reduction = last && {
    reducer: joinReducers(joined.map(({ reducer }) => reducer)),
    axes: last.axes,
    where: last.where,
    sources: joined.flatMap(({ sources }) => sources),
    results: joined.flatMap(({ results }) => results),
  };
  const needs = joined.flatMap(({ requirements }) => requirements);
  const inner = reduction ? [reduction.where, ...reduction.sources] : [];
  const nested = reductionsIn(inner);
  const others = reductionsIn(exprsIn(given)).filter((other) => !joined.includes(other));
  if (nested.length + others.length === 0) return { definition: { ...given, reduction }, needs };

  const hoisted = new Map<Var, Expr>();
  for (const apart of new Set([...nested, ...others])) {
    // The reduction of a stage in a scan's cell stays in that cell.
    const axes = freeAxes(apart).filter((axis) => given.axes.includes(axis) || !isScanAxis(axis));
    const defaultName = `${options.name ?? options.defaultName ?? 'compute'}.reduced`;
    const { outputs } = defineStage(
      { axes, values: apart.results },
      { defaultName, trust: options.trust, tag: isOpaque(options.tag) ? OPAQUE : undefined },
    );
    for (const [result, read] of bind(
      apart.results,
      outputs.map((output) => output.at(...axes)),
    ))
      hoisted.set(result, read);
  }
  const definition = mapDefinition({ ...given, reduction }, substitution(hoisted));
  return { definition, needs };
}

function checkVariables(
  { axes, values, reduction, scatter }: Definition,
  owner: string,
  captured: readonly Var[] = [],
): void {
  const check = (exprs: readonly Expr[], known: readonly Var[]): void => {
    const stray = exprs
      .flatMap(({ vars }) => vars)
      .find((variable) => variable.kind !== 'size' && !known.includes(variable) && !captured.includes(variable));
    if (!stray) return;
    const advice = 'reduce over it, as in te.sum(…, axis), or use one of its own indices';
    throw new TopiError(
      'definition',
      `${owner} uses the axis ${quote(stray.name)}, which is not one of its own; ${advice}`,
    );
  };
  check(
    [...values, ...(scatter?.indices ?? [])],
    [...axes, ...(reduction?.results ?? []), ...(scatter ? [scatter.current] : [])],
  );
  if (reduction) check([reduction.where, ...reduction.sources], [...axes, ...reduction.axes]);
}

/** Checks a body as its author wrote it, and makes it a stage. */
export function defineStage(given: Definition, options: StageOptions): Compute {
  const { origin, tag: scopeTag } = currentScope();
  const name = origin?.node ?? options.name ?? options.defaultName ?? 'compute';
  const owner = `${origin ? 'node' : 'compute'} ${quote(name)}`;
  const placed = placeReductions(given, options);
  const cell = cellFor(placed.definition, owner);
  checkVariables(placed.definition, owner, cell?.axes);
  const { trust = 'none' } = options;
  const typed = assignIndexTypes(placed.definition, trust !== 'none');
  const { definition, requirements } = checkReads(
    typed.definition,
    owner,
    trust,
    cell !== undefined,
    options.safeReads,
  );
  const inOwner = ({ condition, message }: Requirement): Requirement => ({
    condition,
    message: [`${owner}: `, ...message],
  });
  // An operator's own label does not undo a scope that keeps it apart.
  const declaredTag = options.tag && isOpaque(scopeTag) ? `${OPAQUE},${options.tag}` : (options.tag ?? scopeTag);
  const stage = new Compute(definition, {
    name,
    origin,
    part: options.name === name ? undefined : options.name,
    gpuForm: options.gpuForm,
    start: options.start,
    declaredTag,
    widerTag: declaredTag === undefined ? undefined : widerTagOf(declaredTag, definition),
    requirements: [...[...(options.requirements ?? []), ...placed.needs, ...typed.needs].map(inOwner), ...requirements],
  });
  if (cell) joinCell(stage, cell);
  if (!admits(stage.tag, stage.inferredTag)) {
    const advice = `declare ${quote(stage.inferredTag)}, or leave the tag out`;
    throw new TopiError(
      'definition',
      `${owner} is tagged ${quote(stage.tag)}, but its body is ${stage.inferredTag}; ${advice}`,
    );
  }
  return stage;
}

/** An axis for each dimension of `S`, as the parameters of a function. */
export type Indices<S extends readonly DimLike[]> = { -readonly [K in keyof S]: Axis };

type Body<S extends readonly DimLike[], Result> = (...indices: Indices<S>) => Result;

/** `compute` in its two forms, taking `Options`. */
export interface ComputeFunction<Options> {
  <const S extends readonly DimLike[]>(shape: S, body: Body<S, ExprLike>, options?: Options): Tensor<OfRank<S, Expr>>;
  <const S extends readonly DimLike[], const V extends readonly ExprLike[]>(
    shape: S,
    body: Body<S, V>,
    options?: Options,
  ): OfRank<V, Tensor<OfRank<S, Expr>>>;
}

/** `compute` with the options that only the operator library and the front ends may use. */
export const computeStage = ((
  shape: readonly DimLike[],
  body: (...indices: Axis[]) => ExprLike | readonly ExprLike[],
  options: StageOptions = {},
) => {
  const axes = axesFor(toUnstoredShape(shape), body);
  if (body.length > axes.length) {
    throw new TopiError('definition', `the body takes ${body.length} indices, but the shape has rank ${axes.length}`);
  }
  // Only a user's body is watched for conditions that JavaScript has swallowed.
  const result = options.trust || options.safeReads ? body(...axes) : callBody(body, axes);
  const values = (Array.isArray(result) ? result : [result]).map((value) => bodyValue(value, options.dtype));
  if (values.length === 0) throw new TopiError('definition', 'a compute needs at least one value');
  const { outputs } = using(values, () => defineStage({ axes, values }, options));
  return Array.isArray(result) ? outputs : outputs[0];
}) as ComputeFunction<StageOptions>;

/**
 * Defines a tensor by a formula for its element at each index. A body that gives a list defines as many tensors, in
 * one stage. Every read is proved in bounds here or checked by the run.
 */
export const compute = ((shape: readonly DimLike[], body: () => ExprLike, options: ComputeOptions = {}) => {
  checkOptions('te.compute', options, COMPUTE_OPTIONS);
  return computeStage(shape, body, options);
}) as ComputeFunction<ComputeOptions>;

/** The options of a stage whose reads, lookups too, are in bounds by construction. */
export const TRUSTED = { trust: 'all' } as const;
