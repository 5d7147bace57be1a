import { type DType, integerRange, isFloat, type Scalar, type TensorValue } from '../ir/dtype.ts';
import { TopiError } from '../ir/errors.ts';
import { narrowing, scalarsOf, tensorOf } from '../ir/scalar.ts';

/** A tensor of `elements`, unless one does not fit in `dtype`. Floats may round, but not to infinity. */
export function fittingTensor(dtype: DType, shape: readonly number[], elements: ArrayLike<Scalar>): TensorValue {
  const narrow = narrowing(dtype);
  const [least, greatest] = isFloat(dtype) ? [] : integerRange(dtype);
  const fits = (value: Scalar): boolean =>
    least === undefined || greatest === undefined
      ? !Number.isFinite(Number(value)) || Number.isFinite(narrow(value))
      : (typeof value === 'bigint' || Number.isInteger(value)) && value >= least && value <= greatest;
  for (let i = 0; i < elements.length; i++) {
    if (!fits(elements[i])) throw new TopiError('type', `holds ${elements[i]}, which does not fit in ${dtype}`);
  }
  return tensorOf(dtype, shape, elements);
}

/** `value` in `dtype`, unless an element does not fit. `note` is told of a conversion. */
export function convertValue(value: TensorValue, dtype: DType, note: (message: string) => void): TensorValue {
  if (value.dtype === dtype) return value;
  const converted = fittingTensor(dtype, value.shape, scalarsOf(value));
  note(`was converted from ${value.dtype} to ${dtype}`);
  return converted;
}
