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

/** The bytes of a tensor, without a copy. */
export function bytesIn({ data }: TensorValue): Uint8Array {
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}
