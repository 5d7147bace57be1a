import type { GraphProto, ValueInfoProto } from 'onnx-buf';
import type { Graph } from '../../graph/graph.ts';
import { withRequirements } from '../../graph/requirements.ts';
import { inContext, quote, TopiError } from '../../support/errors.ts';
import { uniqueNames } from '../../support/names.ts';
import { type BoundInputs, bindInputs, type DeclaredInput } from '../inputs.ts';
import { type Extent, outputNames, type ReadOptions } from '../options.ts';
import type { ModelSource, ReadBeside } from '../source.ts';
import { decodeModel, type Model } from './decode.ts';
import { initializerNames, namesOf, namesRead, nodesFor } from './dependencies.ts';
import { Importer, notATensor } from './importer.ts';
import type { Decider } from './node.ts';
import { Scope } from './scope.ts';
import { dtypeOf } from './tensors.ts';

/** What exporters write as a dimension's name when they have none for it. Two of these are not one symbol. */
const NAMELESS = /^(|\?|\*|None|-?\d+)$/;

/** The extents that a value is declared with, or nothing if it has no shape. */
export function dimsOf({ type }: ValueInfoProto): (Extent | undefined)[] | undefined {
  const shape = type?.value.case === 'tensorType' ? type.value.value.shape : undefined;
  return shape?.dim.map(({ value: dim }) => {
    if (dim.case === 'dimValue' && dim.value >= 0n) return Number(dim.value);
    return dim.case === 'dimParam' && !NAMELESS.test(dim.value) ? dim.value : undefined;
  });
}

const isSymbol = (extent: Extent | undefined): extent is string => typeof extent === 'string';

/** The shape of each input. A dimension with no name gets one that the model does not use. */
function shapesOf(inputs: readonly ValueInfoProto[]): Map<ValueInfoProto, Extent[] | undefined> {
  const unused = uniqueNames(undefined, inputs.flatMap(dimsOf).filter(isSymbol));
  return new Map(
    inputs.map((input) => [input, dimsOf(input)?.map((dim, axis) => dim ?? unused({ name: `${input.name}_${axis}` }))]),
  );
}

const OTHER_KINDS: Readonly<Record<string, string>> = {
  sequenceType: 'a sequence',
  optionalType: 'an optional',
  mapType: 'a map',
};

export function declaredInput({ name, type }: ValueInfoProto, shape: readonly Extent[] | undefined): DeclaredInput {
  return inContext(`input ${quote(name)}:`, () => {
    if (type?.value.case !== 'tensorType') {
      const kind = type?.value.case && OTHER_KINDS[type.value.case];
      throw new TopiError('unsupported', `${kind ? `it is ${kind}, and ` : ''}only tensors are supported as inputs`);
    }
    return { name, dtype: dtypeOf(type.value.value.elemType), shape };
  });
}

/** Applies the options to the inputs. One that has an initialiser is a constant, unless the options give another. */
function boundInputs(graph: GraphProto, wanted: readonly string[], options: ReadOptions): BoundInputs {
  const initialised = new Set(initializerNames(graph));
  // When outputs are chosen, the inputs that they do not need are left out.
  const needed = options.outputs?.length && new Set([...wanted, ...nodesFor(graph.node, wanted).flatMap(namesRead)]);
  const isNeeded = ({ name }: { readonly name: string }): boolean => !needed || needed.has(name);
  const isIn = (option: object | undefined, { name }: ValueInfoProto): boolean => Object.hasOwn(option ?? {}, name);
  const listed = graph.input.filter(
    (input) =>
      isIn(options.constants, input) ||
      (!initialised.has(input.name) && (isNeeded(input) || isIn(options.shapes, input))),
  );
  const shapes = shapesOf(graph.input);
  const declared = listed.map((input) => declaredInput(input, shapes.get(input)));
  const bound = bindInputs(declared, options, [...shapes.values()].flat().filter(isSymbol));
  if (bound.tensors.size < listed.length) throw new TopiError('model', 'two of its inputs have one name');
  return { ...bound, inputs: bound.inputs.filter(isNeeded) };
}

/** To the importer an optional that has a value is just that value, so only the declaration tells. */
function checkNoOptionals(outputs: readonly ValueInfoProto[]): void {
  const optional = outputs.find(({ type }) => type?.value.case === 'optionalType');
  if (optional) throw notATensor(optional.name, 'an optional');
}

/** Imports a model that has been parsed. */
export function importOnnx(model: Model, readBeside: ReadBeside, options: ReadOptions, decider?: Decider): Graph {
  const { graph } = model;
  const values = [...namesOf(graph.input), ...initializerNames(graph), ...graph.node.flatMap(({ output }) => output)];
  const wanted = outputNames(namesOf(graph.output), values.filter(Boolean), options);
  if (wanted.length === 0) throw new TopiError('model', 'the model has no outputs');
  checkNoOptionals(graph.output.filter(({ name }) => wanted.includes(name)));
  const { tensors, inputs } = boundInputs(graph, wanted, options);

  const scope = new Scope();
  scope.defineInitializers(graph, readBeside);
  for (const [name, tensor] of tensors) scope.define(name, tensor);
  const importer = new Importer(model, readBeside, decider);
  const results = importer.import(scope, wanted);
  const outputs = new Map(wanted.map((name, i) => [name, results[i]]));
  return withRequirements({ inputs, outputs }, importer.requirements);
}

/** Imports an ONNX file. */
export const readOnnx = ({ name, bytes, readBeside }: ModelSource, options: ReadOptions): Graph =>
  inContext(`${name}:`, () => importOnnx(decodeModel(bytes), readBeside, options));
