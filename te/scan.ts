import { simplify } from '../ir/arith/simplify.ts';
import { isConstant, load } from '../ir/construct.ts';
import type { DType } from '../ir/dtype.ts';
import type { Axis, Expr, ExprLike } from '../ir/expr.ts';
import { abridged } from '../ir/print-expr.ts';
import { type DimLike, toUnstoredShape } from '../ir/shape.ts';
import { bind, substitution } from '../ir/traverse.ts';
import { quote, TopiError } from '../support/errors.ts';
import { checkOptions } from '../support/options.ts';
import { interleave } from './cell/interleave.ts';
import { withCell } from './cell/membership.ts';
import { cellStagesOf, type Phase, phasesOf } from './cell/phases.ts';
import { type StatesBody, scanOfStates } from './cell/states.ts';
import { axesFor, bodyValue, computeStage, defineStage, type Indices, type StageOptions } from './compute.ts';
import { callBody } from './conditions.ts';
import { Compute, orderedAxesOf, type Recurrence } from './definition.ts';
import { type Facts, follows, guardsIn } from './guards.ts';
import { type OfRank, Tensor } from './tensor.ts';

export interface ScanOptions {
  readonly name?: string;
  /** The axis that the recurrence advances along, the first unless given; or several, nested in the order listed. */
  readonly axis?: number | readonly number[];
  /** Whether it runs from the last position to the first. A list has an entry for each of `axis`. */
  readonly reverse?: boolean | readonly boolean[];
}

interface LibraryOptions extends ScanOptions, Omit<StageOptions, 'dtype'> {
  /** Whether the states after the first only serve later steps, so that the first takes the scan's name. */
  readonly hasOneResult?: boolean;
  /** Whether it is known to read only earlier steps, so that no proof is needed. */
  readonly isCausal?: boolean;
}

/** `scan` in its two forms over one shape, taking `Options`. */
export interface ScanFunction<Options> {
  <const S extends readonly DimLike[]>(
    shape: S,
    body: (previous: Tensor, ...indices: Indices<S>) => ExprLike,
    options?: Options & { readonly dtype?: DType },
  ): Tensor<OfRank<S, Expr>>;
  <const S extends readonly DimLike[], const D extends readonly DType[]>(
    shape: S,
    body: (previous: OfRank<D, Tensor>, ...indices: Indices<S>) => readonly ExprLike[],
    options: Options & { readonly dtype: D },
  ): OfRank<D, Tensor<OfRank<S, Expr>>>;
}

/** `scan` with a shape for each state. */
export type StatesScanFunction = <const S extends readonly (readonly DimLike[])[]>(
  shapes: S,
  body: (previous: OfRank<S, Tensor>, step: Expr) => OfRank<S, Tensor | ExprLike>,
  options?: { readonly name?: string; readonly reverse?: boolean; readonly dtype?: DType | readonly DType[] },
) => OfRank<S, Tensor>;

/** The positions of a scan's axes, outermost first, and those of them that it takes backward. */
function orderOf(name: string, rank: number, { axis = 0, reverse = false }: ScanOptions): [number[], number[]] {
  const ordered = [axis].flat().map((given) => {
    if (Number.isInteger(given) && given >= -rank && given < rank) return (given + rank) % rank;
    throw new TopiError('shape', `scan ${quote(name)} has rank ${rank}, and no axis ${given}`);
  });
  if (ordered.length === 0 || new Set(ordered).size < ordered.length)
    throw new TopiError('shape', `scan ${quote(name)} has the axes [${axis}]; list one or more, each once`);
  const flags: readonly boolean[] = Array.isArray(reverse) ? reverse : ordered.map(() => reverse);
  if (flags.length !== ordered.length || flags.some((flag) => typeof flag !== 'boolean')) {
    const advice = `give true, false, or a list of ${ordered.length} of those`;
    throw new TopiError('usage', `scan ${quote(name)} cannot have reverse: ${JSON.stringify(reverse)}; ${advice}`);
  }
  return [ordered, ordered.filter((_, i) => flags[i])];
}

/** `indices` with those at the positions `backward` counted from the other end. */
const mirrored = (indices: readonly Expr[], axes: readonly Axis[], backward: readonly number[]): Expr[] =>
  indices.map((index, i) => (backward.includes(i) ? axes[i].extent.sub(1).sub(index) : index));

