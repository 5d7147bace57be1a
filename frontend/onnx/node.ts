import { type AttributeProto, type GraphProto, AttributeProto_AttributeType as Kind, type NodeProto } from 'onnx-buf';
import { simplify } from '../../ir/arith/simplify.ts';
import { allOf } from '../../ir/construct.ts';
import { type DType, isFloat, type TensorValue } from '../../ir/dtype.ts';
import type { Expr } from '../../ir/expr.ts';
import { type Requirement, requirement } from '../../ir/requirement.ts';
import { expandSizes, symbolsIn } from '../../ir/shape.ts';
import { isSizeOnly } from '../../ir/traverse.ts';
import { inContext, quote, TopiError } from '../../support/errors.ts';
import { noteTakenIn } from '../../te/gradient/literals.ts';
import { constant } from '../../te/sources.ts';
import type { Tensor } from '../../te/tensor.ts';
import type { ReadBeside } from '../source.ts';
import { type Folded, folded, foldedOrLoaded, needsRun, numbersIn } from './fold.ts';
import { toExtent, toOffset } from './size-arithmetic.ts';
import { decodeSparseTensor, decodeTensor, dtypeOf, storedConstant } from './tensors.ts';
import { describeNarrow, isNarrow, type Narrow, type NarrowBits, WIDENING_ADVICE } from './values/narrow.ts';
import { describeKind, isOptional, isTensor, type OnnxValue, type Sequence } from './values/value.ts';

/** Gives a node's outputs in order. It may stop before optional ones, or leave a gap. */
export type Converter = (node: OnnxNode) => OnnxValue | Narrow | Operands;

/** A node's inputs or outputs, with gaps for those that are left out. */
export type Operands = readonly (OnnxValue | Narrow | undefined)[];

/** The converters of one family, by ONNX's name for the operator. */
export type Converters = Readonly<Record<string, Converter>>;

/** A graph that is a node's attribute. Each call imports it anew, and gives the outputs at `positions`, or all. */
export interface Subgraph {
  inputRank(position: number): number | undefined;
  /** Imports it as a part of the graph around it. */
  inline(inputs: readonly OnnxValue[], positions?: readonly number[]): OnnxValue[];
  /**
   * Imports it as a branch or a turn of a loop, so that what it asks of the sizes is checked only when it runs. `pack`
   * makes its outputs the tensors that the branch or the turn gives.
   */
  asBody(
    inputs: readonly OnnxValue[],
    pack: (outputs: OnnxValue[]) => Tensor[],
    positions?: readonly number[],
  ): Tensor[];
}

/** Outputs of a subgraph that have to be tensors. */
export function tensorsOnly(outputs: readonly OnnxValue[]): Tensor[] {
  const other = outputs.find((output) => !isTensor(output));
  if (other) throw new TopiError('type', `has a subgraph that gives ${describeKind(other)} where a tensor is needed`);
  return outputs as Tensor[];
}

/** A caller that builds a version of the model for each outcome of a test on the symbols. A rank may then depend on one. */
export interface Decider {
  /** It may throw to find out. */
  holds(condition: Expr): boolean;
  /** Whether to ask also about an `If` that could be left to the run, so that the shapes after it are known. */
  readonly settlesBranches: boolean;
}

/** Where a node stands in its model. */
export interface NodeContext {
  readonly opset: number;
  readonly readBeside: ReadBeside;
  /** The values that a node reads, or that are wanted. */
  readonly used?: ReadonlySet<string>;
  /** What earlier nodes of its graph have made for others to share. */
  readonly shared?: Map<string, Tensor>;
  readonly subgraph: (graph: GraphProto) => Subgraph;
  readonly decider?: Decider;
}

const text = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);

function missing(what: string): never {
  throw new TopiError('model', `lacks ${what}`);
}

/**
 * A node as its converter sees it. An attribute that is asked for without a fallback is required. The node notes what
 * was asked for, and the importer refuses it if it has any other attribute or input: so none is ignored silently.
 */
export class OnnxNode {
  /** The version of the operator set that gives the node its meaning. */
  readonly opset: number;
  /** What the conversion took for granted about the sizes. Runs check it even if they need only a result's shape. */
  readonly requirements: Requirement[] = [];
  readonly #proto: NodeProto;
  readonly #operands: Operands;
  readonly #context: NodeContext;
  readonly #asked = new Set<string | number>();
  /** The inputs whose width the converter has asked for. */
  readonly #mayBeNarrow = new Set<number>();

