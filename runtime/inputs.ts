import { arraysFor, elementCount, type GivenTensor, inOwnArray, MAX_ELEMENTS, type TensorValue } from '../ir/dtype.ts';
import { quote, TopiError } from '../support/errors.ts';
import type { PortInfo, Signature } from './manifest.ts';
import type { GivenTensors, RunOptions } from './model.ts';
import { type Dims, printSize, type SizeOf, sizeEvaluator } from './sizes.ts';

const isExtent = (value: number): boolean => Number.isInteger(value) && value >= 0 && value <= MAX_ELEMENTS;
const listed = (names: readonly string[]): string => names.map(quote).join(', ') || 'none';

export function refuse(port: PortInfo, problem: string): never {
  throw new TopiError('input', `input ${quote(port.name)} ${problem}`);
}

/** Kernels rely on a `bool` being 0 or 1. Four at a time where alignment allows, since a mask can be large. */
function holdsOnlyFlags(data: Uint8Array): boolean {
  const count = data.byteOffset % 4 === 0 ? data.length >> 2 : 0;
  const words = new Int32Array(data.buffer, count && data.byteOffset, count);
  let bits = 0;
  for (let i = 0; i < count; i++) bits |= words[i];
  for (let i = 4 * count; i < data.length; i++) bits |= data[i];
  return (bits & 0xfefefefe) === 0;
}

export function checkTypeAndShape(port: PortInfo, given: Pick<GivenTensor, 'dtype' | 'shape'>): void {
  if (!Array.isArray(given?.shape)) refuse(port, 'must be an object with dtype, shape and data');
  const { dtype, shape } = given;
  if (dtype !== port.dtype) refuse(port, `must be ${port.dtype}, not ${dtype}`);
  if (!shape.every(isExtent)) refuse(port, `has the shape [${shape}]; an extent is a whole number from 0 to 2^31 - 1`);
}

export function checkedTensor(port: PortInfo, given: GivenTensor): TensorValue {
  checkTypeAndShape(port, given);
  const { dtype, shape, data } = given;
  const value = inOwnArray(given) ?? refuse(port, `is ${dtype}, so its data must be a ${arraysFor(dtype)}`);
  if (data.length !== elementCount(shape)) {
    refuse(port, `has the shape [${shape}], which needs ${elementCount(shape)} elements, not ${data.length}`);
  }
  if (value.dtype === 'bool' && !holdsOnlyFlags(value.data)) refuse(port, 'is bool, so its data must be 0s and 1s');
  return value;
}

/** The tensors for a model's inputs, in order, each of the right type and consistent in itself. An `optional` one may be left out. */
export function orderedInputs(signature: Signature, given: GivenTensors): TensorValue[];
export function orderedInputs<Checked = TensorValue>(
  signature: Signature,
  given: GivenTensors,
  optional: readonly PortInfo[],
  check?: (port: PortInfo, given: GivenTensor) => Checked,
): (Checked | undefined)[];
export function orderedInputs(
  { inputs }: Signature,
  given: GivenTensors,
  optional: readonly PortInfo[] = [],
  check: (port: PortInfo, given: GivenTensor) => unknown = checkedTensor,
): unknown[] {
  if (typeof given !== 'object' || given === null) {
    throw new TopiError('input', 'a run takes an object that holds each input under its name');
  }
  const names = (): string[] => inputs.map(({ name }) => name);
  const values = inputs.map((port) => {
    if (!Object.hasOwn(given, port.name)) {
      if (optional.includes(port)) return undefined;
      throw new TopiError('input', `missing input ${quote(port.name)}; the model's inputs are ${listed(names())}`);
    }
    return check(port, given[port.name]);
  });
  if (Object.keys(given).length > values.filter(Boolean).length) {
    const unknown = Object.keys(given).find((name) => !names().includes(name)) as string;
    throw new TopiError('input', `there is no input ${quote(unknown)}; the model's inputs are ${listed(names())}`);
  }
  return values;
}

