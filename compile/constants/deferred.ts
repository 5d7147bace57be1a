import { withSources } from '../../graph/sources.ts';
import type { TensorValue } from '../../ir/dtype.ts';
import { staticShape } from '../../ir/shape.ts';
import { formulaOf } from '../../te/build-time.ts';
import { evaluateTensors } from '../../te/reference/evaluate.ts';
import { Tensor } from '../../te/tensor.ts';

// A weight may be transposed, then scaled, then packed. To hold none of those copies but the last, a large result of
// constants keeps its formula, and is computed only into its place among the program's weights.

/** `tensors`, reading the formula of each deferred constant in its place. */
export const throughDeferred = (tensors: readonly Tensor[]): Tensor[] =>
  withSources(tensors, (source) => formulaOf(source) ?? source);

/** A constant that equals `formula`, which `throughDeferred` gave. */
export function deferredConstant(formula: Tensor): Tensor {
  const { name, dtype, shape } = formula;
  let computed: TensorValue | undefined;
  const value = {
    dtype,
    shape: staticShape(shape) as readonly number[],
    get data() {
      computed ??= evaluateTensors([formula])[0];
      return computed.data;
    },
  } as TensorValue;
  return new Tensor(name, dtype, shape, { kind: 'constant', value, formula });
}
