import { simplify } from '../ir/arith/simplify.ts';
import { isConstant } from '../ir/construct.ts';
import { estimateVolume, pointsIn } from '../ir/estimate.ts';
import type { Axis, Expr, Load } from '../ir/expr.ts';
import { bind, certainOperands, nodesOf, postOrder, substitution } from '../ir/traverse.ts';
import { quote } from '../support/errors.ts';
import { INJECTIVE, isInjective, isReduction } from '../tags/index.ts';
import { CONTRACTION, type ReadTag, STENCIL, type StageTag } from '../tags/refined.ts';
import { isKnownAtBuildTime } from '../te/build-time.ts';
import { type Compute, exprsIn, loopsOf } from '../te/definition.ts';
import { inferReadTag } from '../te/infer-tag.ts';
import { caseAxes, refinedTagOf } from '../te/patterns.ts';
import type { Tensor } from '../te/tensor.ts';

/** One stage's load of another. */
export interface Read {
  readonly producer: Compute;
  readonly indices: readonly Expr[];
  readonly tag: ReadTag;
  /** Whether a condition may skip it, as one piece of a concatenation is skipped for the others. */
  readonly isGuarded: boolean;
}

/** What fusion needs to know about a stage. */
export interface Facts {
  /** What the table goes by: `bodyTag`, unless a wider one was declared. */
  readonly tag: StageTag;
  readonly bodyTag: StageTag;
  readonly reads: readonly Read[];
  /** The data axes, then the reduction axes. */
  readonly loops: readonly Axis[];
  /** Estimates of its number of elements, and of the points of `loops`. */
  readonly volume: number;
  readonly points: number;
  /** The arithmetic at one point, in units of an addition. */
  readonly cost: number;
  readonly canFault: boolean;
  /** Whether it is a long table of formulas, which is cheap only in loops of its own shape. */
  readonly isUnrolledTransform: boolean;
}

const CHEAP_UNARY: readonly string[] = ['neg', 'abs', 'not', 'popcount', 'floor', 'ceil', 'trunc', 'round'];
const DIVISIONS: readonly string[] = ['div', 'sqrt', 'rsqrt', 'floorDiv', 'floorMod', 'truncDiv', 'truncMod'];

/** Arithmetic on indices alone is left out: most of it leaves the inner loop. */
export const isArithmetic = (expr: Expr): boolean =>
  (expr.kind === 'unary' || expr.kind === 'binary' || expr.kind === 'cast') &&
  (expr.touchesMemory ||
    expr.vars.some(({ kind }) => kind === 'value') ||
    (expr.dtype !== 'int32' && expr.dtype !== 'bool'));

function costOf(expr: Expr): number {
  if (!isArithmetic(expr)) return 0;
  if (expr.kind !== 'unary' && expr.kind !== 'binary') return 1;
  if (DIVISIONS.includes(expr.op)) return 4;
  if (expr.op === 'pow' || expr.op === 'atan2') return 32;
  return expr.kind === 'binary' || CHEAP_UNARY.includes(expr.op) ? 1 : 16;
}

const TABLE_COST = 16;

function derive(stage: Compute): Facts {
  const [{ reduction }, { widerTag }] = [stage.definition, stage.labels];
  const loops = loopsOf(stage.definition);
  const exprs = exprsIn(stage.definition);
  const nodes = nodesOf(exprs);
  const hasGuard = nodes.some((node) => node.kind === 'select' && node.lazy);
  const isFiltered = reduction !== undefined && !isConstant(reduction.where, 1);
  const certain = hasGuard && new Set(postOrder(exprs, certainOperands));
  const readOf = (load: Load): Read[] => {
    const { op } = load.source as Tensor;
    if (op.kind !== 'compute') return [];
    const tag = widerTag ? INJECTIVE : inferReadTag(load, loops);
    return [{ producer: op, indices: load.indices, tag, isGuarded: isFiltered || (certain && !certain.has(load)) }];
  };
  const bodyTag = refinedTagOf(stage);
  const cost = nodes.reduce((total, node) => total + costOf(node), 0);
  return {
    tag: widerTag ?? bodyTag,
    bodyTag,
    reads: nodes.flatMap((node) => (node.kind === 'load' ? readOf(node) : [])),
    loops,
    volume: estimateVolume(stage.shape),
    points: pointsIn(loops),
    cost,
    isUnrolledTransform: cost > TABLE_COST && caseAxes(stage.definition).size > 0,
    canFault: nodes.some(({ kind }) => kind === 'fault'),
  };
}

const known = new WeakMap<Compute, Facts>();

export function factsOf(stage: Compute): Facts {
  if (!known.has(stage)) known.set(stage, derive(stage));
  return known.get(stage) as Facts;
}

export const reduces = (stage: Compute): boolean => isReduction(stage.inferredTag);

export const isContraction = (stage: Compute): boolean => factsOf(stage).bodyTag === CONTRACTION;

/** Whether the table lets readers take the stage's formula. */
export const isInlinable = (stage: Compute): boolean => isInjective(factsOf(stage).tag);

/** Contractions and stencils get loops of their own, which the rest of their kernel must fit into. */
export const isAnchor = (stage: Compute): boolean => isContraction(stage) || factsOf(stage).bodyTag === STENCIL;

/** Unpacking a field, a zero point and a scale cost less than this, and a function such as `exp` does not. */
const WIDENING_COST = 16;

/** A cheap map of weights. It was not folded, so its result is larger than they are, and is better never stored. */
export const widensWeights = (stage: Compute): boolean =>
  isInlinable(stage) &&
  stage.inputs.length > 0 &&
  factsOf(stage).cost < WIDENING_COST &&
  isKnownAtBuildTime(stage.outputs[0]);

/** What `stages` read that they do not compute. */
export function outsideInputs(stages: readonly Compute[]): Tensor[] {
  const inside = new Set<Tensor['op']>(stages);
  return [...new Set(stages.flatMap(({ inputs }) => inputs))].filter(({ op }) => !inside.has(op));
}

/** `exprs`, which are in terms of the axes of `stage`, at the element `indices`. */
export function atElement(stage: Compute, exprs: readonly Expr[], indices: readonly Expr[]): Expr[] {
  const replace = substitution(bind(stage.definition.axes, indices));
  return exprs.map((expr) => simplify(replace(expr)));
}

/** The stage as the user knows it. */
export const nameOf = (stage: Compute): string => quote(stage.name);
