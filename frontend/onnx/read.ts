import type { GraphProto, ValueInfoProto } from 'onnx-buf';
import type { Graph } from '../../graph/graph.ts';
import { inContext, quote, TopiError } from '../../ir/errors.ts';
import { bindInputs, type DeclaredInput, type ModelSource, outputNames, type ReadOptions } from '../options.ts';
import { decodeModel } from './decode.ts';
import { Importer } from './importer.ts';
import { initializerNames, namesOf, namesRead, nodesFor, Scope } from './scope.ts';
import { dtypeOf } from './tensors.ts';

/** What exporters write as a dimension's name when they have none for it. Two of these are not one symbol. */
const NAMELESS = /^(|\?|\*|None|-\d+)$/;

function declaredInput({ name, type }: ValueInfoProto): DeclaredInput {
  return inContext(`input ${quote(name)}:`, () => {
    if (type?.value.case !== 'tensorType') throw new TopiError('unsupported', 'only tensors are supported');
    const { elemType, shape } = type.value.value;
    const extents = shape?.dim.map(({ value: dim }, axis) => {
      if (dim.case === 'dimValue' && dim.value >= 0n) return Number(dim.value);
      return dim.case === 'dimParam' && !NAMELESS.test(dim.value) ? dim.value : `${name}_${axis}`;
    });
    return { name, dtype: dtypeOf(elemType), shape: extents };
  });
}

/**
 * The inputs that the built model has or that the options speak of. One with an initialiser is a constant, unless the
 * options give it another value. When outputs are chosen, those that they do not need are left out.
 */
function inputsOf(
  graph: GraphProto,
  wanted: readonly string[],
  options: ReadOptions,
): [ValueInfoProto[], isKept: (name: string) => boolean] {
  const initialised = new Set(initializerNames(graph));
  const needed = options.outputs?.length && new Set([...wanted, ...nodesFor(graph.node, wanted).flatMap(namesRead)]);
  const isKept = (name: string): boolean => !needed || needed.has(name);
  const isIn = (option: object | undefined, name: string): boolean => Object.hasOwn(option ?? {}, name);
  const isListed = ({ name }: ValueInfoProto): boolean =>
    isIn(options.constants, name) || (!initialised.has(name) && (isKept(name) || isIn(options.shapes, name)));
  return [graph.input.filter(isListed), isKept];
}

/** Imports an ONNX model. */
export function readOnnx(source: ModelSource, options: ReadOptions): Graph {
  return inContext(`${source.name}:`, () => {
    const model = decodeModel(source.bytes);
    const { graph } = model;
    const values = [...namesOf(graph.input), ...initializerNames(graph), ...graph.node.flatMap(({ output }) => output)];
    const wanted = outputNames(namesOf(graph.output), values.filter(Boolean), options);
    if (wanted.length === 0) throw new TopiError('model', 'the model has no outputs');
    const [listed, isKept] = inputsOf(graph, wanted, options);
    const { tensors, inputs } = bindInputs(listed.map(declaredInput), options);
    if (tensors.size < listed.length) throw new TopiError('model', 'two of its inputs have one name');

    const { readBeside } = source;
    const scope = new Scope();
    scope.defineInitializers(graph, readBeside);
    for (const [name, tensor] of tensors) scope.define(name, tensor);
    const results = new Importer(model, readBeside).import(scope, wanted);
    return {
      inputs: inputs.filter(({ name }) => isKept(name)),
      outputs: new Map(wanted.map((name, i) => [name, results[i]])),
    };
  });
}
