import type { Graph } from '../../graph/graph.ts';
import { size } from '../../ir/construct.ts';
import { isInteger } from '../../ir/dtype.ts';
import { inContext } from '../../ir/errors.ts';
import { placeholder } from '../../te/sources.ts';
import type { Tensor } from '../../te/tensor.ts';
import {
  bindInputs,
  type DeclaredInput,
  type Extent,
  type ModelSource,
  outputNames,
  type ReadOptions,
} from '../options.ts';
import { applyFunction } from './apply.ts';
import { namesUsedAsSizes } from './calls.ts';
import { entryOf, parseProgram } from './parse.ts';
import { declaredType } from './scope.ts';
import type { Source } from './source.ts';
import { bareName, type Expression } from './syntax.ts';

function inputExtent(source: Source, extent: Expression): Extent {
  if (extent.kind === 'number' && typeof extent.value === 'bigint') return Number(extent.value);
  const symbol = bareName(extent);
  if (symbol !== undefined) return symbol;
  throw source.error('shape', extent.at, "an input's size must be a symbol or an integer; give this one a name");
}

/** A scalar argument and the size of the same name are one thing, so an option for either is an option for both. */
function joinScalarsAndSizes(declared: readonly DeclaredInput[], options: ReadOptions): ReadOptions {
  const dims = new Map(Object.entries(options.dims ?? {}));
  const constants = new Map(Object.entries(options.constants ?? {}));
  for (const { name, dtype, shape } of declared) {
    if (shape?.length || !isInteger(dtype)) continue;
    const given = constants.get(name) ?? dims.get(name);
    if (given === undefined) continue;
    constants.set(name, given);
    const value = Number(typeof given === 'object' && given !== null && 'data' in given ? given.data[0] : given);
    if (!declared.some((input) => input.shape?.includes(name))) dims.delete(name);
    else if (!dims.has(name)) dims.set(name, value);
  }
  return { ...options, dims: Object.fromEntries(dims), constants: Object.fromEntries(constants) };
}

/** `tensor`, made to give its value to the size of its name if it is an integer input of rank 0. */
export function asSizeInput(tensor: Tensor): Tensor {
  const { name, dtype, op, rank } = tensor;
  const qualifies = op.kind === 'placeholder' && rank === 0 && isInteger(dtype);
  return qualifies ? placeholder([], { name, dtype, binds: size(name) }) : tensor;
}

/** Reads a `.tc` file. The arguments of its entry are the model's inputs. */
export function readComprehensions({ name: file, bytes }: ModelSource, options: ReadOptions): Graph {
  const program = parseProgram(file, new TextDecoder().decode(bytes));
  const { source } = program;
  const entry = entryOf(program, options.entry);
  const declared = entry.parameters.map((parameter) => ({
    name: parameter.name,
    dtype: declaredType(source, parameter),
    shape: parameter.sizes.map((extent) => inputExtent(source, extent)),
  }));
  const given = joinScalarsAndSizes(declared, options);
  const sizeNames = namesUsedAsSizes(program, entry);
  const bound = source.blame(entry.at, () => bindInputs(declared, given, [...sizeNames]));
  const args = declared.map(({ name }) => {
    const tensor = bound.tensors.get(name) as Tensor;
    return sizeNames.has(name) ? asSizeInput(tensor) : tensor;
  });
  const sizes = new Map([...bound.symbols].filter(([, extent]) => extent.kind === 'const'));
  const { tensors } = applyFunction(program, entry, args, { sizes });
  const results = entry.results.map(({ name }) => name);
  const names = inContext(`${file}:`, () => outputNames(results, tensors.keys(), options));
  return {
    inputs: args.filter(({ op }) => op.kind === 'placeholder'),
    outputs: new Map(names.map((name) => [name, tensors.get(name) as Tensor])),
  };
}
