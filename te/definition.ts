import { load } from '../ir/construct.ts';
import { pointsIn } from '../ir/estimate.ts';
import { type Axis, type Expr, freshId, type Size, type Value } from '../ir/expr.ts';
import type { Reducer } from '../ir/reducer.ts';
import type { Requirement } from '../ir/requirement.ts';
import { extentsOf, type Shape, sizesIn } from '../ir/shape.ts';
import { loadRewriter, loadsOf, postOrder } from '../ir/traverse.ts';
import { inferTag } from './infer-tag.ts';
import { type StepLayout, storedShape } from './step-layout.ts';
import { Tensor } from './tensor.ts';

export interface Reduction {
  readonly reducer: Reducer;
  readonly axes: readonly Axis[];
  /** The tuple that each point of `axes` contributes, in the accumulators' types. */
  readonly sources: readonly Expr[];
  /** Points where this is false contribute nothing, and their sources are not evaluated. */
  readonly where: Expr;
  /** How the stage's `values` refer to the reduced tuple. */
  readonly results: readonly Value[];
}

/** What makes a stage a scan. */
export interface Recurrence {
  /** The position in `axes` that it advances along. */
  readonly axis: number;
  /** The axes that it also takes in order within each step, outermost first. */
  readonly innerAxes?: readonly number[];
  /** A stand-in for each output. */
  readonly previous: readonly Tensor[];
  /** Whether the outputs after the first only serve later steps. */
  readonly hasOneResult?: boolean;
  /** One for each output, once a graph pass has chosen them. */
  readonly layouts?: readonly StepLayout[];
}

/** The positions of the axes that a scan takes in order, outermost first. */
export const orderedAxesOf = ({ axis, innerAxes = [] }: Recurrence): number[] => [axis, ...innerAxes];

/** What makes a stage a scatter: the output starts as `base`, and each point in turn replaces `current`, its element at `indices`. */
export interface Scatter {
  readonly base: Tensor;
  readonly indices: readonly Expr[];
  readonly current: Value;
}

/** The meaning of a stage: for each point of `axes`, reduce if there is a reduction, then give `values`. */
export interface Definition {
  readonly axes: readonly Axis[];
  /** One for each output. */
  readonly values: readonly Expr[];
  readonly reduction?: Reduction;
  readonly recurrence?: Recurrence;
  readonly scatter?: Scatter;
}

/** The node of the user's model that a stage came from. */
export interface Origin {
  readonly node: string;
  readonly operator: string;
  /** In a backward pass, the labels of a stage of the node that is being differentiated. */
  readonly forward?: Labels;
}

/** A gradient that is given, and does not follow from a stage's formula. */
export interface GradientRule {
  readonly inputs: readonly Tensor[];
  /** From the gradient of the stage's result to that of each input that has one. */
  readonly backward: (head: Tensor, result: Tensor, inputs: readonly Tensor[]) => readonly (Tensor | undefined)[];
}

/**
 * Links the stages of an operator whose algorithm suits a CPU to another that suits a GPU, and gives the same results.
 * `start` is the label of the last stage that both have.
 */
export interface GpuForm {
  readonly start: symbol;
  /** The stage's result, given the result of `start` and the stage as it now stands. */
  readonly define: (start: Tensor, stage: Compute) => Tensor;
}

/** A node that went into a constant at build time. */
export interface FoldedNode {
  readonly name: string;
  readonly operator: string;
  /** `scale` if weights were multiplied by its constants, and `constant` if all of it was computed. */
  readonly as: 'scale' | 'constant';
}

export interface Labels {
  readonly name: string;
  readonly origin?: Origin;
  /** The stage's own name, where it is one of several that are named after their node. */
  readonly part?: string;
  readonly declaredTag?: string;
  /** The declared tag, where it allows less fusion than the body as it was written. It outlasts rewrites of the body. */
  readonly widerTag?: 'injective' | 'opaque';
  readonly requirements?: readonly Requirement[];
  /** Set where the user forbids fusion across the output. */
  readonly isBoundary?: boolean;
  /** Set on a stage of constants that is to be computed at build time, however much larger than its inputs it is. */
  readonly isPrecomputed?: boolean;
  /** Set on the stage that multiplies weights by the constants of later nodes. */
  readonly scaledBy?: readonly FoldedNode[];
  readonly gradient?: GradientRule;
  /** Set on a backward pass's own copy of a stage, which must not be merged with the original. */
  readonly isRepeated?: boolean;
  /** Shared by the stages that a graph pass has prepared to be one kernel. */
  readonly kernel?: symbol;
  readonly gpuForm?: GpuForm;
  /** Set on the stage that a `gpuForm` starts from. */
  readonly start?: symbol;
}

