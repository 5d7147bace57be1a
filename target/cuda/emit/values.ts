import type { Expr, Fault, Source, Var } from '../../../ir/expr.ts';
import { atom, type Code, call } from '../../gpu/emit/code.ts';
import { type Evaluation, evaluateIn } from '../../gpu/emit/evaluation.ts';
import {
  binaryCode,
  castCode,
  conditional,
  infix,
  literal,
  multiplyAddCode,
  typeName,
  unaryCode,
} from './operations.ts';

/** What expressions need from the kernel that they stand in. */
export interface Surroundings {
  nameOf(named: Var | Source): string;
  /** The parameter that stands for the divisor of `division`, if it has one. */
  divisorName(division: Expr): string | undefined;
  /** An unused name for a value. */
  temporary(): string;
  faultCode(fault: Fault): number;
}

/** An element of a buffer. */
function elementCode(name: string, indices: readonly Code[]): Code {
  return atom(name + indices.map(({ text }) => `[${text}]`).join(''));
}

/** The C++ for `roots`. `fused` has the three operands of each sum that is to be a fused multiply-add. */
export function evaluation(
  roots: readonly Expr[],
  surroundings: Surroundings,
  fused: ReadonlyMap<Expr, readonly Expr[] | undefined> = new Map(),
): Evaluation {
  return evaluateIn(roots, {
    operandsOf: (expr) =>
      fused.get(expr) ?? (surroundings.divisorName(expr) ? expr.operands.slice(0, 1) : expr.operands),
    codeOf: (expr, operands) =>
      fused.get(expr) ? multiplyAddCode(expr.dtype, operands) : nodeCode(expr, operands, surroundings),
    choice: (_, condition, a, b) => conditional(condition, a, b),
    temporary: () => surroundings.temporary(),
    constant: (name, dtype, value) => `const ${typeName(dtype)} ${name} = ${value};`,
    variable: (name, dtype) => `${typeName(dtype)} ${name};`,
  });
}

function nodeCode(expr: Expr, operands: readonly Code[], surroundings: Surroundings): Code {
  const [a, b, c] = operands;
  switch (expr.kind) {
    case 'const':
      return literal(expr.value, expr.dtype);
    case 'size':
    case 'axis':
    case 'value':
      return atom(surroundings.nameOf(expr));
    case 'unary':
      return unaryCode(expr, a);
    case 'binary': {
      const divisor = surroundings.divisorName(expr);
      return divisor ? infix(expr.op, a, atom(divisor)) : binaryCode(expr, a, b);
    }
    case 'cast':
      return castCode(expr, a);
    case 'select':
      return conditional(a, b, c);
    case 'load':
      return elementCode(surroundings.nameOf(expr.source), operands);
    case 'fault': {
      const report = atom(`report_fault(fault, ${surroundings.faultCode(expr)}, ${a.text})`);
      return expr.dtype === 'int32' ? report : call(typeName(expr.dtype), call('float', report));
    }
    case 'ramp':
      throw new Error('only a copy may be a vector by now');
  }
}
