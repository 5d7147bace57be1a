import { type SparseTensorProto, type TensorProto, TensorProto_DataLocation, TensorProto_DataType } from 'onnx-buf';
import {
  bytesIn,
  bytesOf,
  type DType,
  elementCount,
  type Scalar,
  type TensorValue,
  tensorOver,
  zeros,
} from '../../ir/dtype.ts';
import { toShape } from '../../ir/shape.ts';
import { inContext, quote, TopiError } from '../../support/errors.ts';
import { originScope } from '../../te/scope.ts';
import { constant } from '../../te/sources.ts';
import type { Tensor } from '../../te/tensor.ts';
import * as topi from '../../topi/index.ts';
import { isLfsPointer, LFS_ADVICE, OPENING_BYTES, type ReadBeside } from '../source.ts';
import { type Narrow, type NarrowBits, withBits } from './values/narrow.ts';

const DTYPES: Partial<Record<TensorProto_DataType, DType>> = {
  [TensorProto_DataType.BOOL]: 'bool',
  [TensorProto_DataType.INT8]: 'int8',
  [TensorProto_DataType.INT16]: 'int16',
  [TensorProto_DataType.INT32]: 'int32',
  [TensorProto_DataType.INT64]: 'int64',
  [TensorProto_DataType.UINT8]: 'uint8',
  [TensorProto_DataType.UINT16]: 'uint16',
  [TensorProto_DataType.UINT32]: 'uint32',
  [TensorProto_DataType.UINT64]: 'uint64',
  [TensorProto_DataType.FLOAT16]: 'float16',
  [TensorProto_DataType.BFLOAT16]: 'bfloat16',
  [TensorProto_DataType.FLOAT]: 'float32',
  [TensorProto_DataType.DOUBLE]: 'float64',
};

/** An integer type that ONNX packs into bytes, and the type that holds one element. */
export interface NarrowType {
  readonly bits: NarrowBits;
  readonly dtype: 'int8' | 'uint8';
}

const NARROW_TYPES: Partial<Record<TensorProto_DataType, NarrowType>> = {
  [TensorProto_DataType.INT4]: { bits: 4, dtype: 'int8' },
  [TensorProto_DataType.UINT4]: { bits: 4, dtype: 'uint8' },
  [TensorProto_DataType.INT2]: { bits: 2, dtype: 'int8' },
  [TensorProto_DataType.UINT2]: { bits: 2, dtype: 'uint8' },
};

export const narrowTypeOf = (code: number): NarrowType | undefined => NARROW_TYPES[code as TensorProto_DataType];

/** The type that ONNX gives the number `code`. */
export function dtypeOf(code: number): DType {
  const dtype = DTYPES[code as TensorProto_DataType];
  if (dtype) return dtype;
  const name = TensorProto_DataType[code]?.toLowerCase() ?? `number ${code}`;
  const except = narrowTypeOf(code) ? ', except in constants and as the result of QuantizeLinear' : '';
  throw new TopiError('unsupported', `the element type ${name} is not supported${except}`);
}

function checkedShape(dims: readonly bigint[]): number[] {
  const shape = dims.map(Number);
  toShape(shape);
  return shape;
}

function externalBytes({ externalData }: TensorProto, size: number, readBeside: ReadBeside): Uint8Array {
  const entry = (key: string): string | undefined => externalData.find((each) => each.key === key)?.value;
  const location = entry('location');
  const [offset, length] = [Number(entry('offset') ?? 0), Number(entry('length') ?? size)];
  if (!location || ![offset, length].every((count) => Number.isSafeInteger(count) && count >= 0)) {
    throw new TopiError('model', 'the location, offset or length of its external data is malformed');
  }
  const file = inContext('it needs its data file, and', () => readBeside(location));
  if (isLfsPointer(file.read(0, Math.min(file.size, OPENING_BYTES))))
    throw new TopiError('file', `the data file ${quote(location)} ${LFS_ADVICE}`);
  if (offset + length > file.size) {
    const sizes = `it has ${file.size} bytes, and the model reads up to ${offset + length}`;
    throw new TopiError('file', `the data file ${quote(location)} is truncated: ${sizes}`);
  }
  return file.read(offset, length);
}

/** Smaller raw data is copied. Larger has lengths of three bytes or more, for itself and for its tensor. */
const MIN_UNCOPIED_BYTES = 1 << 14;

/**
 * Raw data that starts at a whole element. Large data stays in the file's bytes, and moves back by up to seven of them:
 * at least eight bytes of tags and lengths lie before it, and those have been parsed.
 */
