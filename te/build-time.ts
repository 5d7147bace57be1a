import { bytesOf, isInteger } from '../ir/dtype.ts';
import type { Expr } from '../ir/expr.ts';
import { loadsOf, nodesOf, postOrder } from '../ir/traverse.ts';
import { type Compute, exprsIn, producersOf, sizesOf } from './definition.ts';
import type { Tensor } from './tensor.ts';

// What is known at build time. Graph passes, rules and the pipeline must agree on it: a rule that expects its weights
// to be packed ahead is slow if they are then packed in every run.

/** A constant, or the placeholder for one in an assembled group. */
export const isWeight = ({ op }: Tensor): boolean =>
  op.kind === 'constant' || (op.kind === 'placeholder' && op.isConstant === true);

/** For a deferred constant, the tensor that it equals. */
export const formulaOf = ({ op }: Tensor): Tensor | undefined => (op.kind === 'constant' ? op.formula : undefined);

const UNPACKING: readonly string[] = ['shiftRight', 'pairShiftRight', 'floorDiv', 'truncDiv'];

/** Whether `exprs` take fields out of loaded integers, which then hold something narrower than their type. */
const unpacks = (exprs: readonly Expr[]): boolean =>
  nodesOf(exprs).some(
    (node) => node.kind === 'binary' && UNPACKING.includes(node.op) && node.a.touchesMemory && isInteger(node.dtype),
  );

const narrowest = new WeakMap<Compute, number>();

/** The bytes of an element of the narrowest constant behind `tensor`; 0 if it depends on an input or a symbol. */
function narrowestBehind(tensor: Tensor): number {
  const { op } = tensor;
  if (op.kind !== 'compute') return isWeight(tensor) ? bytesOf(tensor.dtype) : 0;
  const unseen = ({ inputs }: Compute): Compute[] => producersOf(inputs).filter((stage) => !narrowest.has(stage));
  for (const stage of narrowest.has(op) ? [] : postOrder([op], unseen)) {
    const widest = unpacks(exprsIn(stage.definition)) ? 1 : Infinity;
    const bytes = stage.inputs.reduce((least, input) => Math.min(least, narrowestBehind(input)), widest);
    narrowest.set(stage, bytes > 0 && sizesOf(stage.definition).length === 0 ? bytes : 0);
  }
  return narrowest.get(op) as number;
}

/** Whether `tensor` follows from constants alone. */
export const isKnownAtBuildTime = (tensor: Tensor): boolean => narrowestBehind(tensor) > 0;

/** Whether `tensor` is known, and would be stored no wider than its constants. Quantised and 16-bit weights stay narrow. */
export const isComputedAhead = (tensor: Tensor): boolean => narrowestBehind(tensor) >= bytesOf(tensor.dtype);

const followsFromConstants = (formula: Expr, leastBytes: number): boolean =>
  formula.vars.every((variable) => variable.kind === 'axis' && variable.extent.kind === 'const') &&
  loadsOf([formula]).every(({ source }) => narrowestBehind(source as Tensor) >= leastBytes);

// The same two tests, for all the values of a formula over axes.
export const isFormulaKnown = (formula: Expr): boolean => followsFromConstants(formula, 1);
export const isFormulaComputedAhead = (formula: Expr): boolean =>
  followsFromConstants(formula, bytesOf(formula.dtype)) && (bytesOf(formula.dtype) === 1 || !unpacks([formula]));
