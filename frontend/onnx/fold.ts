import { withoutRequirements } from '../../graph/requirements.ts';
import { constant, constantOf, fault, int, isConstant, load } from '../../ir/construct.ts';
import { elementCount, isInteger, type Scalar } from '../../ir/dtype.ts';
import type { Expr, Var } from '../../ir/expr.ts';
import { combine } from '../../ir/reducer.ts';
import { packElements, scalarsOf } from '../../ir/scalar.ts';
import {
  extentsOf,
  flatIndex,
  type Shape,
  sizesIn,
  sizesNeeded,
  staticShape,
  symbolsIn,
  unflatten,
} from '../../ir/shape.ts';
import { bind, canFault, postOrder, rewriter, substitute } from '../../ir/traverse.ts';
import { constantsFor, readOption } from '../../support/advice.ts';
import { quote, TopiError } from '../../support/errors.ts';
import { NeedError, type Needs } from '../../support/needs.ts';
import { bodyOf, freeIn } from '../../te/control.ts';
import { type Compute, computeOf, isMap, type Reduction, sizesOf, stagesOf, workBehind } from '../../te/definition.ts';
import { noteTakenIn } from '../../te/gradient/literals.ts';
import { evaluateTensors } from '../../te/reference/evaluate.ts';
import { soleElement } from '../../te/size-of.ts';
import { constant as constantTensor } from '../../te/sources.ts';
import type { Tensor } from '../../te/tensor.ts';
import { foldOperation } from './size-arithmetic.ts';

// Shape arithmetic has no converters of its own. It is imported like any other computation, and where an operator
// needs the result at build time, the stages that give it are evaluated here, with sizes left as symbols.

/** What the values of a tensor depend on. Each includes the ones before it. */
const CONSTANTS = 0;
const SIZES = 1;
const INPUTS = 2;

/** The most elements that a list of extents, axes or pads has in practice. */
const SHORT_LIST = 64;
const MAX_LIST = 100_000;
const MAX_FILTERED = 4096;
const MAX_WORK = 2 ** 24;
const MAX_DEPTH = 200;

const dependences = new WeakMap<Tensor, number>();
const evaluated = new WeakMap<Tensor, ArrayLike<Scalar>>();
const elements = new WeakMap<Tensor, Map<Expr, Expr>>();

function dependence(root: Tensor): number {
  const unvisited = (tensor: Tensor): readonly Tensor[] =>
    dependences.has(tensor) ? [] : (computeOf(tensor)?.inputs ?? []);
  for (const tensor of postOrder([root], unvisited)) {
    const { op } = tensor;
    if (dependences.has(tensor)) continue;
    const usesSizes = op.kind === 'compute' && sizesOf(op.definition).length > 0;
    const own = op.kind === 'placeholder' ? INPUTS : usesSizes ? SIZES : CONSTANTS;
    dependences.set(
      tensor,
      unvisited(tensor).reduce((most, input) => Math.max(most, dependences.get(input) ?? INPUTS), own),
    );
  }
  return dependences.get(root) ?? INPUTS;
}

/** Whether the values of `tensor` are the same in every run. */
const isFixed = (tensor: Tensor): boolean => dependence(tensor) === CONSTANTS;

/** Whether only a run can know the values of `tensor`. */
export const needsRun = (tensor: Tensor): boolean => dependence(tensor) === INPUTS;

/** The elements of a tensor that depends on constants alone, unless they would take too long to compute. */
function constantElements(tensor: Tensor): ArrayLike<Scalar> | undefined {
  if (!evaluated.has(tensor)) {
    if (workBehind(tensor) > MAX_WORK) return undefined;
    evaluated.set(
      tensor,
      scalarsOf(tensor.op.kind === 'constant' ? tensor.op.value : evaluateTensors(withoutRequirements([tensor]))[0]),
    );
  }
  return evaluated.get(tensor);
}

/** `tensor`, or the constant that it equals if it is one element that is computed from constants. */
export function foldedIfSingle(tensor: Tensor): Tensor {
  const isSingle = computeOf(tensor) && isFixed(tensor) && tensor.shape.every((dim) => isConstant(dim, 1));
  const values = isSingle ? constantElements(tensor) : undefined;
  if (!values) return tensor;
  return constantTensor(packElements(tensor.dtype, Array(tensor.rank).fill(1), [values[0]]), { name: tensor.name });
}

