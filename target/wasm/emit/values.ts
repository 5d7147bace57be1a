import { intervalOf } from '../../../ir/arith/simplify.ts';
import { constant, constantOf } from '../../../ir/construct.ts';
import { bytesOf, type DType, isFloat, isInteger } from '../../../ir/dtype.ts';
import type { Binary, Cast, Expr, Fault, Load, Ramp, Select, Unary, Var } from '../../../ir/expr.ts';
import { certainOperands, postOrder } from '../../../ir/traverse.ts';
import { isCalled } from '../passes/share-functions.ts';
import { type Code, type Ref, type Reusable, scalarType, type WasmType } from './code.ts';
import {
  ACTIVE,
  constantRegister,
  type KeptVector,
  keepVector,
  laneType,
  registerCount,
  runsOf,
  shapeOf,
  signedType,
  splat,
  times,
  useVector,
  type Vector,
} from './lanes.ts';
import { type UsualLookup, usualLookup } from './lookups.ts';
import { quadDotAdd } from './packed.ts';
import { scalarBinary, scalarBitcast, scalarCast, scalarConstant, scalarUnary } from './scalar.ts';
import type { Scopes } from './scopes.ts';
import { resizeMask } from './shuffles.ts';
import { vectorBinary, vectorCast, vectorSelect, vectorUnary } from './vector.ts';

/** What expressions need from the rest of the function. */
export interface Surroundings {
  readonly variable: (variable: Var) => Ref;
  /** A load in lanes of `to`, which is its own type or, for narrow integers in memory, a wider one. */
  readonly load: (load: Load, to: DType) => Vector;
  /** A scalar load in every lane, if one instruction can do that. */
  readonly loadSplat: (load: Load) => Ref | undefined;
  /** Whether a load only names a local. */
  readonly isRegister: (load: Load) => boolean;
  /** Reports a fault, given the value of its index. */
  readonly fault: (fault: Fault, index: Vector) => void;
  /** The function `unary` of one register or scalar, which was not expanded in place. */
  readonly call: (unary: Unary, operand: Ref) => Ref;
  /** How many statements and operations use an expression. */
  readonly usesOf: (expr: Expr) => number;
}

const isProduct = (expr: Expr): expr is Binary => expr.kind === 'binary' && expr.op === 'mul';
const isWord = (expr: Expr): boolean =>
  expr.kind === 'const' ? expr.value < 2 ** 32 : expr.kind === 'cast' && expr.a.dtype === 'uint32';
const typeOf = (expr: Expr): WasmType => (expr.lanes > 1 ? 'v128' : scalarType(expr.dtype));

/** The locals in which the arms of a choice leave its value. */
interface Result {
  readonly get: () => Vector;
  readonly set: (value: Vector) => void;
}

/** A longer chain of operations is cut by a local, which bounds the recursion here and in binaryen. */
const MAX_TREE_HEIGHT = 48;

const hasNoBits = (expr: Expr): boolean => expr.kind === 'const' && Object.is(Number(expr.value), 0);

/** Turns expressions into instructions. */
export class Values {
  readonly #code: Code;
  readonly #scopes: Scopes;
  readonly #outside: Surroundings;

  constructor(code: Code, scopes: Scopes, outside: Surroundings) {
    this.#code = code;
    this.#scopes = scopes;
    this.#outside = outside;
  }

  scalar(expr: Expr): Ref {
    return this.#value(expr)[0];
  }

  /** A scalar that is worth a local, however often it is used. */
  kept(expr: Expr): Reusable {
    return this.#keep(expr)[0];
  }

