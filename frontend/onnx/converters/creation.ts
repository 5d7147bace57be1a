import { constantOf, select } from '../../../ir/construct.ts';
import { isFloat, MAX_ELEMENTS, zeros } from '../../../ir/dtype.ts';
import type { Expr } from '../../../ir/expr.ts';
import { scalarsOf } from '../../../ir/scalar.ts';
import { TopiError } from '../../../support/errors.ts';
import { abs, ceil, isnan } from '../../../te/functions.ts';
import { sizeOf } from '../../../te/size-of.ts';
import type { Tensor } from '../../../te/tensor.ts';
import * as topi from '../../../topi/index.ts';
import { checkRank } from '../../../topi/parts/checks.ts';
import { progression } from '../../../topi/parts/progression.ts';
import type { Converters, OnnxNode } from '../node.ts';
import { foldSizes } from '../size-arithmetic.ts';

const VALUE_ATTRIBUTES = [
  'value',
  'sparse_value',
  'value_float',
  'value_floats',
  'value_int',
  'value_ints',
  'value_string',
  'value_strings',
];

/** The count of loaded integers. Unsigned, the distance between any two is exact. */
function integerSteps(start: Expr, limit: Expr, delta: Expr): Expr {
  const [from, to] = [select(delta.gt(0), start, limit), select(delta.gt(0), limit, start)];
  const steps = to.sub(from).sub(1).cast('uint64').floorDiv(abs(delta).cast('uint64'));
  return select(from.lt(to), steps.min(MAX_ELEMENTS).cast('int64').add(1), 0);
}

/** A count that makes no sense is -1, which fails the run. */
function loadedSteps(operands: readonly Expr[]): Expr {
  const [start, limit, delta] = operands.map((x) => x.cast(isFloat(x.dtype) ? 'float64' : 'int64'));
  if (!isFloat(start.dtype)) return sizeOf(select(delta.eq(0), -1, integerSteps(start, limit, delta)));
  const steps = ceil(limit.sub(start).div(delta));
  return sizeOf(select(delta.eq(0).or(isnan(steps)), -1, steps.cast('int64').max(0)));
}

function stepsOf(start: Expr, limit: Expr, delta: Expr): Expr | number {
  if (constantOf(delta) === 0) throw new TopiError('shape', 'cannot count with a delta of 0');
  if ([start, limit, delta].some(({ touchesMemory }) => touchesMemory)) return loadedSteps([start, limit, delta]);
  const steps = isFloat(start.dtype)
    ? ceil(limit.cast('float64').sub(start.cast('float64')).div(delta.cast('float64'))).cast('int64')
    : limit.cast('int64').sub(start.cast('int64')).ceilDiv(delta.cast('int64'));
  const count = foldSizes(steps.max(0));
  return constantOf(count) ?? foldSizes(count.cast('int32'));
}

function range(node: OnnxNode): Tensor {
  node.dtype('stash_type', 'float32'); // 16-bit floats are always counted in float32
  const [start, limit, delta] = [0, 1, 2].map((position) => node.value(position));
  if (limit.dtype !== start.dtype || delta.dtype !== start.dtype)
    throw new TopiError('type', 'needs inputs of one type');
  return progression(stepsOf(start, limit, delta), start, delta);
}

export const CREATION: Converters = {
  Constant: (node) => node.constant(VALUE_ATTRIBUTES.find((name) => node.has(name)) ?? 'value'),
  ConstantOfShape: (node) => {
    const fill = node.tensor('value', zeros('float32', [1]));
    if (fill.data.length !== 1) throw new TopiError('shape', `needs one element as its value, not ${fill.data.length}`);
    return topi.full({ shape: node.dims(0), value: scalarsOf(fill)[0], dtype: fill.dtype });
  },
  EyeLike: (node) => {
    const x = node.input(0);
    checkRank('its input', x, 2);
    return topi.eye({
      rows: x.shape[0],
      columns: x.shape[1],
      k: node.int('k', 0),
      dtype: node.dtype('dtype', x.dtype),
    });
  },
  Range: range,
};
