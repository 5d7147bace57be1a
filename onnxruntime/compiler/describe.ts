import {
  type GraphProto,
  type NodeProto,
  type SparseTensorProto,
  type TensorProto,
  TensorProto_DataLocation,
  TensorProto_DataType,
  type ValueInfoProto,
} from 'onnx-buf';
import type { Model } from '../../frontend/onnx/decode.ts';
import { initializerNames } from '../../frontend/onnx/dependencies.ts';
import { declaredInput, dimsOf } from '../../frontend/onnx/read.ts';
import { isDType } from '../../ir/dtype.ts';
import { quote, TopiError } from '../../support/errors.ts';
import type { Declared, Description } from '../description.ts';

const TYPE_NAMES: Readonly<Record<string, string>> = { FLOAT: 'float32', DOUBLE: 'float64' };

function declared(value: ValueInfoProto): Declared {
  const { name, type: { value: kind } = {} } = value;
  // An output need not be declared at all.
  if (kind?.case !== 'tensorType') return { name, isUnsupported: kind?.case !== undefined };
  const code = TensorProto_DataType[kind.value.elemType] ?? `number ${kind.value.elemType}`;
  const type = TYPE_NAMES[code] ?? code.toLowerCase();
  const isUnsupported = type === 'bfloat16' || !(isDType(type) || type === 'undefined');
  return { name, type, shape: dimsOf(value)?.map((dim) => dim ?? ''), isUnsupported };
}

function input(value: ValueInfoProto): Description['inputs'][number] {
  const { dtype } = declaredInput(value, undefined);
  if (dtype !== 'bfloat16') return { ...declared(value), type: dtype };
  const advice = 'build the model ahead with topi-build';
  throw new TopiError('unsupported', `input ${quote(value.name)} is bfloat16, which a Tensor cannot hold; ${advice}`);
}

const partsOf = (sparse: SparseTensorProto | undefined): (TensorProto | undefined)[] => [
  sparse?.values,
  sparse?.indices,
];

const storedInNodes = (nodes: readonly NodeProto[]): (TensorProto | undefined)[] =>
  nodes
    .flatMap(({ attribute }) => attribute)
    .flatMap(({ t, sparseTensor, g }) => [t, ...partsOf(sparseTensor), ...(g ? storedIn(g) : [])]);

const storedIn = ({ initializer, sparseInitializer, node }: GraphProto): (TensorProto | undefined)[] => [
  ...initializer,
  ...sparseInitializer.flatMap(partsOf),
  ...storedInNodes(node),
];

export function describe({ graph, functions }: Model): Description {
  const initialised = new Set(initializerNames(graph));
  const locations = [...storedIn(graph), ...storedInNodes(functions.flatMap(({ node }) => node))]
    .flatMap((tensor) => (tensor?.dataLocation === TensorProto_DataLocation.EXTERNAL ? tensor.externalData : []))
    .flatMap(({ key, value }) => (key === 'location' && value ? value : []));
  return {
    inputs: graph.input.filter(({ name }) => !initialised.has(name)).map(input),
    outputs: graph.output.map(declared),
    dataFiles: [...new Set(locations)],
  };
}
