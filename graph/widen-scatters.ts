import { load } from '../ir/construct.ts';
import { type DType, isFloat } from '../ir/dtype.ts';
import { Value } from '../ir/expr.ts';
import { isLongSum } from '../ir/reducer.ts';
import { extentsOf, volume } from '../ir/shape.ts';
import { uses } from '../ir/traverse.ts';
import { axesFor } from '../te/compute.ts';
import { Compute, type Labels } from '../te/definition.ts';
import { isAxis } from '../te/infer-tag.ts';
import type { Tensor } from '../te/tensor.ts';
import type { Graph } from './graph.ts';
import { rewriteStages } from './rewrite.ts';

// This is a pass, and no part of the operators, so that a hand schedule or a stored trace finds a scatter as one stage.

function converted(tensor: Tensor, dtype: DType, { name, origin }: Labels): Tensor {
  const axes = axesFor(tensor.shape);
  return new Compute({ axes, values: [load(tensor, axes).cast(dtype)] }, { name, origin }).outputs[0];
}

/** A scatter's order is fixed, so a long float sum cannot be blocked and takes the `widest` float. 16-bit sums take `float32`. */
export function widenScatters(graph: Graph, widest: DType = 'float64'): Graph {
  return rewriteStages(graph, ({ definition: { axes, values, scatter }, labels }) => {
    const [sum] = values;
    if (!scatter || sum.kind !== 'binary' || sum.op !== 'add' || !isFloat(sum.dtype)) return undefined;
    const update = sum.operands.find((operand) => !uses(operand, scatter.current));
    if (!update || !sum.operands.includes(scatter.current)) return undefined;
    const colliding = axes.filter((axis) => !scatter.indices.some((index) => isAxis(index, axis)));
    const dtype = sum.dtype === 'float64' ? sum.dtype : isLongSum(volume(extentsOf(colliding))) ? widest : 'float32';
    if (dtype === sum.dtype) return undefined;
    const [base, current] = [converted(scatter.base, dtype, labels), new Value('current', dtype)];
    const wide = { axes, values: [current.add(update.cast(dtype))], scatter: { ...scatter, base, current } };
    return [converted(new Compute(wide, labels).outputs[0], sum.dtype, labels)];
  });
}
