import type binaryen from 'binaryen';
import { bytesOf, type DType, isHalf } from '../../../ir/dtype.ts';

export type Binaryen = typeof binaryen;
/** A binaryen expression. It may be used once. */
export type Ref = binaryen.ExpressionRef;
/** Gives a new expression for one value each time that it is called. */
export type Reusable = () => Ref;
export type WasmType = 'i32' | 'i64' | 'f32' | 'f64' | 'v128';

/** Integers of up to 32 bits are held extended to 32, and 16-bit floats as their bits. */
export function scalarType(dtype: DType): Exclude<WasmType, 'v128'> {
  if (dtype === 'float32' || dtype === 'float64') return dtype === 'float32' ? 'f32' : 'f64';
  return bytesOf(dtype) === 8 ? 'i64' : 'i32';
}

export const isSigned = (dtype: DType): boolean => dtype.startsWith('int');
export const suffixOf = (dtype: DType): string =>
  dtype.startsWith('float') && !isHalf(dtype) ? '' : isSigned(dtype) ? '_s' : '_u';

export interface Dialect {
  /** Whether relaxed SIMD may be used. */
  readonly relaxed: boolean;
  /** Whether the engine is to pair neighbouring vector operations. */
  readonly wide: boolean;
}

type Instructions = Record<string, Record<string, (...operands: unknown[]) => Ref>>;

/** The instructions and the locals of one function, as they are being written. */
export class Code {
  readonly binaryen: Binaryen;
  readonly module: binaryen.Module;
  readonly dialect: Dialect;
  readonly locals: binaryen.Type[] = [];
  /** The list that statements now go to. */
  statements: Ref[] = [];
  readonly #parameterCount: number;
  readonly #reads = new Map<Ref, Reusable>();
  readonly #imports: Set<string>;
  /** The vector locals that were made for each list of statements. */
  readonly #vectorsOf = new Map<Ref[], number[]>();

  constructor(api: Binaryen, module: binaryen.Module, dialect: Dialect, parameterCount: number, imports: Set<string>) {
    this.binaryen = api;
    this.module = module;
    this.dialect = dialect;
    this.#parameterCount = parameterCount;
    this.#imports = imports;
  }

  /** An instruction by its name in the text format, with binaryen's operands. */
  op(name: string, ...operands: unknown[]): Ref {
    const dot = name.indexOf('.');
    return (this.module as unknown as Instructions)[name.slice(0, dot)][name.slice(dot + 1)](...operands);
  }

  i32(value: number): Ref {
    return this.module.i32.const(value | 0);
  }

  /** `a * b + c`, in one rounding where the engine can. The builder has no method for it. */
  multiplyAdd(dtype: DType, a: Ref, b: Ref, c: Ref): Ref {
    const api = this.binaryen as unknown as Record<string, number> & {
      _BinaryenSIMDTernary: (...operands: number[]) => Ref;
    };
    const op = dtype === 'float32' ? api.RelaxedMaddVecF32x4 : api.RelaxedMaddVecF64x2;
    return api._BinaryenSIMDTernary(this.module.ptr, op, a, b, c);
  }

  /** A `float64` function that the runtime provides. */
  callMath(name: string, operands: readonly Ref[]): Ref {
    const { f64, createType } = this.binaryen;
    if (!this.#imports.has(name))
      this.module.addFunctionImport(`math.${name}`, 'math', name, createType(operands.map(() => f64)), f64);
    this.#imports.add(name);
    return this.module.call(`math.${name}`, [...operands], f64);
  }

  emit(statement: Ref): void {
    this.statements.push(statement);
  }

  /** The statements that `write` emits, as one. */
  collect(write: () => void): Ref {
    const outer = this.statements;
    this.statements = [];
    write();
    const inner = this.statements;
    // V8 takes a value that is still in a local where paths join for a use of it, and too many such uses make it give up
    // pairing. The optimiser removes these stores.
    const dead = this.dialect.wide ? (this.#vectorsOf.get(inner) ?? []) : [];
    for (const [i, index] of dead.entries()) {
      const nothing =
        i === 0 ? this.op('i32x4.splat', this.i32(0)) : this.module.local.get(dead[0], this.binaryen.v128);
      this.emit(this.module.local.set(index, nothing));
    }
    this.statements = outer;
    return this.module.block(null, inner);
  }

  /** A variable that may be set again. */
  variable(type: WasmType): { get: Reusable; set: (value: Ref) => Ref } {
    const index = this.#parameterCount + this.locals.push(this.binaryen[type]) - 1;
    if (type === 'v128')
      this.#vectorsOf.get(this.statements)?.push(index) ?? this.#vectorsOf.set(this.statements, [index]);
    return {
      get: () => this.module.local.get(index, this.binaryen[type]),
      set: (value) => this.module.local.set(index, value),
    };
  }

  /** Evaluates `value` now, for use any number of times later. */
  keep(value: Ref, type: WasmType): Reusable {
    const known = this.#reads.get(value);
    if (known) return known;
    const { get, set } = this.variable(type);
    this.emit(set(value));
    const read = (): Ref => {
      const ref = get();
      this.#reads.set(ref, read);
      return ref;
    };
    return read;
  }
}