/** `results` as constants, if `operands` are short lists of constants. Then the results' shapes are known too. */
export function foldedResults(operands: readonly Tensor[], results: readonly Tensor[]): readonly Tensor[] {
  const isShort = ({ shape }: Tensor): boolean => elementCount(staticShape(shape) ?? [Infinity]) <= MAX_FILTERED;
  if (!operands.every((operand) => isFixed(operand) && isShort(operand) && constantElements(operand))) return results;
  for (const operand of operands) noteTakenIn(operand);
  return evaluateTensors(results).map((value, i) => constantTensor(value, { name: results[i].name }));
}

/** Every index of a shape that is known and has at most `limit` elements. */
function pointsOf(shape: Shape, limit: number): Expr[][] | undefined {
  const extents = staticShape(shape);
  if (!extents || elementCount(extents) > limit) return undefined;
  return Array.from({ length: elementCount(extents) }, (_, position) => unflatten(int(position), shape));
}

type Fold = (expr: Expr) => Expr;

function unrolled({ reducer, axes, sources, where }: Reduction, fold: Fold): readonly Expr[] | undefined {
  const extents = extentsOf(axes);
  const points = isConstant(where, 1) ? pointsOf(extents, SHORT_LIST) : undefined;
  return points?.reduce((total: readonly Expr[], point) => {
    const terms = sources.map((source) => substitute(source, bind(axes, point)));
    return combine(reducer, total, terms).map(fold);
  }, reducer.identity);
}

function inlined(stage: Compute, output: number, indices: readonly Expr[], depth: number): Expr | undefined {
  const { axes, values, reduction } = stage.definition;
  if (depth > MAX_DEPTH || !isMap({ ...stage.definition, reduction: undefined })) return undefined;
  const rewrite = rewriter({
    after: (expr, operands) =>
      expr.kind === 'load' ? elementAt(expr.source as Tensor, operands, depth + 1) : foldOperation(expr, operands),
  });
  const fold: Fold = (expr) => rewrite(substitute(expr, bind(axes, indices)));
  const results = reduction ? unrolled(reduction, fold) : [];
  return results && fold(substitute(values[output], bind(reduction?.results ?? [], results)));
}

/** A list of extents may mix known ones with some that a run computes. Anything else that needs a run is left to it. */
const isWorthInlining = (tensor: Tensor): boolean =>
  !needsRun(tensor) ||
  (isInteger(tensor.dtype) &&
    !computeOf(tensor)?.definition.reduction &&
    pointsOf(tensor.shape, SHORT_LIST) !== undefined);

/** One element in terms of numbers and sizes. One that cannot be expressed so is left as a load. */
function elementAt(tensor: Tensor, indices: readonly Expr[], depth: number): Expr {
  // The arm of a choice that is not taken may read anywhere.
  const isOutside = indices.some((index, i) => isConstant(index.lt(0).or(index.ge(tensor.shape[i])), 1));
  if (isOutside) return fault('out of range', tensor.dtype, int(0));
  const read = load(tensor, indices);
  const position = isFixed(tensor) ? constantOf(flatIndex(indices, tensor.shape)) : undefined;
  const value = position === undefined ? undefined : constantElements(tensor)?.[position];
  if (value !== undefined) return constant(value, tensor.dtype);

  const stage = isWorthInlining(tensor) ? computeOf(tensor) : undefined;
  const known = elements.get(tensor) ?? new Map<Expr, Expr>();
  const element = known.get(read) ?? (stage && inlined(stage, stage.outputs.indexOf(tensor), indices, depth)) ?? read;
  elements.set(tensor, known.set(read, element));
  return element;
}

function needsSizes(sizes: readonly Var[]): TopiError {
  const late = symbolsIn(sizes).find(({ isLate }) => isLate);
  if (late)
    return new NeedError(
      'unsupported',
      `must be known at build time, and depends on ${quote(late.name)}, a size that the run finds`,
      {},
    );
  const names = symbolsIn(sizes).map(({ name }) => quote(name));
  const advice = `fix ${names.length === 1 ? 'it' : 'them'} with ${readOption('dims')}, or with ${readOption('shapes')}`;
  return new NeedError(
    'unsupported',
    `must be known at build time, and depends on the size of ${names.join(' and ')}; ${advice}`,
    sizesNeeded(sizes),
  );
}