/** Refuses a phase that may read a state at the point being computed, or at a later one. */
function checkCausal({ definition, needed }: Phase, scan: Compute, name: string, backward: readonly number[]): void {
  const { axes, recurrence } = scan.definition;
  const ordered = orderedAxesOf(recurrence as Recurrence);
  if (ordered.some((axis) => isConstant(axes[axis].extent, 0))) return;
  const isEarlier = (indices: readonly Expr[], facts: Facts, [axis, ...inner] = ordered): boolean =>
    follows(indices[axis].lt(axes[axis]), facts) ||
    (inner.length > 0 && follows(indices[axis].le(axes[axis]), facts) && isEarlier(indices, facts, inner));
  for (const [read, cases] of guardsIn(definition, needed)) {
    if (read.kind !== 'load' || !recurrence?.previous.includes(read.source as Tensor)) continue;
    if (cases.every((facts) => isEarlier(read.indices, facts))) continue;
    const asWritten = substitution(bind(axes, mirrored(axes, axes, backward)));
    const position = mirrored(read.indices.map(asWritten), axes, backward);
    const [there, here] = [backward.length > 0 ? position.map(simplify) : position, axes].map((point) => {
      const list = ordered.map((axis) => abridged(point[axis])).join(', ');
      return ordered.length > 1 ? `(${list})` : list;
    });
    const cause = `reads its own result at ${there}, which is not ${backward.length > 0 ? 'computed ' : ''}before ${here}`;
    const advice = 'Read an earlier step, or guard the read with te.ifThenElse or a reducer\'s "where"';
    throw new TopiError('definition', `scan ${quote(name)} ${cause}. ${advice}`);
  }
}

/** `scan` with the stages of its cell merged into it. */
function withCellInside(scan: Compute, phases: readonly Phase[]): Compute {
  const { axes, recurrence } = scan.definition;
  const stages = cellStagesOf(scan);
  if (stages.length === 0) return scan;
  const labels = { ...scan.labels, requirements: [...stages, scan].flatMap(({ labels }) => labels.requirements ?? []) };
  if (phases.length > 1) return interleave(phases, axes, orderedAxesOf(recurrence as Recurrence), labels);
  return new Compute({ ...phases[0].definition, axes, recurrence }, labels);
}

/** `scan` with the options that only the operator library may use. A backward scan is a forward one between two flips. */
export const scanStage = ((
  dims: readonly DimLike[],
  body: (previous: Tensor | readonly Tensor[], ...indices: Expr[]) => ExprLike | readonly ExprLike[],
  {
    dtype = 'float32',
    hasOneResult,
    isCausal,
    ...options
  }: LibraryOptions & { readonly dtype?: DType | readonly DType[] } = {},
) => {
  const name = options.name ?? 'scan';
  const shape = toUnstoredShape(dims);
  const axes = axesFor(shape, body, 1);
  const [ordered, backward] = orderOf(name, axes.length, options);
  const [axis, ...innerAxes] = ordered;
  const isTuple = typeof dtype !== 'string';
  const previous = (isTuple ? dtype : [dtype]).map((type) => new Tensor(name, type, shape, { kind: 'previous' }));
  const flipped = (tensors: readonly Tensor[]): readonly Tensor[] =>
    backward.length === 0
      ? tensors
      : tensors.map((tensor, i) =>
          computeStage(shape, (...at) => load(tensor, mirrored(at, axes, backward)), {
            name: tensors.length > 1 ? `${name}.${i}` : name,
            trust: 'all',
          }),
        );
  const atStep = (...indices: Axis[]): ExprLike | readonly ExprLike[] =>
    body(isTuple ? flipped(previous) : flipped(previous)[0], ...mirrored(indices, axes, backward));
  const outerAxes = ordered.slice(0, -1).map((position) => axes[position]);
  const written = withCell({ name, axes, outerAxes }, previous, () => {
    const results = ['trust' in options ? atStep(...axes) : callBody(atStep, axes)].flat();
    if (results.length !== previous.length) {
      throw new TopiError(
        'definition',
        `scan ${quote(name)} gives ${results.length} values; list that many types in "dtype"`,
      );
    }
    const values = results.map((value, i) => bodyValue(value, previous[i].dtype));
    const recurrence = { axis, previous, hasOneResult, ...(innerAxes.length > 0 && { innerAxes }) };
    return defineStage(
      { axes, values, recurrence },
      { ...options, name: backward.length > 0 ? `${name}.steps` : name },
    );
  });
  const phases = phasesOf(written);
  for (const phase of isCausal ? [] : phases) checkCausal(phase, written, name, backward);
  const outputs = flipped(withCellInside(written, phases).outputs);
  return isTuple ? outputs : outputs[0];
}) as ScanFunction<LibraryOptions>;

/**
 * Defines a tensor by a recurrence. The body may read `previous`, the result itself, at earlier positions along the
 * scan's axes and at any position along the others, directly or through computes that it defines. A list of types in
 * `dtype` gives several results. So does a list of shapes, whose body gives a tensor for one step of each.
 */
export const scan = ((shape: readonly DimLike[], body: () => ExprLike, options: ScanOptions = {}) => {
  const hasShapes = Array.isArray(shape) && shape.length > 0 && shape.every(Array.isArray);
  checkOptions('te.scan', options, ['name', ...(hasShapes ? [] : ['axis']), 'reverse', 'dtype']);
  if (!hasShapes) return scanStage(shape, body, options);
  return scanOfStates(shape as DimLike[][], body as unknown as StatesBody, options, scanStage);
}) as ScanFunction<ScanOptions> & StatesScanFunction;
