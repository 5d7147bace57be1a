import type { GraphProto } from 'onnx-buf';
import { inContext, quote, TopiError } from '../../support/errors.ts';
import { constant } from '../../te/sources.ts';
import type { ReadBeside } from '../source.ts';
import { decodeSparseTensor, storedConstant } from './tensors.ts';
import type { Narrow } from './values/narrow.ts';
import type { OnnxValue } from './values/value.ts';

/** Stands for a result that could not be imported. The import goes on, to find everything that is unsupported. */
export const FAILED: unique symbol = Symbol('failed');

/** What a name stands for. An optional input that was left out is undefined. */
export type Value = OnnxValue | Narrow | typeof FAILED | undefined;

/** The values of one graph or function body, by name. A subgraph also sees those of the graphs around it. */
export class Scope {
  readonly #values = new Map<string, Value | (() => Value)>();
  readonly #outer: Scope | undefined;

  constructor(outer?: Scope) {
    this.#outer = outer;
  }

  define(name: string, value: Value): void {
    this.#values.set(name, value);
  }

  /** Defines a graph's initialisers. Each is decoded when it is first used, so one that nothing needs cannot fail. */
  defineInitializers({ initializer, sparseInitializer }: GraphProto, readBeside: ReadBeside): void {
    const later = (name: string, decode: () => Value): void => {
      this.#values.set(name, () => inContext(`cannot load the initialiser ${quote(name)}:`, decode));
    };
    for (const dense of initializer) later(dense.name, () => storedConstant(dense, dense.name, readBeside));
    for (const sparse of sparseInitializer) {
      const name = sparse.values?.name ?? '';
      later(name, () => constant(decodeSparseTensor(sparse, readBeside), { name }));
    }
  }

  get(name: string): Value {
    if (name === '') return undefined;
    if (!this.#values.has(name)) {
      if (this.#outer) return this.#outer.get(name);
      throw new TopiError('model', `needs the value ${quote(name)}, which nothing before it defines`);
    }
    const value = this.#values.get(name);
    if (typeof value !== 'function') return value;
    const tensor = value();
    this.define(name, tensor);
    return tensor;
  }
}
