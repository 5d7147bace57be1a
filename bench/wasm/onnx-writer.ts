import { create, toBinary } from '@bufbuild/protobuf';
import {
  AttributeProto_AttributeType,
  ModelProtoSchema,
  type NodeProto,
  NodeProtoSchema,
  TensorProto_DataType,
  type ValueInfoProto,
  ValueInfoProtoSchema,
} from 'onnx-buf';
import { bytesIn, type DType, elementCount, type TensorValue } from '../../ir/dtype.ts';
import { tensorOf } from '../../ir/tensor-of.ts';
import { randomStream } from '../../tune/random-inputs.ts';

type Attributes = Readonly<Record<string, number | readonly number[]>>;

/** The type of an input, whose extents may be symbols. */
interface Declared {
  readonly dtype: DType;
  readonly shape: readonly (number | string)[];
}

const typeOf = ({ dtype }: Declared): number =>
  TensorProto_DataType[(dtype === 'float32' ? 'FLOAT' : dtype.toUpperCase()) as keyof typeof TensorProto_DataType];

/** Writes an ONNX model node by node, with seeded inputs, so that every runtime is given the same graph. */
export class OnnxWriter {
  readonly inputs: Record<string, TensorValue> = {};
  readonly weights: Record<string, TensorValue> = {};
  readonly #declared: Record<string, Declared> = {};
  readonly #nodes: NodeProto[] = [];
  readonly #random = randomStream(0);
  #values = 0;

  uniform(shape: readonly number[], low = -1, high = 1): TensorValue {
    const data = new Float32Array(elementCount(shape)).map(() => low + (high - low) * this.#random());
    return { dtype: 'float32', shape, data };
  }

  input(name: string, value: TensorValue | number[]): string {
    this.inputs[name] = Array.isArray(value) ? this.uniform(value) : value;
    return name;
  }

  /** An input that has no value here. */
  declare(name: string, dtype: DType, shape: Declared['shape']): string {
    this.#declared[name] = { dtype, shape };
    return name;
  }

  weight(name: string, shape: readonly number[], bound = 0.1): string {
    this.weights[name] = this.uniform(shape, -bound, bound);
    return name;
  }

  constant(value: TensorValue): string {
    const name = `constant${this.#values++}`;
    this.weights[name] = value;
    return name;
  }

  /** A node with several results, or with these. `type` may begin with a domain. A number among the operands is a `float32` scalar. */
  nodes(
    results: number | readonly string[],
    type: string,
    operands: readonly (string | number)[],
    attributes: Attributes = {},
  ): string[] {
    const { FLOAT, INT, INTS } = AttributeProto_AttributeType;
    const [opType, ...domain] = type.split('.').reverse();
    const input = operands.map((x) => (typeof x === 'string' ? x : this.constant(tensorOf('float32', [], [x]))));
    const output =
      typeof results === 'number' ? Array.from({ length: results }, () => `${opType}${this.#values++}`) : [...results];
    const attribute = Object.entries(attributes).map(([name, value]) => {
      if (typeof value !== 'number') return { name, type: INTS, ints: value.map(BigInt) };
      return Number.isInteger(value) ? { name, type: INT, i: BigInt(value) } : { name, type: FLOAT, f: value };
    });
    this.#nodes.push(
      create(NodeProtoSchema, {
        name: output[0],
        opType,
        domain: domain.reverse().join('.'),
        input,
        output,
        attribute,
      }),
    );
    return output;
  }

  node(opType: string, operands: readonly (string | number)[], attributes?: Attributes): string {
    return this.nodes(1, opType, operands, attributes)[0];
  }

  bytes(outputs: readonly string[]): Uint8Array {
    const input = Object.entries<Declared>({ ...this.inputs, ...this.#declared }).map(
      ([name, value]): ValueInfoProto => {
        const dim = value.shape.map((extent) => ({
          value:
            typeof extent === 'string'
              ? { case: 'dimParam' as const, value: extent }
              : { case: 'dimValue' as const, value: BigInt(extent) },
        }));
        const tensor = { elemType: typeOf(value), shape: { dim } };
        return create(ValueInfoProtoSchema, { name, type: { value: { case: 'tensorType', value: tensor } } });
      },
    );
    const initializer = Object.entries(this.weights).map(([name, value]) => ({
      name,
      dataType: typeOf(value),
      dims: value.shape.map(BigInt),
      rawData: bytesIn(value) as Uint8Array<ArrayBuffer>,
    }));
    const graph = { name: 'bench', node: this.#nodes, input, initializer, output: outputs.map((name) => ({ name })) };
    const opsetImport = [{ version: 20n }, { domain: 'com.microsoft', version: 1n }];
    const model = create(ModelProtoSchema, { irVersion: 9n, opsetImport, graph });
    return toBinary(ModelProtoSchema, model);
  }
}
