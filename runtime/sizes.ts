const flag = (holds: boolean): number => (holds ? 1 : 0);
const floorDiv = (a: number, b: number): number => (b === 0 ? 0 : Math.floor(a / b));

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
  shiftLeft: (a, b) => a * 2 ** b,
  shiftRight: (a, b) => Math.floor(a / 2 ** b),
  min: Math.min,
  max: Math.max,
  pow: Math.pow,
  lt: (a, b) => flag(a < b),
  le: (a, b) => flag(a <= b),
  eq: (a, b) => flag(a === b),
  ne: (a, b) => flag(a !== b),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  neg: (a) => -a,
  abs: Math.abs,
  sqrt: Math.sqrt,
  exp: Math.exp,
  log: Math.log,
  floor: Math.floor,
  ceil: Math.ceil,
  trunc: Math.trunc,
  round: (a) => (Math.abs(a % 1) === 0.5 ? 2 * Math.round(a / 2) : Math.round(a)),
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

/** Gives the function that computes sizes for one choice of the symbols. */
export function sizeEvaluator(sharedSizes: readonly SizeTree[], dims: Dims): SizeOf {
  const shared: number[] = [];
  const sizeOf: SizeOf = (size) => {
    if (typeof size === 'number') return size;
    if (typeof size === 'string') return dims.get(size) as number;
    const [operation, ...operands] = size;
    if (operation === 'shared') return shared[operands[0] as number];
    // Adding 0 turns -0 into 0.
    return (OPERATIONS[operation] as (...values: number[]) => number)(...operands.map(sizeOf)) + 0;
  };
  for (const size of sharedSizes) shared.push(sizeOf(size));
  return sizeOf;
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