function inlineBytes(proto: TensorProto, dtype: DType): Uint8Array {
  const { buffer, byteOffset, length } = proto.rawData;
  if (length < MIN_UNCOPIED_BYTES) return new Uint8Array(proto.rawData);
  const start = byteOffset - (byteOffset % bytesOf(dtype));
  if (start < byteOffset) new Uint8Array(buffer).copyWithin(start, byteOffset, byteOffset + length);
  proto.rawData = new Uint8Array(buffer, start, length); // a function's tensors are decoded for each call
  return proto.rawData;
}

/** The field in which a tensor of this type lists its elements. 16-bit floats are listed as bit patterns. */
function listedElements(proto: TensorProto, dtype: DType): readonly Scalar[] {
  if (dtype === 'float32') return proto.floatData;
  if (dtype === 'float64') return proto.doubleData;
  if (dtype === 'int64') return proto.int64Data;
  if (dtype === 'uint64') return proto.uint64Data;
  return dtype === 'uint32' ? proto.uint64Data.map(Number) : proto.int32Data;
}

/** The values of a stored tensor. */
export const decodeTensor = (proto: TensorProto, readBeside: ReadBeside): TensorValue =>
  decodeAs(dtypeOf(proto.dataType), checkedShape(proto.dims), proto, readBeside);

function decodeAs(dtype: DType, shape: readonly number[], proto: TensorProto, readBeside: ReadBeside): TensorValue {
  const size = elementCount(shape) * bytesOf(dtype);
  const isExternal = proto.dataLocation === TensorProto_DataLocation.EXTERNAL;
  const raw = isExternal ? externalBytes(proto, size, readBeside) : inlineBytes(proto, dtype);
  const listed = listedElements(proto, dtype);
  const stored = raw.length || listed.length * bytesOf(dtype);
  if (stored !== size)
    throw new TopiError('model', `${dtype}[${shape}] needs ${size} bytes, and the file has ${stored}`);

  if (raw.length > 0) return tensorOver(dtype, shape, raw);
  const value = zeros(dtype, shape);
  value.data.set(listed as never);
  return tensorOver(dtype, shape, bytesIn(value));
}

/** A stored tensor as a constant. Narrow integers stay packed, behind a stage that unpacks them. */
export function storedConstant(proto: TensorProto, name: string, readBeside: ReadBeside): Tensor | Narrow {
  const narrow = narrowTypeOf(proto.dataType);
  if (!narrow) return constant(decodeTensor(proto, readBeside), { name });
  const { bits, dtype } = narrow;
  const [shape, perByte] = [checkedShape(proto.dims), 8 / bits];
  // The elements are packed as one run, so a row may start inside a byte.
  const hasWholeRows = (shape.at(-1) ?? 1) % perByte === 0;
  const [rows, count] = hasWholeRows ? [shape.slice(0, -1), shape[shape.length - 1]] : [[], elementCount(shape)];
  const packed = constant(decodeAs('uint8', [...rows, Math.ceil(count / perByte)], proto, readBeside), { name });
  return originScope({ node: name, operator: 'unpack_bits' }, () => {
    const levels = topi.unpackBits(packed, { bits, signed: dtype === 'int8', count });
    return withBits(hasWholeRows ? levels : topi.reshape(levels, { shape }), bits);
  });
}

/** A sparse tensor, written out. Its indices are row-major positions, or one row of coordinates for each value. */
export function decodeSparseTensor({ values, indices, dims }: SparseTensorProto, readBeside: ReadBeside): TensorValue {
  if (!values || !indices) throw new TopiError('model', 'a sparse tensor needs values and indices');
  const [stored, where] = [values, indices].map((part) => decodeTensor(part, readBeside));
  const dense = zeros(stored.dtype, checkedShape(dims));
  const extents = where.shape.length === 2 ? dense.shape : [dense.data.length];
  const fits = (index: Scalar, i: number): boolean => index >= 0 && index < extents[i % extents.length];
  if (where.dtype !== 'int64' || where.data.length !== stored.data.length * extents.length || !where.data.every(fits)) {
    throw new TopiError('model', `the indices of a sparse tensor do not fit its values and its shape [${dims}]`);
  }
  for (let i = 0; i < stored.data.length; i++) {
    const position = extents.reduce((flat, extent, k) => flat * extent + Number(where.data[i * extents.length + k]), 0);
    dense.data[position] = stored.data[i];
  }
  return dense;
}
