import { withOperands } from '../../../ir/construct.ts';
import { isUnsigned } from '../../../ir/dtype.ts';
import { type Binary, type Expr, type Fault, type Load, type Unary, Value } from '../../../ir/expr.ts';
import { canFault, postOrder } from '../../../ir/traverse.ts';
import { atom, type Code, call } from '../../gpu/emit/code.ts';
import { type Evaluation, evaluateIn } from '../../gpu/emit/evaluation.ts';
import { braces } from '../../gpu/emit/lines.ts';
import { Identifiers, plainName } from '../../gpu/emit/names.ts';
import { legalizer } from '../passes/legalize.ts';
import { formulaFor, POLYNOMIALS } from './formulas.ts';
import { FUNCTIONS } from './functions.ts';
import { binaryCode, looseCode, unaryCode } from './operations.ts';
import { bitcastCode, castCode, literal, typeName } from './types.ts';

/** A long name is a path, whose end says the most. */
const MAX_NAME = 20;

/** No reserved word, built-in name or name of ours is one letter or ends with an underscore, so users' names are made so. */
function identifier(name: string): string {
  const plain = plainName(name.length > MAX_NAME ? name.slice(-MAX_NAME).replace(/^[a-z\d]*[^a-z\d](?=.)/i, '') : name);
  return plain.length > 1 ? `${plain}_` : plain;
}

export const wgslNames = (): Identifiers => new Identifiers(identifier, []);

/** What expressions need from the function that they stand in. */
export interface Surroundings {
  readonly names: Identifiers;
  readonly library: Library;
  /** Whether arithmetic need not round step by step. */
  readonly isLoose?: boolean;
  readonly element?: (load: Load, indices: readonly Code[]) => Code;
  readonly faultNumber?: (fault: Fault) => number;
}

/** The functions that the modules of one build may call. */
export class Library {
  readonly #sources = new Map(FUNCTIONS);

  /** The name of the function that computes `operation`, which is written now if it is new. */
  functionFor(operation: Unary | Binary): string {
    const name = `${operation.op}_${operation.a.dtype}`;
    if (this.#sources.has(name)) return name;
    const names = wgslNames();
    const operands = operation.operands.map(({ dtype }, i) => new Value('ab'[i], dtype));
    const parameters = operands.map((operand) => `${names.declare(operand)}: ${typeName(operand.dtype)}`);
    const formula = legalizer()(formulaFor(withOperands(operation, operands) as Unary | Binary));
    const isLoose = POLYNOMIALS.includes(operation.op);
    const { lines, results } = evaluation([formula], { names, library: this, isLoose });
    const result = isLoose ? call('rounded', results[0]) : results[0];
    const head = `fn ${name}(${parameters.join(', ')}) -> ${typeName(operation.dtype)}`;
    this.#sources.set(name, braces(head, [...lines, `return ${result.text};`]).join('\n'));
    return name;
  }

  /** The sources of all the functions that `code` needs. */
  neededBy(code: string): string[] {
    const calledIn = (source: string): string[] =>
      (source.replace(/\/\/.*/g, '').match(/\w+(?=\()/g) ?? []).flatMap((name) => this.#sources.get(name) ?? []);
    return postOrder(calledIn(code), calledIn);
  }
}

function nodeCode(
  expr: Expr,
  operands: readonly Code[],
  { names, library, isLoose, element, faultNumber }: Surroundings,
): Code {
  const [a, b, c] = operands;
  switch (expr.kind) {
    case 'const':
      return literal(expr.value, expr.dtype);
    case 'size':
    case 'axis':
    case 'value':
      return atom(names.of(expr));
    case 'unary':
      return unaryCode(expr, a) ?? call(library.functionFor(expr), a);
    case 'binary':
      return (
        (isLoose ? looseCode(expr, a, b) : undefined) ?? binaryCode(expr, a, b) ?? call(library.functionFor(expr), a, b)
      );
    case 'cast':
      return (expr.bitwise ? bitcastCode : castCode)(expr.a.dtype, expr.dtype, a);
    case 'select':
      return call('select', c, b, a);
    case 'load':
      return element?.(expr, operands) as Code;
    case 'fault': {
      const { dtype } = expr.index;
      const report = call(
        'report_fault',
        atom(`${faultNumber?.(expr)}u`),
        atom(`${!isUnsigned(dtype)}`),
        castCode(dtype, 'int64', a),
      );
      return castCode('int32', expr.dtype, report);
    }
    case 'ramp':
      throw new Error('only a copy may be a vector by now');
  }
}

/** The WGSL for `roots`. `fused` has the three operands of each sum that is to be a fused multiply-add. */
export function evaluation(
  roots: readonly Expr[],
  surroundings: Surroundings,
  fused: ReadonlyMap<Expr, readonly Expr[] | undefined> = new Map(),
): Evaluation {
  return evaluateIn(roots, {
    operandsOf: (expr) => fused.get(expr) ?? expr.operands,
    codeOf: (expr, operands) => (fused.get(expr) ? call('fma', ...operands) : nodeCode(expr, operands, surroundings)),
    // `select` evaluates both arms. For padding that costs less than a branch, and a load out of range is harmless.
    choice: (choice, condition, a, b) =>
      (choice.a.touchesMemory && choice.b.touchesMemory) || canFault(choice)
        ? undefined
        : call('select', b, a, condition),
    temporary: () => surroundings.names.temporary(),
    constant: (name, _, value) => `let ${name} = ${value};`,
    variable: (name, dtype) => `var ${name}: ${typeName(dtype)};`,
  });
}
