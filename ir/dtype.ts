/** The typed array that holds each element type. The 16-bit floats are held as bit patterns. */
export const ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
} as const;

export type DType = keyof typeof ARRAYS;
export const DTYPES = Object.keys(ARRAYS) as readonly DType[];

/** A row-major tensor of known values. */
export type TensorValue<D extends DType = DType> = {
  [T in D]: { readonly dtype: T; readonly shape: readonly number[]; readonly data: (typeof ARRAYS)[T]['prototype'] };
}[D];

/** A `Float16Array`, told by its name so that this type needs no library that declares one. */
type HalfArray = ArrayBufferView & { readonly length: number; readonly [Symbol.toStringTag]: 'Float16Array' };

/** A tensor as users may give it: two types have a second array with the same bits. */
export type GivenTensor =
  | TensorValue
  | { readonly dtype: 'uint8'; readonly shape: readonly number[]; readonly data: Uint8ClampedArray }
  | { readonly dtype: 'float16'; readonly shape: readonly number[]; readonly data: HalfArray };

const SECOND_ARRAYS: Partial<Record<DType, string>> = { uint8: 'Uint8ClampedArray', float16: 'Float16Array' };

/** The arrays that may hold `dtype`, for messages. */
export const arraysFor = (dtype: DType): string =>
  [ARRAYS[dtype].name, SECOND_ARRAYS[dtype] ?? []].flat().join(' or a ');

/** `given` in its type's own array, without a copy; nothing if its data is not an array for that type. */
export function inOwnArray(given: GivenTensor): TensorValue | undefined {
  const { dtype, shape, data } = given;
  // By name, because `instanceof` fails on an array from another realm.
  const array: string | undefined = data?.[Symbol.toStringTag];
  if (array === ARRAYS[dtype].name) return given as TensorValue;
  if (array === undefined || array !== SECOND_ARRAYS[dtype]) return undefined;
  return {
    dtype,
    shape,
    data: new ARRAYS[dtype](data.buffer as ArrayBuffer, data.byteOffset, data.length),
  } as TensorValue;
}

/** One element: a bigint for the 64-bit integers, and 0 or 1 for `bool`. */
export type Scalar = number | bigint;

export const MAX_RANK = 12;
export const MAX_ELEMENTS = 2 ** 31 - 1;

export const isDType = (text: string): text is DType => Object.hasOwn(ARRAYS, text);
export const bytesOf = (dtype: DType): number => ARRAYS[dtype].BYTES_PER_ELEMENT;
export const isHalf = (dtype: DType): boolean => dtype === 'float16' || dtype === 'bfloat16';
export const isFloat = (dtype: DType): boolean => dtype === 'float32' || dtype === 'float64' || isHalf(dtype);
export const isInteger = (dtype: DType): boolean => dtype !== 'bool' && !isFloat(dtype);
export const isUnsigned = (dtype: DType): boolean => dtype[0] === 'u';
export const isBigInteger = (dtype: DType): boolean => dtype === 'int64' || dtype === 'uint64';

/** The least and the greatest value of an integer type or of `bool`. */
export function integerRange(dtype: DType): readonly [bigint, bigint] {
  if (dtype === 'bool') return [0n, 1n];
  const bits = BigInt(8 * bytesOf(dtype));
  return isUnsigned(dtype) ? [0n, (1n << bits) - 1n] : [-(1n << (bits - 1n)), (1n << (bits - 1n)) - 1n];
}

export function elementCount(shape: readonly number[]): number {
  return shape.reduce((count, extent) => count * extent, 1);
}

/** A tensor of zeros. */
export function zeros<D extends DType>(dtype: D, shape: readonly number[]): TensorValue<D> {
  return { dtype, shape, data: new ARRAYS[dtype](elementCount(shape)) } as TensorValue<D>;
}

/** A tensor over `bytes`, which it takes as its own. They are copied only if they do not start at a whole element. */
export function tensorOver(dtype: DType, shape: readonly number[], bytes: Uint8Array): TensorValue {
  const { buffer, byteOffset } = bytes.byteOffset % bytesOf(dtype) === 0 ? bytes : new Uint8Array(bytes);
  const data = new ARRAYS[dtype](buffer as ArrayBuffer, byteOffset, elementCount(shape));
  if (dtype === 'bool') for (let i = 0; i < data.length; i++) data[i] &&= 1;
  return { dtype, shape, data } as TensorValue;
}

/** The bytes of a tensor, without a copy. */
export function bytesIn({ data }: TensorValue): Uint8Array {
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

/** Unlike `slice`, the constructor does not clear the new array before it fills it. */
export function copyOf({ dtype, shape, data }: TensorValue): TensorValue {
  const Copy = ARRAYS[dtype] as new (source: TensorValue['data']) => TensorValue['data'];
  return { dtype, shape: [...shape], data: new Copy(data) } as TensorValue;
}
