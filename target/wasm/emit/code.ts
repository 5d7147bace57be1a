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

interface List {
  readonly depth: number;
  readonly locals: { readonly index: number; readonly type: WasmType }[];
  /** Inside an innermost loop: the list that the loop is in, and the constants that have been made there. */
  readonly preheader?: { readonly statements: Ref[]; readonly constants: Map<string, Reusable> };
}

/** Compiling takes time in proportion to locals times branches, so past this many, dead ones are used again. */
const FRESH_LOCALS = 1500;

/** The instructions and the locals of one function, as they are being written. */
export class Code {
  readonly binaryen: Binaryen;
  readonly module: binaryen.Module;
  readonly dialect: Dialect;
  readonly locals: binaryen.Type[] = [];
  /** The list that statements now go to. */
  statements: Ref[] = [];
  readonly #parameters: readonly WasmType[];
  readonly #reads = new Map<Ref, Reusable>();
  /** The names of the module's imports and internal functions. */
  readonly #declared: Set<string>;
  /** How deep each open list of statements lies, and the locals that were made for it. */
  readonly #lists = new Map<Ref[], List>([[this.statements, { depth: 0, locals: [] }]]);
  /** Dead locals, by depth and type. At another depth a value might be hoisted above the code that last used one. */
  readonly #spares = new Map<string, number[]>();
  #freshLocals = FRESH_LOCALS;

  constructor(
    api: Binaryen,
    module: binaryen.Module,
    dialect: Dialect,
    parameters: readonly WasmType[],
    declared: Set<string>,
  ) {
    this.binaryen = api;
    this.module = module;
    this.dialect = dialect;
    this.#parameters = parameters;
    this.#declared = declared;
  }

  /** Starts another function of the same module, which reuses locals from the start. */
  sibling(parameters: readonly WasmType[]): Code {
    const code = new Code(this.binaryen, this.module, this.dialect, parameters, this.#declared);
    code.#freshLocals = 0;
    return code;
  }

  /** Adds what has been written to the module. */
  finish(name: string, result?: { readonly type: WasmType; readonly value: Ref }): void {
    const api = this.binaryen;
    const type = result ? api[result.type] : api.none;
    const body = this.module.block(null, result ? [...this.statements, result.value] : this.statements, type);
    this.module.addFunction(name, api.createType(this.#parameters.map((each) => api[each])), type, this.locals, body);
  }

  /** Whether the module still lacks the function `name`, which the caller then adds. */
  claim(name: string): boolean {
    return this.#declared.size < this.#declared.add(name).size;
  }

  freshName(stem: string): string {
    const name = `${stem}#${this.#declared.size}`;
    this.#declared.add(name);
    return name;
  }

  parameter(position: number): Reusable {
    return () => this.module.local.get(position, this.binaryen[this.#parameters[position]]);
  }

  /** An instruction by its name in the text format, with binaryen's operands. */
  op(name: string, ...operands: unknown[]): Ref {
    const dot = name.indexOf('.');
    return (this.module as unknown as Instructions)[name.slice(0, dot)][name.slice(dot + 1)](...operands);
  }

  i32(value: number): Ref {
    return this.module.i32.const(value | 0);
  }

  /** V8 builds any constant but zero from immediates where it stands, so one is kept out of an innermost loop. */
  vectorConstant(bytes: readonly number[]): Ref {
    const [{ preheader }, inner] = [this.#list, this.statements];
    if (!preheader || bytes.every((byte) => byte === 0)) return this.op('v128.const', bytes);
    this.statements = preheader.statements;
    const constant = preheader.constants.get(`${bytes}`) ?? this.keep(this.op('v128.const', bytes), 'v128');
    preheader.constants.set(`${bytes}`, constant);
    this.statements = inner;
    return constant();
  }

  /** A relaxed instruction with three operands, by binaryen's name. The builder has no method for these. */
  ternary(name: string, a: Ref, b: Ref, c: Ref): Ref {
    const api = this.binaryen as unknown as Record<string, number> & {
      _BinaryenSIMDTernary: (...operands: number[]) => Ref;
    };
    return api._BinaryenSIMDTernary(this.module.ptr, api[name], a, b, c);
  }

  /** `a * b + c`, in one rounding where the engine can. */
  multiplyAdd(dtype: DType, a: Ref, b: Ref, c: Ref): Ref {
    return this.ternary(dtype === 'float32' ? 'RelaxedMaddVecF32x4' : 'RelaxedMaddVecF64x2', a, b, c);
  }

  /** A `float64` function that the runtime provides. */
  callMath(name: string, operands: readonly Ref[]): Ref {
    const { f64, createType } = this.binaryen;
    if (this.claim(`math.${name}`))
      this.module.addFunctionImport(`math.${name}`, 'math', name, createType(operands.map(() => f64)), f64);
    return this.module.call(`math.${name}`, [...operands], f64);
  }

  emit(statement: Ref): void {
    this.statements.push(statement);
  }

  /** The statements that `write` emits, as one. */
  collect(write: () => void, isInnermostLoop = false): Ref {
    const outer = this.statements;
    const inner: Ref[] = [];
    const preheader = isInnermostLoop ? { statements: outer, constants: new Map() } : this.#list.preheader;
    const list: List = { depth: this.#list.depth + 1, locals: [], preheader };
    this.#lists.set(inner, list);
    this.statements = inner;
    write();
    // V8 takes a value that is still in a local where paths join for a use of it, and too many such uses make it give up
    // pairing. The optimiser removes these stores.
    const dead = this.dialect.wide ? list.locals.flatMap(({ index, type }) => (type === 'v128' ? [index] : [])) : [];
    for (const [i, index] of dead.entries()) {
      const nothing =
        i === 0 ? this.op('i32x4.splat', this.i32(0)) : this.module.local.get(dead[0], this.binaryen.v128);
      this.emit(this.module.local.set(index, nothing));
    }
    for (const { index, type } of list.locals) this.#sparesOf(type).push(index);
    this.#lists.delete(inner);
    this.statements = outer;
    return this.module.block(null, inner);
  }

  get #list(): List {
    return this.#lists.get(this.statements) as List;
  }

  #sparesOf(type: WasmType): number[] {
    const key = `${this.#list.depth} ${type}`;
    if (!this.#spares.has(key)) this.#spares.set(key, []);
    return this.#spares.get(key) as number[];
  }

  /** A variable that may be set again, until the current list of statements ends. */
  variable(type: WasmType): { get: Reusable; set: (value: Ref) => Ref } {
    const spare = this.locals.length >= this.#freshLocals ? this.#sparesOf(type).pop() : undefined;
    const index = spare ?? this.#parameters.length + this.locals.push(this.binaryen[type]) - 1;
    this.#list.locals.push({ index, type });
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
