import type { Expr } from '../../ir/expr.ts';
import type { Tensor } from '../../te/tensor.ts';
import { type Operand, operator } from '../operator.ts';
import { mapElements } from './stage.ts';

/** Defines an operator that is one operation on each element. */
export function unaryOperator(name: string, formula: (x: Expr) => Expr): (x: Operand) => Tensor {
  return operator(name, { operands: ['x'] }, (x) => mapElements([x], formula));
}

/** Defines an operator that is one operation on each pair of elements of two broadcast tensors. */
export function binaryOperator(name: string, formula: (a: Expr, b: Expr) => Expr): (a: Operand, b: Operand) => Tensor {
  return operator(name, { operands: ['a', 'b'] }, (a, b) => mapElements([a, b], formula));
}