/** One stage: a definition, with the tensors that it reads and gives. */
export class Compute {
  readonly kind = 'compute';
  readonly id: number = freshId();
  readonly definition: Definition;
  readonly labels: Labels;
  readonly shape: Shape;
  readonly outputs: readonly Tensor[];
  readonly inputs: readonly Tensor[];
  /** The narrowest generic tag that the body satisfies. */
  readonly inferredTag: string;

  constructor(definition: Definition, labels: Labels) {
    const { axes, values, recurrence, scatter } = definition;
    const isOnlyResult = (i: number): boolean => i === 0 && (values.length === 1 || recurrence?.hasOneResult === true);
    this.definition = definition;
    this.labels = labels;
    this.shape = scatter ? scatter.base.shape : extentsOf(axes);
    const shapeOf = (i: number): Shape =>
      recurrence?.layouts ? storedShape(recurrence.layouts[i], this.shape, recurrence.axis) : this.shape;
    this.outputs = values.map(
      ({ dtype }, i) => new Tensor(isOnlyResult(i) ? labels.name : `${labels.name}.${i}`, dtype, shapeOf(i), this),
    );
    const loads = loadsOf(exprsIn(definition));
    const read = loads.map(({ source }) => source as Tensor).filter(({ op }) => op.kind !== 'previous');
    this.inputs = [...new Set(scatter ? [scatter.base, ...read] : read)];
    this.inferredTag = inferTag(definition, loads);
  }

  get name(): string {
    return this.labels.name;
  }

  get tag(): string {
    return this.labels.declaredTag ?? this.inferredTag;
  }
}

/** The data axes, then the reduction axes. */
export const loopsOf = ({ axes, reduction }: Definition): Axis[] => [...axes, ...(reduction?.axes ?? [])];

/** The data axes in an order that their points may be taken in: first those that a scan advances along. */
export function inStepOrder({ axes, recurrence }: Pick<Definition, 'axes' | 'recurrence'>): Axis[] {
  return [...new Set([...(recurrence ? orderedAxesOf(recurrence) : []).map((position) => axes[position]), ...axes])];
}

/** The sizes in a definition's extents and formulas. */
export const sizesOf = (definition: Definition): Size[] =>
  sizesIn([...extentsOf(loopsOf(definition)), ...exprsIn(definition)]);

export function exprsIn({ values, reduction, scatter }: Definition): Expr[] {
  return [...(reduction ? [reduction.where, ...reduction.sources] : []), ...(scatter?.indices ?? []), ...values];
}

export function mapDefinition(definition: Definition, change: (expr: Expr) => Expr): Definition {
  const { values, reduction, scatter } = definition;
  const all = (exprs: readonly Expr[]): Expr[] => exprs.map((expr) => change(expr));
  return {
    ...definition,
    values: all(values),
    reduction: reduction && { ...reduction, sources: all(reduction.sources), where: change(reduction.where) },
    scatter: scatter && { ...scatter, indices: all(scatter.indices) },
  };
}

/** `definition` reading, in place of each tensor, the one that `replacement` gives for it. */
export function withInputs(definition: Definition, replacement: (tensor: Tensor) => Tensor): Definition {
  const redirect = loadRewriter(({ source }, indices) => load(replacement(source as Tensor), indices));
  const { scatter, ...rest } = mapDefinition(definition, redirect);
  return { ...rest, scatter: scatter && { ...scatter, base: replacement(scatter.base) } };
}

/** Whether each element is a formula of its own index, so that a reader can use the formula instead. */
export const isMap = ({ reduction, recurrence, scatter }: Definition): boolean => !reduction && !recurrence && !scatter;

/** Whether it is a scan or a scatter, whose steps run in order. */
export const isSequential = ({ recurrence, scatter }: Definition): boolean => Boolean(recurrence ?? scatter);

export const computeOf = (tensor: Tensor): Compute | undefined =>
  tensor.op.kind === 'compute' ? tensor.op : undefined;

export function producersOf(tensors: readonly Tensor[]): Compute[] {
  return tensors.map(({ op }) => op).filter((op) => op.kind === 'compute');
}

const repeatsLast = (a: Compute, b: Compute): number =>
  Number(a.labels.isRepeated ?? false) - Number(b.labels.isRepeated ?? false);

/** Every stage that `outputs` need, producers first. What a backward pass repeats comes just before it is read. */
export function stagesOf(outputs: readonly Tensor[]): Compute[] {
  return postOrder(producersOf(outputs), (stage) => producersOf(stage.inputs).sort(repeatsLast));
}

/** About how many points computing `tensor` visits, with all that it needs. */
export function workBehind(tensor: Tensor): number {
  return stagesOf([tensor]).reduce((total, { definition }) => total + pointsIn(loopsOf(definition)), 0);
}