  /** `expr` in `lanes` lanes, or as a scalar for one lane. A `bool` becomes a mask for lanes of `dtype`. */
  spread(expr: Expr, lanes: number, dtype: DType = laneType(expr)): Vector {
    if (lanes === 1) return this.#value(expr);
    if (expr.lanes > 1) return resizeMask(this.#code, this.#value(expr), lanes, laneType(expr), dtype);
    const [register] =
      this.#scopes.recall('splat', expr) ??
      this.#place('splat', expr, () => keepVector(this.#code, [this.#splat(expr)]));
    return times(registerCount(lanes, dtype), () => register());
  }

  /** Evaluates the lower parts of a very deep expression first. */
  prepare(root: Expr): void {
    const isPending = (expr: Expr): boolean => expr.operands.length > 0 && !this.#scopes.recall('value', expr);
    const children = (expr: Expr): readonly Expr[] =>
      (expr.kind === 'load' ? [] : certainOperands(expr)).filter(isPending);
    const heights = new Map<Expr, number>();
    for (const expr of postOrder([root], children)) {
      const height = 1 + Math.max(0, ...expr.operands.map((operand) => heights.get(operand) ?? 0));
      if (height >= MAX_TREE_HEIGHT) this.#keep(expr);
      else heights.set(expr, height);
    }
  }

  /** The lanes of `condition` that hold and are active, and whether there is any. */
  activeLanes(condition: Expr, lanes: number): { mask: KeptVector; any: Ref } {
    const code = this.#code;
    const outer = this.#scopes.mask;
    const mask = this.spread(condition, lanes, ACTIVE).map((register, i) => {
      const isReal = times(4, (lane) => (4 * i + lane < lanes ? -1 : 0));
      const limit = outer ? outer[i]() : isReal.includes(0) ? constantRegister(code, isReal, 'int32') : undefined;
      return code.keep(limit === undefined ? register : code.op('v128.and', register, limit), 'v128');
    });
    const union = useVector(mask).reduce((a, b) => code.op('v128.or', a, b));
    return { mask, any: code.op('v128.any_true', union) };
  }

  #place(table: 'value' | 'splat', expr: Expr, compute: () => KeptVector): KeptVector {
    return this.#scopes.at(this.#scopes.placeFor(expr, table === 'splat' || expr.lanes > 1), () => {
      const value = compute();
      this.#scopes.remember(table, expr, value);
      return value;
    });
  }

  #keep(expr: Expr): KeptVector {
    const compute = (): KeptVector => this.#compute(expr).map((part) => this.#code.keep(part, typeOf(expr)));
    return this.#scopes.recall('value', expr) ?? this.#place('value', expr, compute);
  }

  #isInline(expr: Expr): boolean {
    if (expr.operands.length === 0 || (expr.kind === 'load' && this.#outside.isRegister(expr))) return true;
    return (
      this.#outside.usesOf(expr) <= 1 &&
      !this.#scopes.recall('value', expr) &&
      this.#scopes.placeFor(expr) === this.#scopes.depth
    );
  }

  #value(expr: Expr): Vector {
    return this.#isInline(expr) ? this.#compute(expr) : useVector(this.#keep(expr));
  }

  #splat(expr: Expr): Ref {
    if (expr.kind === 'const') return constantRegister(this.#code, [expr.value], expr.dtype);
    return (
      (expr.kind === 'load' ? this.#outside.loadSplat(expr) : undefined) ??
      splat(this.#code, this.scalar(expr), expr.dtype)
    );
  }

  /** Applies `operation` to each register of the `operands` of `expr`, whose lanes are as wide as its own. */
  #each(expr: Expr, operands: readonly Expr[], operation: (...registers: Ref[]) => Ref): Vector {
    const vectors = operands.map((operand) => this.spread(operand, expr.lanes, laneType(expr)));
    return vectors[0].map((_, i) => operation(...vectors.map((vector) => vector[i])));
  }

  #compute(expr: Expr): Vector {
    const code = this.#code;
    const { dtype, lanes } = expr;
    switch (expr.kind) {
      case 'const':
        return [scalarConstant(code, expr.value, dtype)];
      case 'size':
      case 'axis':
      case 'value':
        return [this.#outside.variable(expr)];
      case 'unary':
        return this.#each(expr, expr.operands, (a) => {
          if (isCalled(expr)) return this.#outside.call(expr, a);
          return lanes > 1 ? vectorUnary(code, expr.op, laneType(expr), a) : scalarUnary(code, expr.op, dtype, a);
        });
      case 'binary':
        return this.#binary(expr);
      case 'cast':
        if (lanes > 1) return this.#vectorCast(expr);
        return [(expr.bitwise ? scalarBitcast : scalarCast)(code, expr.a.dtype, dtype, this.scalar(expr.a))];
      case 'select':
        return expr.lazy ? this.#branch(expr) : this.#select(expr);
      case 'load':
        return this.#outside.load(expr, dtype);
      case 'fault':
        this.#outside.fault(expr, this.#value(expr.index));
        return this.spread(constant(0, dtype), lanes);
      case 'ramp':
        return this.#ramp(expr);
    }
  }

  /** A choice of vectors takes three instructions on x86, and one if either arm is zero. */
  #select(expr: Select): Vector {
    const code = this.#code;
    const { condition, a, b, lanes } = expr;
    if (lanes === 1) return this.#each(expr, expr.operands, (test, a, b) => code.module.select(test, a, b));
    if (hasNoBits(b)) return this.#each(expr, [a, condition], (x, mask) => code.op('v128.and', x, mask));
    if (hasNoBits(a)) return this.#each(expr, [b, condition], (x, mask) => code.op('v128.andnot', x, mask));
    return this.#each(expr, expr.operands, (mask, a, b) => vectorSelect(code, mask, a, b));
  }

  #vectorCast(expr: Cast): Vector {
    const code = this.#code;
    const { a, dtype, bitwise } = expr;
    if (bitwise) return this.#value(a);
    if (dtype === 'bool')
      return this.#each(expr, [a, constant(0, a.dtype)], (x, zero) => vectorBinary(code, 'ne', a.dtype, x, zero));
    if (a.dtype === 'bool') return this.#each(expr, [a, constant(1, dtype)], (x, one) => code.op('v128.and', x, one));
    const wider = signedType(Math.min(4, bytesOf(dtype)));
    const widensOnLoad =
      a.kind === 'load' &&
      isInteger(a.dtype) &&
      bytesOf(a.dtype) < bytesOf(wider) &&
      !this.#outside.isRegister(a) &&
      this.#isInline(a);
    return widensOnLoad
      ? vectorCast(code, expr, wider, this.#outside.load(a, wider))
      : vectorCast(code, expr, a.dtype, this.#value(a));
  }

  #binary(expr: Binary): Vector {
    const code = this.#code;
    const { op, lanes } = expr;
    const { dtype } = expr.a;
    const product = code.dialect.relaxed && op === 'add' && isFloat(dtype) && [expr.b, expr.a].find(isProduct);
    if (product) return this.#multiplyAdd(expr, product, product === expr.b ? expr.a : expr.b);
    const dot = op === 'add' && lanes > 1 && expr.b;
    if (dot && dot.kind === 'binary' && dot.op === 'quadDot' && this.#outside.usesOf(dot) === 1)
      return this.#each(expr, [dot.a, dot.b, expr.a], (x, y, sum) => quadDotAdd(code, x, y, sum));
    const swaps = (op === 'min' || op === 'max') && expr.a.kind === 'const';
    const [a, b] = swaps ? [expr.b, expr.a] : [expr.a, expr.b];
    if (lanes === 1)
      return [this.#indexDivision(expr) ?? scalarBinary(code, op, dtype, this.scalar(a), this.scalar(b))];
    if (op === 'mul' && a.dtype === 'uint64' && isWord(a) && isWord(b)) return this.#longProduct(expr);
    const [type, known] = [dtype === 'bool' ? laneType(expr) : dtype, b.kind === 'const' ? b.value : undefined];
    return this.#each(expr, [a, b], (x, y) => vectorBinary(code, op, type, x, y, known));
  }

  /** The 64-bit product of 32-bit numbers, which costs a third of one of 64-bit numbers. */
  #longProduct({ operands, lanes }: Binary): Vector {
    const code = this.#code;
    const words = operands.map((operand) => (operand.kind === 'cast' ? operand.a : operand.cast('uint32')));
    const [a, b] = words.map((word) => keepVector(code, this.spread(word, lanes)));
    return times(registerCount(lanes, 'uint64'), (i) =>
      code.op(`i64x2.extmul_${i % 2 ? 'high' : 'low'}_i32x4_u`, a[i >> 1](), b[i >> 1]()),
    );
  }

  /** Scalars pass through a vector, which alone has the instruction, so that both round alike. */
  #multiplyAdd(sum: Binary, product: Binary, addend: Expr): Vector {
    const code = this.#code;
    const { dtype } = product;
    if (this.#outside.usesOf(product) > 1) for (const factor of product.operands) this.#keep(factor);
    const terms = [product.a, product.b, addend];
    if (sum.lanes > 1) return this.#each(sum, terms, (x, y, z) => code.multiplyAdd(dtype, x, y, z));
    const [x, y, z] = terms.map((term) => splat(code, this.scalar(term), dtype));
    return [code.op(`${shapeOf(dtype)}.extract_lane`, code.multiplyAdd(dtype, x, y, z), 0)];
  }

  /** Most divisions are of an index by a size, and need no care for signs. */
  #indexDivision({ op, a, b, dtype, touchesMemory }: Binary): Ref | undefined {
    if ((op !== 'floorDiv' && op !== 'floorMod') || dtype !== 'int32') return undefined;
    const code = this.#code;
    const shift = Math.log2(constantOf(b) ?? 0);
    if (Number.isInteger(shift)) {
      return op === 'floorDiv'
        ? code.op('i32.shr_s', this.scalar(a), code.i32(shift))
        : code.op('i32.and', this.scalar(a), code.i32(2 ** shift - 1));
    }
    if (touchesMemory || intervalOf(a)[0] < 0 || intervalOf(b)[0] < 1) return undefined;
    return code.op(op === 'floorDiv' ? 'i32.div_u' : 'i32.rem_u', this.scalar(a), this.scalar(b));
  }

  #ramp({ base, stride, lanes }: Ramp): Vector {
    const code = this.#code;
    const step = constantOf(stride);
    const steps = runsOf(
      times(lanes, (lane) => Math.imul(lane, step ?? 1)),
      4,
    );
    return this.spread(base, lanes).map((start, i) => {
      const known = constantRegister(code, steps[i], 'int32');
      return code.op(
        'i32x4.add',
        start,
        step === undefined ? code.op('i32x4.mul', known, this.spread(stride, 4)[0]) : known,
      );
    });
  }

  /** An arm is evaluated only if some lane takes it, and then knows which lanes do. */
  #branch(expr: Select): Vector {
    const usual = usualLookup(expr);
    return usual ? this.#lookup(expr, usual) : this.#choose(expr);
  }

  /** Tests a whole vector of indices at once. Only one with a negative or a bad index needs masks. */
  #lookup(expr: Select, { test, value }: UsualLookup): Vector {
    const code = this.#code;
    const result = this.#resultOf(expr);
    const isUnusual = test.lanes > 1 ? this.activeLanes(test.not(), test.lanes).any : this.scalar(test.not());
    const careful = this.#scopes.nested({}, () => result.set(this.#choose(expr)));
    code.emit(code.module.if(code.op('i32.eqz', isUnusual), this.#arm(expr, value, result), careful));
    return result.get();
  }

  #choose(expr: Select): Vector {
    const code = this.#code;
    const { condition, lanes } = expr;
    if (condition.lanes === 1) {
      const result = this.#resultOf(expr);
      const test = this.scalar(condition);
      code.emit(code.module.if(test, this.#arm(expr, expr.a, result), this.#arm(expr, expr.b, result)));
      return result.get();
    }
    this.#keep(condition);
    const [a, b] = [expr.a, expr.b].map((value, i) => {
      if (!value.touchesMemory) return this.spread(value, lanes, laneType(expr));
      const { mask, any } = this.activeLanes(i === 0 ? condition : condition.not(), lanes);
      const result = this.#resultOf(expr);
      code.emit(code.module.if(any, this.#arm(expr, value, result, mask)));
      return result.get();
    });
    return this.spread(condition, lanes, laneType(expr)).map((mask, i) => vectorSelect(code, mask, a[i], b[i]));
  }

  #arm(choice: Select, value: Expr, result: Result, mask?: KeptVector): Ref {
    return this.#scopes.nested({ mask }, () => {
      this.prepare(value);
      result.set(this.spread(value, choice.lanes, laneType(choice)));
    });
  }

  #resultOf(choice: Select): Result {
    const code = this.#code;
    const variables = times(registerCount(choice.lanes, laneType(choice)), () => code.variable(typeOf(choice)));
    return {
      get: () => variables.map(({ get }) => get()),
      set: (value) => {
        for (const [i, { set }] of variables.entries()) code.emit(set(value[i]));
      },
    };
  }
}