/** The inputs that the values of `tensor` depend on. */
export const valuesNeeded = (tensor: Tensor): Required<Pick<Needs, 'values'>> => ({
  values: freeIn(bodyOf([tensor])).tensors.map(({ name }) => name),
});

function needsInputs(tensor: Tensor): TopiError {
  const { values } = valuesNeeded(tensor);
  const [names, option] = [values.map(quote).join(' and '), constantsFor(values)];
  return new NeedError(
    'unsupported',
    `must be known at build time, and depends on the values of the input ${names}; give them with ${option}`,
    { values },
  );
}

/** The elements of a tensor in row-major order, in terms of numbers and sizes. */
export interface Folded {
  readonly elements: Expr[];
  /** What the sizes must satisfy for the lookups behind them to be in range. */
  readonly conditions: readonly Expr[];
}

/** Computes `tensor` at build time. Throws if that needs a run. */
export function folded(tensor: Tensor): Folded {
  if (needsRun(tensor)) throw needsInputs(tensor);
  const conditions: Expr[] = [];
  const unguarded = rewriter({
    before: (expr) => (expr.touchesMemory ? undefined : expr),
    after: (expr, operands) => {
      if (expr.kind !== 'select' || expr.b.kind !== 'fault' || operands[0].touchesMemory)
        return foldOperation(expr, operands);
      conditions.push(operands[0]);
      return operands[1];
    },
  });
  const list = pointsOf(tensor.shape, MAX_LIST)?.map((point) => unguarded(elementAt(tensor, point, 0)));
  if (list?.some(canFault)) throw new TopiError('bounds', 'is computed with an index that is out of range');
  if (list?.every((element) => !element.touchesMemory)) return { elements: list, conditions };
  if (isFixed(tensor)) throw new TopiError('limit', 'is too large to compute while the model is read');
  throw needsSizes(stagesOf([tensor]).flatMap(({ definition }) => sizesOf(definition)));
}

/** Like `folded`, but an element that needs a run is a load. Of several copies of one value, each is a load of the first. */
export function foldedOrLoaded(tensor: Tensor): Folded {
  if (!needsRun(tensor)) return folded(tensor);
  const points = pointsOf(tensor.shape, SHORT_LIST);
  if (!points) {
    const message = `must have a length that is known at build time, and is ${tensor}`;
    throw new NeedError('unsupported', message, sizesNeeded(tensor.shape));
  }
  const isPlain = (element: Expr): boolean =>
    !element.touchesMemory || (element.kind === 'load' && element.indices.every(({ kind }) => kind === 'const'));
  const list = points.map((point) => [elementAt(tensor, point, 0), load(tensor, point)]);
  return { elements: list.map(([inlined, read]) => (isPlain(inlined) ? inlined : read)), conditions: [] };
}

/** The one element of a tensor, in terms of numbers and sizes if it can be. */
export function soleValue(tensor: Tensor): Expr {
  const read = soleElement(tensor, 'the condition of its body');
  const element = elementAt(
    tensor,
    tensor.shape.map(() => int(0)),
    0,
  );
  return element.touchesMemory ? read : element;
}

/** The values of folded elements. Throws if one depends on a size. */
export function numbersIn(list: readonly Expr[]): number[] {
  const open = list.filter(({ kind }) => kind !== 'const');
  if (open.length > 0) throw needsSizes(sizesIn(open));
  return list.map((element) => constantOf(element) as number);
}

/** `tensor`, or the constant that it equals although it is computed from sizes, as the known part of a shape is. */
export function settled(tensor: Tensor): Tensor {
  const points = dependence(tensor) === SIZES ? pointsOf(tensor.shape, SHORT_LIST) : undefined;
  const list = points?.map((point) => elementAt(tensor, point, 0));
  if (!list?.every((element) => element.kind === 'const')) return tensor;
  const values = list.map(({ value }) => value);
  return constantTensor(packElements(tensor.dtype, staticShape(tensor.shape) as number[], values), {
    name: tensor.name,
  });
}
