// Between ONNX Runtime's tensors and the runtime's. A tensor is told by its fields, so it may be of any copy of the package.

import { type InferenceSession, Tensor } from 'onnxruntime-common';
import { bytesIn, type GivenTensor, type TensorValue } from '../ir/dtype.ts';
import { checkedTensor } from '../runtime/inputs.ts';
import { quote, TopiError } from '../support/errors.ts';
import type { Declared, Description } from './description.ts';

export const isTensor = (value: unknown): value is Tensor =>
  typeof (value as Tensor)?.type === 'string' && Array.isArray((value as Tensor).dims);

function contentsOf(tensor: Tensor, owner: string): GivenTensor {
  if (!isTensor(tensor)) throw new TopiError('input', `${owner} must be a Tensor`);
  const { type, dims, location = 'cpu' } = tensor;
  if (location === 'none') throw new TopiError('input', `${owner} has been disposed`);
  if (!location.startsWith('cpu'))
    throw new TopiError('input', `${owner} lies in a ${location}; bring it to the CPU with its getData()`);
  return { dtype: type, shape: dims, data: tensor.data } as GivenTensor;
}

/** As in ONNX Runtime, an input that is declared as a scalar may have any shape. */
const fits = (shape: readonly number[], { shape: declared = [] }: Declared): boolean =>
  declared.length === 0 ||
  (declared.length === shape.length && declared.every((dim, axis) => typeof dim === 'string' || dim === shape[axis]));

/** The value of each input, in the model's order. Feeds that are no input are ignored, as by onnxruntime-node. */
export function inputsIn(feeds: InferenceSession.FeedsType, { inputs }: Description): TensorValue[] {
  if (typeof feeds !== 'object' || feeds === null || Array.isArray(feeds) || isTensor(feeds))
    throw new TopiError('usage', 'a run takes an object that holds a Tensor under the name of each input');
  return inputs.map((input) => {
    const { name, type } = input;
    const owner = `input ${quote(name)}`;
    if (feeds[name] === undefined) {
      const names = inputs.map((each) => quote(each.name)).join(', ');
      throw new TopiError('input', `missing ${owner}; the model's inputs are ${names}`);
    }
    const value = checkedTensor({ name, dtype: type, shape: [] }, contentsOf(feeds[name], owner));
    if (fits(value.shape, input)) return value;
    const wanted = input.shape?.map((dim) => (dim === '' ? '?' : dim));
    throw new TopiError('input', `${owner} must have the shape [${wanted}], not [${value.shape}]`);
  });
}

/** The output `name` as a new tensor, or in the one that the caller has set aside for it. */
export function outputTensor(name: string, value: TensorValue, into: Tensor | null): Tensor {
  const { dtype, shape, data } = value;
  if (!into) return new Tensor(dtype as Tensor.Type, data as Tensor.DataType, shape);
  const owner = `the tensor for output ${quote(name)}`;
  const target = contentsOf(into, owner);
  const [wanted, given] = [value, target].map((each) => `${each.dtype}[${each.shape}]`);
  if (wanted !== given) throw new TopiError('input', `${owner} must be ${wanted}, not ${given}`);
  bytesIn(target as TensorValue).set(bytesIn(value));
  return into;
}
