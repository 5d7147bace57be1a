import type { GpuAxis } from '../../../ir/stmt.ts';

const MAX_LENGTH = 48;

/** The letters and digits of `name`, with single underscores between their runs. It starts with a letter. */
export function plainName(name: string): string {
  const joined = (name.match(/[A-Za-z0-9]+/g) ?? ['v']).join('_').slice(0, MAX_LENGTH).replace(/_$/, '');
  return /^\d/.test(joined) ? `v${joined}` : joined;
}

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

/** The identifiers in use at one point of a function. A name is free again once its scope has closed. */
export class Identifiers {
  readonly #bound = new Map<object, string>();
  readonly #taken: Set<string>;
  readonly #order: string[] = [];
  readonly #legal: (name: string) => string;
  #temporaries = 0;

  /** `legal` makes an identifier of any text. */
  constructor(legal: (name: string) => string, reserved: readonly string[]) {
    this.#legal = legal;
    this.#taken = new Set(reserved);
  }

  #take(name: string): string {
    this.#taken.add(name);
    this.#order.push(name);
    return name;
  }

  /** An unused identifier that resembles `wanted`. */
  fresh(wanted: string): string {
    const base = this.#legal(wanted);
    let name = base;
    for (let suffix = 2; this.#taken.has(name); suffix++) name = `${base}_${suffix}`;
    return this.#take(name);
  }

  temporary(): string {
    while (this.#taken.has(`t${this.#temporaries}`)) this.#temporaries++;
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

  /** Runs `action` as a block. */
  scope<T>(action: () => T): T {
    const mark = this.#order.length;
    const result = action();
    for (const name of this.#order.splice(mark)) this.#taken.delete(name);
    return result;
  }
}
