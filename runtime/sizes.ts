const flag = (holds: boolean): number => (holds ? 1 : 0);
const floorDiv = (a: number, b: number): number => (b === 0 ? 0 : Math.floor(a / b));

const nearest = (a: number): number => (Math.abs(a % 1) === 0.5 ? 2 * Math.round(a / 2) : Math.round(a));
const bitwise =
  (operation: (a: bigint, b: bigint) => bigint) =>
  (a: number, b: number): number =>
    Number(operation(BigInt(a), BigInt(b)));

/** Rounds to a float with this many bits of fraction, whose normal numbers have exponents within `±bias`. */
const narrowFloat =
  (bits: number, bias: number) =>
  (a: number): number => {
    const step = 2 ** (Math.min(bias, Math.max(1 - bias, Math.floor(Math.log2(Math.abs(a))))) - bits);
    const rounded = nearest(a / step) * step;
    return Math.abs(rounded) < 2 ** (bias + 1) ? rounded : rounded * Infinity;
  };

/** Sizes are computed in doubles, so a product that would overflow 32 bits can still be compared with a limit. */
const OPERATIONS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  floorDiv,
  floorMod: (a, b) => (b === 0 ? 0 : a - b * floorDiv(a, b)),
  truncDiv: (a, b) => (b === 0 ? 0 : Math.trunc(a / b)),
  truncMod: (a, b) => (b === 0 ? 0 : a % b),
  shiftLeft: (a, b) => (b < 0 || b > 63 ? 0 : a * 2 ** b),
  shiftRight: (a, b) => Math.floor(a / 2 ** (b < 0 || b > 63 ? 63 : b)),
  min: Math.min,
  max: Math.max,
  pow: Math.pow,
  integerPow: (a, b) => (b < 0 && Math.abs(a) !== 1 ? 0 : a ** b),
  lt: (a, b) => flag(a < b),
  le: (a, b) => flag(a <= b),
  eq: (a, b) => flag(a === b),
  ne: (a, b) => flag(a !== b),
  and: bitwise((a, b) => a & b),
  or: bitwise((a, b) => a | b),
  xor: bitwise((a, b) => a ^ b),
  neg: (a) => -a,
  abs: Math.abs,
  sqrt: Math.sqrt,
  exp: Math.exp,
  log: Math.log,
  floor: Math.floor,
  ceil: Math.ceil,
  trunc: Math.trunc,
  round: nearest,
  integer: (a) => Math.max(-(2 ** 56), Math.min(2 ** 56, Math.trunc(a))) || 0,
  float16: narrowFloat(10, 15),
  bfloat16: narrowFloat(7, 127),
  float32: Math.fround,
  select: (condition, a, b) => (condition ? a : b),
} satisfies Record<string, (...operands: number[]) => number>;

export type SizeOperation = keyof typeof OPERATIONS;
export const isSizeOperation = (name: string): name is SizeOperation => Object.hasOwn(OPERATIONS, name);

/** A number, a symbol, an operation such as `["mul", "n", 4]`, or an entry of the manifest's `sharedSizes`. */
export type SizeTree = number | string | readonly ['shared', number] | readonly [SizeOperation, ...SizeTree[]];

/** The value of each symbol. */
export type Dims = ReadonlyMap<string, number>;
export type SizeOf = (size: SizeTree) => number;

/** Gives the function that computes sizes for one choice of the symbols. A symbol that has no value is 0. */
export function sizeEvaluator(sharedSizes: readonly SizeTree[], dims: Dims): SizeOf {
  const shared: number[] = [];
  const sizeOf: SizeOf = (size) => {
    if (typeof size === 'number') return size;
    if (typeof size === 'string') return dims.get(size) ?? 0;
    const [operation, ...operands] = size;
    if (operation === 'shared') {
      // In order, since each may need those before it and a chain of them can be long.
      while (shared.length <= (operands[0] as number)) shared.push(sizeOf(sharedSizes[shared.length]));
      return shared[operands[0] as number];
    }
    // Adding 0 turns -0 into 0.
    return (OPERATIONS[operation] as (...values: number[]) => number)(...operands.map(sizeOf)) + 0;
  };
  return sizeOf;
}

/** Sizes that change during a run. Formulas become closures once, since every run evaluates them again. */
export class ChangingSizes {
  readonly #cells = new Map<string, { value: number }>();
  readonly #shared: (() => number)[] = [];
  /** By their text. The layers of a model ask for the same formulas, which are computed once until a size changes. */
  readonly #formulas = new Map<string, () => number>();
  #version = 0;

  constructor(sharedSizes: readonly SizeTree[]) {
    for (const size of sharedSizes) this.#shared.push(this.compile(size));
  }

  set(name: string, value: number): void {
    const cell = this.#cell(name);
    if (cell.value !== value) this.#version++;
    cell.value = value;
  }

  /** The function that gives the value of `size` at the moment. */
  compile(size: SizeTree): () => number {
    if (typeof size !== 'object' || size[0] === 'shared') return this.#closureFor(size);
    const text = JSON.stringify(size);
    if (!this.#formulas.has(text)) this.#formulas.set(text, this.#remembered(this.#closureFor(size)));
    return this.#formulas.get(text) as () => number;
  }

  #remembered(compute: () => number): () => number {
    let [version, value] = [-1, 0];
    return () => {
      if (version !== this.#version) value = compute();
      version = this.#version;
      return value;
    };
  }

  #closureFor(size: SizeTree): () => number {
    if (typeof size === 'number') return () => size;
    if (typeof size === 'string') {
      const cell = this.#cell(size);
      return () => cell.value;
    }
    const [operation, ...rest] = size;
    if (operation === 'shared') return this.#shared[rest[0] as number];
    const apply = OPERATIONS[operation] as (...values: number[]) => number;
    const operands = rest.map((operand) => this.#closureFor(operand));
    const [a, b] = operands;
    return operands.length === 2 ? () => apply(a(), b()) + 0 : () => apply(...operands.map((operand) => operand())) + 0;
  }

  #cell(name: string): { value: number } {
    if (!this.#cells.has(name)) this.#cells.set(name, { value: 0 });
    return this.#cells.get(name) as { value: number };
  }
}

const INFIX: Readonly<Record<string, string>> = { add: '+', sub: '-', mul: '*', floorDiv: '//', floorMod: '%' };

/** A size as a formula, for messages. */
export function printSize(size: SizeTree, sharedSizes: readonly SizeTree[], nested = false): string {
  if (typeof size !== 'object') return String(size);
  const [operation, ...operands] = size;
  if (operation === 'shared') return printSize(sharedSizes[operands[0] as number], sharedSizes, nested);
  const infix = INFIX[operation];
  const parts = operands.map((operand) => printSize(operand, sharedSizes, infix !== undefined));
  if (!infix) return `${operation}(${parts.join(', ')})`;
  return nested ? `(${parts.join(infix)})` : parts.join(infix);
}