/** The size that `values` give each symbol. Throws unless their shapes are the ones that the model then needs. */
export function bindSymbols(
  signature: Signature,
  values: readonly { readonly shape: readonly number[]; readonly data?: ArrayLike<unknown> }[],
): Dims {
  const { inputs, sharedSizes } = signature;
  const dims = new Map<string, number>();
  const binders = new Map<string, PortInfo>();
  const wrongShape = (port: PortInfo, given: readonly number[], detail = ''): never =>
    refuse(port, `must have the shape [${port.shape.map((d) => printSize(d, sharedSizes))}], not [${given}]${detail}`);
  const bind = (symbol: string, size: number, port: PortInfo): void => {
    const first = binders.get(symbol);
    if (first && dims.get(symbol) !== size) {
      refuse(port, `makes ${symbol} ${size}, but input ${quote(first.name)} makes it ${dims.get(symbol)}`);
    }
    dims.set(symbol, size);
    binders.set(symbol, first ?? port);
  };
  inputs.forEach((port, i) => {
    const { shape, data } = values[i];
    if (shape.length !== port.shape.length) wrongShape(port, shape);
    for (let axis = 0; axis < shape.length; axis++) {
      const dim = port.shape[axis];
      if (typeof dim === 'string') bind(dim, shape[axis], port);
    }
    if (port.binds === undefined || !data) return;
    if (!isExtent(Number(data[0]))) refuse(port, `is a size, so it must be from 0 to 2^31 - 1, not ${data[0]}`);
    bind(port.binds, Number(data[0]), port);
  });
  const unbound = signature.symbols.find((symbol) => !dims.has(symbol));
  if (unbound !== undefined) throw new TopiError('shape', `no input gives the size ${unbound} its value`);

  const sizeOf = sizeEvaluator(sharedSizes, dims);
  inputs.forEach((port, i) => {
    const { shape } = values[i];
    const axis = port.shape.findIndex((dim, at) => sizeOf(dim) !== shape[at]);
    if (axis >= 0) wrongShape(port, shape, `: axis ${axis} must be ${sizeOf(port.shape[axis])}`);
  });
  return dims;
}

/** Each target accepts the others' too, so that one call can load any. */
const LOAD_OPTIONS = ['threads', 'relaxed', 'weights', 'module', 'device', 'emulate', 'threadOrder', 'contract'];

export function checkLoadOptions(options: object): void {
  const unknown = Object.keys(options).find((key) => !LOAD_OPTIONS.includes(key));
  if (unknown !== undefined)
    throw new TopiError('usage', `load has no option ${quote(unknown)}; its options are ${listed(LOAD_OPTIONS)}`);
}

/** A turn's number is a size, so no run takes more. */
export const MOST_TURNS = MAX_ELEMENTS - 1;

/** A second argument that is no object, as `map` passes, means no options. `own` names those of the target. */
export function checkRunOptions(options: RunOptions, own: readonly string[] = []): void {
  const { signal, maxTurns = 0, ...others } = typeof options === 'object' ? { ...options } : {};
  const unknown = Object.keys(others).find((name) => !own.includes(name));
  if (unknown !== undefined)
    throw new TopiError(
      'usage',
      `run has no option ${quote(unknown)}; its options are ${listed([...own, 'signal'])} and "maxTurns"`,
    );
  if (signal !== undefined && typeof signal?.throwIfAborted !== 'function')
    throw new TopiError('usage', 'the option signal must be an AbortSignal');
  if (!(maxTurns >= 0 && (Number.isInteger(maxTurns) || maxTurns === Infinity)))
    throw new TopiError('usage', `maxTurns must be a whole number from 0, not ${maxTurns}`);
}

/** Sizes that the caller gives by name, checked against the model's symbols. */
export function namedSizes({ symbols }: Signature, given: Readonly<Record<string, number>>): Dims {
  const dims = new Map(Object.entries(given));
  const missing = symbols.find((symbol) => !dims.has(symbol));
  const known = `the model's symbols are ${listed(symbols)}`;
  if (missing !== undefined) throw new TopiError('input', `missing a size for ${quote(missing)}; ${known}`);
  for (const [symbol, size] of dims) {
    if (!symbols.includes(symbol)) throw new TopiError('input', `there is no symbol ${quote(symbol)}; ${known}`);
    if (!isExtent(size)) {
      throw new TopiError('input', `the size ${quote(symbol)} must be a whole number from 0 to 2^31 - 1, not ${size}`);
    }
  }
  return dims;
}

/** Throws unless `dims` meet the model's requirements. Gives the function that computes its sizes. */
export function checkRequirements({ requirements, sharedSizes }: Signature, dims: Dims): SizeOf {
  const sizeOf = sizeEvaluator(sharedSizes, dims);
  const broken = requirements.find(({ condition }) => !sizeOf(condition));
  if (!broken) return sizeOf;
  throw new TopiError(
    'shape',
    broken.message.map((part) => (typeof part === 'string' ? part : sizeOf(part.size))).join(''),
  );
}