  constructor(proto: NodeProto, operands: Operands, context: NodeContext) {
    this.#proto = proto;
    this.#operands = operands;
    this.#context = context;
    this.opset = context.opset;
  }

  get inputCount(): number {
    return this.#operands.length;
  }

  get outputCount(): number {
    return this.#proto.output.length;
  }

  get outputName(): string {
    return this.#proto.output[0];
  }

  /** The names of the node's values in the model, for messages. */
  get names(): { readonly input: readonly string[]; readonly output: readonly string[] } {
    return this.#proto;
  }

  /**
   * What `make` gives, or gave to an earlier node for the same `purpose` and `operands`. Each layer of a decoder finds the
   * same positions and angles, and with state the layers are compiled apart, so no later pass could share them.
   */
  shared(purpose: string, operands: readonly (Tensor | Expr)[], make: () => Tensor): Tensor {
    const key = [purpose, ...operands.map(({ id }) => id)].join();
    const tensor = this.#context.shared?.get(key) ?? make();
    this.#context.shared?.set(key, tensor);
    return tensor;
  }

  /** Whether anything that is being built reads the output at `position`. */
  isUsed(position: number): boolean {
    return this.hasOutput(position) && (this.#context.used?.has(this.#proto.output[position]) ?? true);
  }

  get settlesBranches(): boolean {
    return this.#context.decider?.settlesBranches ?? false;
  }

  /** Whether `condition` holds, if that is known or the importer's caller can say. Runs check what the caller said. */
  decided(condition: Expr): boolean | undefined {
    const open = simplify(expandSizes(condition));
    if (open.kind === 'const') return Boolean(open.value);
    const { decider } = this.#context;
    if (!decider || !isSizeOnly(open) || symbolsIn([open]).some(({ isLate }) => isLate)) return undefined;
    const holds = decider.holds(open);
    this.requirements.push(
      ...requirement(holds ? open : open.not(), [`was built for sizes where ${open} is ${holds}`]),
    );
    return holds;
  }

  /** Whether the model names the output at `position`. */
  hasOutput(position: number): boolean {
    return Boolean(this.#proto.output[position]);
  }

  hasInput(position: number): boolean {
    return this.#operands[position] !== undefined;
  }

  /** An input of any kind. */
  anyInput(position: number): OnnxValue {
    this.#asked.add(position);
    const value = this.#operands[position] ?? missing(`its input ${position + 1}`);
    if (!isNarrow(value)) return value;
    if (this.#mayBeNarrow.has(position)) return value.levels;
    throw new TopiError(
      'unsupported',
      `cannot take ${describeNarrow(value)} as its input ${position + 1}; ${WIDENING_ADVICE}`,
    );
  }

  /** The width of an input's integers, if it is under 8 bits. From now on such an input is read as `int8` or `uint8`. */
  bitsOf(position: number): NarrowBits | undefined {
    this.#mayBeNarrow.add(position);
    const value = this.#operands[position];
    return isNarrow(value) ? value.bits : undefined;
  }

  /** An input, or the value in it if it is an optional. A run fails if that is empty. */
  content(position: number): Tensor | Sequence {
    const value = this.anyInput(position);
    if (!isOptional(value)) return value;
    const message = `needs a value in the optional ${quote(this.#proto.input[position])}, which is empty`;
    this.requirements.push(...requirement(value.count.gt(0), [message]));
    return value.content as Tensor | Sequence;
  }

  sequence(position: number): Sequence {
    const value = this.content(position);
    if (isTensor(value)) throw new TopiError('type', `needs a sequence as its input ${position + 1}, not a tensor`);
    return value;
  }

  optionalInput(position: number): Tensor | undefined {
    const value = this.hasInput(position) ? this.content(position) : undefined;
    if (!value || isTensor(value)) return value;
    throw new TopiError('type', `needs a tensor as its input ${position + 1}, not a sequence`);
  }

  input(position: number): Tensor {
    return this.optionalInput(position) ?? missing(`its input ${position + 1}`);
  }

  /** All the inputs of an operator that takes one or more. */
  inputs(): Tensor[] {
    return Array.from({ length: Math.max(1, this.#operands.length) }, (_, position) => this.input(position));
  }

  /** All the inputs, with gaps where the model leaves one out. */
  optionalInputs(): (Tensor | undefined)[] {
    return this.#operands.map((_, position) => this.optionalInput(position));
  }

  #known<T>(position: number, read: (elements: Expr[]) => T, fold: (tensor: Tensor) => Folded = folded): T {
    const [tensor, name] = [this.input(position), quote(this.#proto.input[position])];
    return inContext(`has the operand ${name}, which`, () => {
      const { elements, conditions } = fold(tensor);
      if (isFloat(tensor.dtype) && !needsRun(tensor)) noteTakenIn(tensor);
      this.requirements.push(
        ...requirement(allOf(conditions), [`${name} is computed with an index that is out of range`]),
      );
      return read(elements);
    });
  }

  /** The elements of an input that must be known at build time, such as a list of axes. */
  numbers(position: number): number[] {
    return this.#known(position, numbersIn);
  }

  /** The one element of an input that must be known at build time. */
  number(position: number): number {
    return this.#sole(position, this.numbers(position));
  }

  /** The elements of an input that may depend on sizes, but not on a run's values, in the input's own type. */
  elements(position: number): Expr[] {
    return this.#known(position, (elements) => elements);
  }

  /** The one element of an input that `elements` could read. */
  element(position: number): Expr {
    return this.#sole(position, this.elements(position));
  }

  /** Like `elements`, but one that only a run can know is a load. */
  values(position: number): Expr[] {
    return this.#known(position, (elements) => elements, foldedOrLoaded);
  }

  /** The one element of an input that `values` could read. */
  value(position: number): Expr {
    return this.#sole(position, this.values(position));
  }

  #integers(position: number): Expr[] {
    const { dtype } = this.input(position);
    if (isFloat(dtype)) throw new TopiError('type', `needs integers as its input ${position + 1}, not ${dtype}`);
    return this.values(position);
  }

  /** The elements of an input as extents. A run fails if it computes one that is negative. */
  dims(position: number): Expr[] {
    return this.#integers(position).map(toExtent);
  }

  /** The elements of an input as indices of either sign. */
  offsets(position: number): Expr[] {
    return this.#integers(position).map(toOffset);
  }

  /** The one element of an input that `dims` could read. */
  dim(position: number): Expr {
    return this.#sole(position, this.dims(position));
  }

  /** The one element of an input that `offsets` could read. */
  offset(position: number): Expr {
    return this.#sole(position, this.offsets(position));
  }

  #sole<T>(position: number, list: readonly T[]): T {
    if (list.length === 1) return list[0];
    throw new TopiError('shape', `needs one element as its input ${position + 1}, not ${list.length}`);
  }

  /** A list of integers that is the attribute `name` before the opset `since`, and from then on an optional input. */
  movedInts(name: string, position: number, since: number): number[] | undefined {
    if (this.opset < since) return this.has(name) ? this.ints(name) : undefined;
    return this.hasInput(position) ? this.numbers(position) : undefined;
  }

  has(name: string): boolean {
    return this.#proto.attribute.some((attribute) => attribute.name === name);
  }

  /** Accepts attributes that cannot change the result. */
  ignore(...names: readonly string[]): void {
    for (const name of names) this.#asked.add(name);
  }

  #attribute<T>(name: string, kind: Kind, read: (attribute: AttributeProto) => T | undefined, fallback?: T): T {
    this.#asked.add(name);
    const attribute = this.#proto.attribute.find((each) => each.name === name);
    if (attribute && attribute.type !== kind && attribute.type !== Kind.UNDEFINED) {
      throw new TopiError('model', `has the attribute ${quote(name)} as ${Kind[attribute.type]}, not as ${Kind[kind]}`);
    }
    return (attribute ? read(attribute) : fallback) ?? missing(`the attribute ${quote(name)}`);
  }

  int(name: string, fallback?: number): number {
    return this.#attribute(name, Kind.INT, ({ i }) => Number(i), fallback);
  }

  /** An integer attribute that counts something of which there is at least one. */
  count(name: string, fallback?: number): number {
    const count = this.int(name, fallback);
    if (count >= 1 && count < 2 ** 31) return count;
    throw new TopiError('model', `needs the attribute ${quote(name)} to be from 1 to 2^31 - 1, not ${count}`);
  }

  /** An integer attribute that means yes or no. */
  flag(name: string, fallback = false): boolean {
    return this.int(name, Number(fallback)) !== 0;
  }

  float(name: string, fallback?: number): number {
    return this.#attribute(name, Kind.FLOAT, ({ f }) => f, fallback);
  }

  string(name: string, fallback?: string): string {
    return this.#attribute(name, Kind.STRING, ({ s }) => text(s), fallback);
  }

  /** A string attribute that is one of `choices`; the first of them if it is absent. */
  choice<const T extends string>(name: string, choices: readonly T[]): T {
    const given = this.string(name, choices[0]) as T;
    if (choices.includes(given)) return given;
    throw new TopiError('unsupported', `has ${quote(given)} as its ${name}, which is none of ${choices.join(', ')}`);
  }

  ints(name: string, fallback?: readonly number[]): number[] {
    return [...this.#attribute(name, Kind.INTS, ({ ints }) => ints.map(Number), fallback)];
  }

  floats(name: string, fallback?: readonly number[]): number[] {
    return [...this.#attribute(name, Kind.FLOATS, ({ floats }) => floats, fallback)];
  }

  strings(name: string, fallback?: readonly string[]): string[] {
    return [...this.#attribute(name, Kind.STRINGS, ({ strings }) => strings.map(text), fallback)];
  }

  /** An integer attribute that names an element type. */
  dtype(name: string, fallback?: DType): DType {
    const read = ({ i }: AttributeProto): DType =>
      inContext(`has the attribute ${quote(name)}, and`, () => dtypeOf(Number(i)));
    return this.#attribute(name, Kind.INT, read, fallback);
  }

  /** An attribute as a tensor: one that is a tensor, dense or sparse, or a number or a list of numbers. */
  tensor(name: string, fallback?: TensorValue): TensorValue {
    const decode = ({ t, sparseTensor, type, i, ints, f, floats }: AttributeProto): TensorValue | undefined => {
      if (t) return decodeTensor(t, this.#context.readBeside);
      if (sparseTensor) return decodeSparseTensor(sparseTensor, this.#context.readBeside);
      if (type === Kind.INT) return { dtype: 'int64', shape: [], data: BigInt64Array.of(i) };
      if (type === Kind.INTS) return { dtype: 'int64', shape: [ints.length], data: BigInt64Array.from(ints) };
      if (type === Kind.FLOAT) return { dtype: 'float32', shape: [], data: Float32Array.of(f) };
      if (type === Kind.FLOATS) return { dtype: 'float32', shape: [floats.length], data: Float32Array.from(floats) };
      throw new TopiError('unsupported', 'it holds no numbers');
    };
    const read = (attribute: AttributeProto): TensorValue | undefined =>
      inContext(`cannot use the attribute ${quote(name)}:`, () => decode(attribute));
    return this.#attribute(name, this.#kindOf(name), read, fallback);
  }

  /** Like `tensor`, but as a constant that is named after the node's output. It may hold narrow integers. */
  constant(name: string): Tensor | Narrow {
    const stored = this.#proto.attribute.find((attribute) => attribute.name === name)?.t;
    if (!stored) return constant(this.tensor(name), { name: this.outputName });
    this.#asked.add(name);
    return inContext(`cannot use the attribute ${quote(name)}:`, () =>
      storedConstant(stored, this.outputName, this.#context.readBeside),
    );
  }

  subgraph(name: string): Subgraph {
    return this.#context.subgraph(this.#attribute(name, Kind.GRAPH, ({ g }) => g));
  }

  #kindOf(name: string): Kind {
    return this.#proto.attribute.find((attribute) => attribute.name === name)?.type ?? Kind.UNDEFINED;
  }

  /** Every attribute as a plain value, for an operator whose attributes only its own schema knows. */
  allAttributes(): Record<string, unknown> {
    const readers: Partial<Record<Kind, (name: string) => unknown>> = {
      [Kind.INT]: this.int,
      [Kind.INTS]: this.ints,
      [Kind.FLOAT]: this.float,
      [Kind.FLOATS]: this.floats,
      [Kind.STRING]: this.string,
      [Kind.STRINGS]: this.strings,
    };
    return Object.fromEntries(
      this.#proto.attribute.map(({ name, type }) => [name, (readers[type] ?? this.tensor).call(this, name)]),
    );
  }

  /** Throws if the node has an attribute or an input that its converter did not ask for. */
  checkAllRead(): void {
    const attribute = this.#proto.attribute.find(({ name }) => !this.#asked.has(name));
    const input = this.#operands.findIndex((operand, position) => operand && !this.#asked.has(position));
    const extra = attribute ? `the attribute ${quote(attribute.name)}` : input >= 0 && `an input ${input + 1}`;
    if (extra) throw new TopiError('unsupported', `has ${extra}, which is not supported for it in opset ${this.opset}`);
  }
}
