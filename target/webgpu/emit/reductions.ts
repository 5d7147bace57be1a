import type { DType } from '../../../ir/dtype.ts';
import type { Reducer } from '../../../ir/reducer.ts';
import type { Exchange } from '../../gpu/all-reduce.ts';
import { braces } from '../../gpu/emit/lines.ts';
import { legalizer } from '../passes/legalize.ts';
import { typeName } from './types.ts';
import { evaluation, type Surroundings } from './values.ts';

/** What a reduction's threads exchange: a value, or a struct of several. */
interface Tuple {
  readonly type: string;
  /** A workgroup array with an element for each thread. */
  readonly partial: string;
}

const isPowerOfTwo = (count: number): boolean => (count & (count - 1)) === 0;

/** Halves the threads that hold a partial result until one is left. */
const throughMemory = (partial: string, combine: string, { count, stride }: Exchange): string[] => [
  `let rank = thread / ${stride}u % ${count}u;`,
  `${partial}[thread] = own;`,
  ...braces(`for (var distance = ${2 ** Math.ceil(Math.log2(count) - 1)}u; distance > 0u; distance /= 2u)`, [
    'workgroupBarrier();',
    ...braces(`if (rank < distance && rank + distance < ${count}u)`, [
      `${partial}[thread] = ${combine}(${partial}[thread], ${partial}[thread + distance * ${stride}u]);`,
    ]),
  ]),
  'workgroupBarrier();',
  `let total = ${partial}[thread - rank * ${stride}u];`,
  'workgroupBarrier();',
  'return total;',
];

/** Shuffles within runs of `SUBGROUP` threads, which no subgroup is smaller than, then takes one value of each run. */
function throughSubgroups(partial: string, combine: string, { count, stride }: Exchange, shuffled: string): string[] {
  const span = `${count * stride}u`;
  return [
    'var total = own;',
    ...braces(`for (var distance = ${stride}u; distance < min(${span}, SUBGROUP); distance *= 2u)`, [
      `total = ${combine}(total, ${shuffled});`,
    ]),
    ...braces(`if (${span} > SUBGROUP)`, [
      `${partial}[thread] = total;`,
      'workgroupBarrier();',
      `let first = thread - thread % ${span} + thread % ${stride}u;`,
      `total = ${partial}[first];`,
      `const pitch = max(${stride}u, SUBGROUP);`,
      `for (var offset = pitch; offset < ${span}; offset += pitch) { total = ${combine}(total, ${partial}[first + offset]); }`,
      'workgroupBarrier();',
    ]),
    'return total;',
  ];
}

/** The functions that combine values across the threads of one kernel's workgroup. Every thread gets the result. */
export class Reductions {
  readonly declarations: string[] = [];
  readonly #surroundings: Surroundings;
  readonly #threads: number;
  readonly #tuples = new Map<string, Tuple>();
  /** The name of each function, by the rest of its text. */
  readonly #functions = new Map<string, string>();

  constructor(surroundings: Surroundings, threads: number) {
    this.#surroundings = surroundings;
    this.#threads = threads;
  }

  /** The code that combines the threads' `values`. It is a struct with the fields `v0`, `v1`, … if they are several. */
  reduce(reducer: Reducer, exchanges: readonly Exchange[], values: readonly string[]): string {
    const types = reducer.identity.map(({ dtype }) => dtype);
    const { type, partial } = this.#tupleOf(types);
    const joined = (fields: readonly string[]): string =>
      types.length > 1 ? `${type}(${fields.join(', ')})` : fields[0];
    const fieldOf = (tuple: string, i: number): string => (types.length > 1 ? `${tuple}.v${i}` : tuple);
    const { names } = this.#surroundings;
    const body = names.scope(() => {
      for (const side of ['left', 'right'] as const)
        for (const [i, field] of reducer[side].entries()) names.alias(field, fieldOf(side, i));
      const { lines, results } = evaluation(reducer.combined.map(legalizer()), this.#surroundings);
      return [...lines, `return ${joined(results.map(({ text }) => text))};`];
    });
    const combine = this.#function('combine', `(left: ${type}, right: ${type}) -> ${type}`, body);
    const shuffled = joined(
      types.map((dtype, i) =>
        dtype === 'bool'
          ? `bool(subgroupShuffleXor(u32(${fieldOf('total', i)}), distance))`
          : `subgroupShuffleXor(${fieldOf('total', i)}, distance)`,
      ),
    );
    return exchanges.reduce((value, exchange) => {
      const plain = throughMemory(partial, combine, exchange);
      const lines = isPowerOfTwo(exchange.count * exchange.stride)
        ? [
            '// #if subgroups',
            ...throughSubgroups(partial, combine, exchange, shuffled),
            '// #else',
            ...plain,
            '// #end',
          ]
        : plain;
      return `${this.#function('reduce', `(own: ${type}, thread: u32) -> ${type}`, lines)}(${value}, thread)`;
    }, joined(values));
  }

  #tupleOf(types: readonly DType[]): Tuple {
    const known = this.#tuples.get(types.join());
    if (known) return known;
    const number = this.#tuples.size;
    const tuple = { type: types.length > 1 ? `Tuple${number}` : typeName(types[0]), partial: `partial${number}` };
    if (types.length > 1)
      this.declarations.push(
        `struct ${tuple.type} { ${types.map((dtype, i) => `v${i}: ${typeName(dtype)}`).join(', ')} }`,
      );
    this.declarations.push(`var<workgroup> ${tuple.partial}: array<${tuple.type}, ${this.#threads}>;`);
    this.#tuples.set(types.join(), tuple);
    return tuple;
  }

  #function(job: string, signature: string, body: readonly string[]): string {
    const key = [signature, ...body].join('\n');
    if (!this.#functions.has(key)) {
      const name = `${job}${this.#functions.size}`;
      this.#functions.set(key, name);
      this.declarations.push(...braces(`fn ${name}${signature}`, body));
    }
    return this.#functions.get(key) as string;
  }
}
