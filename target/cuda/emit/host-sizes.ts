import { isFloat, isInteger } from '../../../ir/dtype.ts';
import { type Cast, type Expr, isVar, type Size } from '../../../ir/expr.ts';
import { isComparison } from '../../../ir/operations.ts';
import { postOrder } from '../../../ir/traverse.ts';
import { atom, type Code, call, prefix } from '../../gpu/emit/code.ts';
import { Names } from './names.ts';
import {
  binaryCode,
  bitwiseCode,
  castCode,
  conditional,
  infix,
  literal,
  onHost,
  unaryCode,
  widened,
} from './operations.ts';

/** The names that the host's functions use for themselves. */
const HOST_NAMES = 'dims model inputs outputs output shape workspace arena stream status slots out bytes';

const HELPERS: Readonly<Record<string, string>> = {
  mul: 'size_mul',
  floorDiv: 'size_div',
  floorMod: 'size_mod',
  min: 'size_min',
  max: 'size_max',
  pow: 'size_pow',
  shiftLeft: 'size_shift_left',
  shiftRight: 'size_shift_right',
};

/** Expressions over sizes, as one host function evaluates them: in 64 bits, from its parameter `dims`. */
export class HostSizes {
  readonly #symbols: readonly Size[];
  readonly #names: Names;
  readonly #known = new Map<Expr, Code>();
  readonly #steps: string[] = [];
  /** What must stand before the expressions that were asked for. */
  readonly declarations: string[] = [];

  constructor(symbols: readonly Size[], reserved: readonly string[]) {
    this.#symbols = symbols;
    this.#names = new Names([...HOST_NAMES.split(' '), ...reserved]);
  }

  code(root: Expr): Code {
    const parts = (expr: Expr): readonly Expr[] =>
      this.#known.has(expr) ? [] : expr.kind === 'size' && expr.definition ? [expr.definition] : expr.operands;
    for (const expr of postOrder([root], parts)) {
      if (this.#known.has(expr)) continue;
      const operands = parts(expr).map((part) => this.#known.get(part) as Code);
      this.#known.set(expr, this.#nodeCode(expr, operands));
    }
    return this.#known.get(root) as Code;
  }

  /** The name for the variable of a loop of launches that stands inside `depth` others. */
  stepName(depth: number): string {
    this.#steps[depth] ??= this.#names.fresh('step');
    return this.#steps[depth];
  }

  text(expr: Expr): string {
    return this.code(expr).text;
  }

  #nodeCode(expr: Expr, [a, b, c]: readonly Code[]): Code {
    if (expr.kind === 'size') {
      const name = this.#names.fresh(expr.definition ? 'extent' : expr.name);
      this.declarations.push(`const int64_t ${name} = ${a?.text ?? `dims[${this.#symbols.indexOf(expr)}]`};`);
      return atom(name);
    }
    if (expr.kind === 'const')
      return literal(expr.value, expr.dtype === 'int64' && expr.value >= 0 ? 'int32' : expr.dtype);
    if (expr.kind === 'cast' && expr.a.dtype === 'int32' && expr.dtype === 'int64') return a;
    if (expr.kind === 'select') return conditional(a, b, c);
    if (expr.kind === 'cast') return hostCast(expr, a);
    if (expr.kind === 'unary') {
      if (expr.op === 'abs' && !isFloat(expr.dtype)) return call('size_max', a, prefix('-', a));
      return isInteger(expr.dtype) ? prefix(expr.op === 'neg' ? '-' : '~', a) : unaryCode(expr, a);
    }
    if (expr.kind !== 'binary') throw new Error(`${expr} is not a size`);
    if (expr.dtype === 'bool' || isFloat(expr.dtype) || isComparison(expr.op)) return binaryCode(expr, a, b, onHost);
    if (expr.op === 'and' || expr.op === 'or' || expr.op === 'xor') return bitwiseCode(expr.op, 'int64', a, b);
    if (expr.op === 'truncDiv' || expr.op === 'truncMod') {
      return conditional(infix('eq', b, atom('0')), atom('0'), infix(expr.op, a, b));
    }
    const cannotOverflow =
      expr.op === 'mul' && isVar(expr.a) && !(expr.a as Size).definition && expr.b.kind === 'const';
    return HELPERS[expr.op] && !cannotOverflow ? call(HELPERS[expr.op], a, b) : infix(expr.op, a, b);
  }
}

/** Every integer is an `int64_t` here. */
function hostCast(cast: Cast, a: Code): Code {
  if (!isInteger(cast.dtype)) return castCode(cast, a);
  return isFloat(cast.a.dtype) ? call('size_of', widened(cast.a.dtype, a)) : call('int64_t', a);
}
