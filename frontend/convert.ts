import type { DType, TensorValue } from '../ir/dtype.ts';
import { scalarsOf } from '../ir/scalar.ts';
import { fittingTensor } from '../ir/tensor-of.ts';

/** `value` in `dtype`, unless an element does not fit. `note` is told of a conversion. */
export function convertValue(value: TensorValue, dtype: DType, note: (message: string) => void): TensorValue {
  if (value.dtype === dtype) return value;
  const converted = fittingTensor(dtype, value.shape, scalarsOf(value));
  note(`was converted from ${value.dtype} to ${dtype}`);
  return converted;
}
