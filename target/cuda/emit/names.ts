import { BLOCK_AXES, type GpuAxis, THREAD_AXES } from '../../../ir/stmt.ts';
import { LIBRARY_NAMES } from './operations.ts';
import { HELPER_NAMES } from './prelude.ts';
import { identifier } from './text.ts';

/** The variable that holds a thread's position on a GPU axis: `tx` for `threadIdx.x`. */
export const positionName = (axis: GpuAxis): string => `${axis[0]}${axis.at(-1)}`;

/** Each split and fuse lengthens an axis's name, so `i.outer.j.outer.outer.inner` becomes `i_j_ooi`. */
export function loopName(name: string): string {
  const parts = name.split('.');
  const isStep = (part: string): boolean => part === 'outer' || part === 'inner';
  const steps = parts.slice(parts.findLastIndex((part) => !isStep(part)) + 1);
  const roots = [...new Set(parts.filter((part) => !isStep(part)))].slice(-2);
  return [...roots, steps.length > 1 ? steps.map(([initial]) => initial).join('') : (steps[0] ?? '')].join('_');
}

const RESERVED = new Set([
  ...[...THREAD_AXES, ...BLOCK_AXES].map(positionName),
  ...HELPER_NAMES,
  ...LIBRARY_NAMES,
  'fault',
  'addresses',
  'Tuple',
  'Addresses',
]);

/** The identifiers in use at one point of a function. A name is free again once its scope has closed. */
export class Names {
  readonly #bound = new Map<object, string>();
  readonly #taken: Set<string>;
  readonly #order: string[] = [];
  #temporaries = 0;

  constructor(reserved: readonly string[] = []) {
    this.#taken = new Set(reserved);
  }

  #isTaken(name: string): boolean {
    return this.#taken.has(name) || RESERVED.has(name);
  }

  #take(name: string): string {
    this.#taken.add(name);
    this.#order.push(name);
    return name;
  }

  /** An unused identifier that resembles `wanted`. */
  fresh(wanted: string): string {
    const base = identifier(wanted);
    let name = base;
    for (let suffix = 2; this.#isTaken(name); suffix++) name = `${base}_${suffix}`;
    return this.#take(name);
  }

  temporary(): string {
    while (this.#isTaken(`t${this.#temporaries}`)) this.#temporaries++;
    return this.#take(`t${this.#temporaries++}`);
  }

  /** Gives `named` an identifier. */
  declare(named: { readonly name: string }, wanted: string = named.name): string {
    return this.alias(named, this.fresh(wanted));
  }

  /** Makes `text` stand for `named`. */
  alias(named: object, text: string): string {
    this.#bound.set(named, text);
    return text;
  }

  of(named: { readonly name: string }): string {
    const name = this.#bound.get(named);
    if (name === undefined) throw new Error(`${named.name} is used outside its scope`);
    return name;
  }

  /** Runs `action` as a C block. */
  scope<T>(action: () => T): T {
    const mark = this.#order.length;
    const result = action();
    for (const name of this.#order.splice(mark)) this.#taken.delete(name);
    return result;
  }
}
