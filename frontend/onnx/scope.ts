import type { GraphProto, NodeProto, TensorProto } from 'onnx-buf';
import type { TensorValue } from '../../ir/dtype.ts';
import { inContext, quote, TopiError } from '../../ir/errors.ts';
import { postOrder } from '../../ir/traverse.ts';
import { constant } from '../../te/sources.ts';
import type { Tensor } from '../../te/tensor.ts';
import { decodeSparseTensor, decodeTensor, type ReadBeside } from './tensors.ts';

/** Stands for a result that could not be imported. The import goes on, to find everything that is unsupported. */
export const FAILED: unique symbol = Symbol('failed');

/** What a name stands for. An optional input that was left out is undefined. */
export type Value = Tensor | typeof FAILED | undefined;

/** The values of one graph or function body, by name. A subgraph also sees those of the graphs around it. */
export class Scope {
  private readonly values = new Map<string, Value | (() => Tensor)>();
  private readonly outer: Scope | undefined;

  constructor(outer?: Scope) {
    this.outer = outer;
  }

  define(name: string, value: Value): void {
    this.values.set(name, value);
  }

  /** Defines a graph's initialisers. Each is decoded when it is first used, so one that nothing needs cannot fail. */
  defineInitializers({ initializer, sparseInitializer }: GraphProto, readBeside: ReadBeside): void {
    const later = ({ name }: Pick<TensorProto, 'name'>, decode: () => TensorValue): void => {
      this.values.set(name, () => constant(inContext(`cannot load the initialiser ${quote(name)}:`, decode), { name }));
    };
    for (const dense of initializer) later(dense, () => decodeTensor(dense, readBeside));
    for (const sparse of sparseInitializer)
      later(sparse.values ?? { name: '' }, () => decodeSparseTensor(sparse, readBeside));
  }

  get(name: string): Value {
    if (name === '') return undefined;
    if (!this.values.has(name)) {
      if (this.outer) return this.outer.get(name);
      throw new TopiError('model', `needs the value ${quote(name)}, which nothing before it defines`);
    }
    const value = this.values.get(name);
    if (typeof value !== 'function') return value;
    const tensor = value();
    this.define(name, tensor);
    return tensor;
  }
}

export const namesOf = (values: readonly { readonly name: string }[]): string[] => values.map(({ name }) => name);

export function initializerNames({ initializer, sparseInitializer }: GraphProto): string[] {
  return namesOf([...initializer, ...sparseInitializer.flatMap(({ values }) => values ?? [])]);
}

export const subgraphsOf = ({ attribute }: NodeProto): GraphProto[] => attribute.flatMap(({ g }) => g ?? []);

/** The names that a node reads, also from inside its subgraphs. */
export function namesRead(node: NodeProto): string[] {
  const inner = subgraphsOf(node).flatMap((graph) => {
    const own = new Set([
      ...graph.node.flatMap(({ output }) => output),
      ...namesOf(graph.input),
      ...initializerNames(graph),
    ]);
    return [...graph.node.flatMap(namesRead), ...namesOf(graph.output)].filter((name) => !own.has(name));
  });
  return [...node.input, ...inner];
}

/** The nodes that the values `wanted` are computed by, each after those that it reads. */
export function nodesFor(nodes: readonly NodeProto[], wanted: readonly string[]): NodeProto[] {
  const producers = new Map<string, NodeProto>();
  for (const node of nodes) {
    for (const name of node.output.filter(Boolean)) {
      if (producers.has(name)) throw new TopiError('model', `the value ${quote(name)} is defined twice`);
      producers.set(name, node);
    }
  }
  const producersOf = (names: readonly string[]): NodeProto[] => names.flatMap((name) => producers.get(name) ?? []);
  const needed = postOrder(producersOf(wanted), (node) => producersOf(namesRead(node)));
  // ONNX asks for this order and some tools do not keep it. Where it is kept, the exporter's order is the more readable.
  const positions = new Map(nodes.map((node, position) => [node, position]));
  const compare = (a: NodeProto, b: NodeProto): number => (positions.get(a) ?? 0) - (positions.get(b) ?? 0);
  const isSorted = needed.every((node) =>
    producersOf(namesRead(node)).every((producer) => compare(producer, node) < 0),
  );
  return isSorted ? needed.sort(compare) : needed;
}
