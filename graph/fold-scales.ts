import { simplify } from '../ir/arith/simplify.ts';
import { load } from '../ir/construct.ts';
import { isFloat, isHalf } from '../ir/dtype.ts';
import type { Axis, Expr, Load } from '../ir/expr.ts';
import { sameShape } from '../ir/shape.ts';
import { bind, loadsOf, substitution } from '../ir/traverse.ts';
import { isFormulaComputedAhead } from '../te/build-time.ts';
import { axesFor } from '../te/compute.ts';
import { Compute, type FoldedNode, isMap, type Reduction } from '../te/definition.ts';
import { readsOwnIndex } from '../te/infer-tag.ts';
import { factorsOf } from '../te/patterns.ts';
import type { Tensor } from '../te/tensor.ts';
import { foldedNode } from './folded-nodes.ts';
import type { Graph } from './graph.ts';
import { readersByTensor, rewriteStages } from './rewrite.ts';

/** A tensor that is `product * scale + shift`, for a sum of products with constant weights. Both are in its axes. */
interface Affine {
  readonly product: Compute;
  readonly data: Expr;
  readonly weights: Load;
  readonly scale?: Expr;
  readonly shift?: Expr;
  readonly scaledBy?: readonly FoldedNode[];
  /** How many operations have been gathered into the two. */
  readonly steps: number;
}

function startOf(product: Compute): Affine | undefined {
  const { values, reduction, recurrence } = product.definition;
  const factors = factorsOf(product.definition);
  const weights = factors?.findLast((factor) => factor.kind === 'load' && isFormulaComputedAhead(factor));
  // A 16-bit result is rounded after each operator, and folding would skip that.
  const isPlain =
    values.length === 1 && values[0] === reduction?.results[0] && isFloat(values[0].dtype) && !isHalf(values[0].dtype);
  if (!factors || weights?.kind !== 'load' || !isPlain || recurrence) return undefined;
  return { product, weights, data: factors[0] === weights ? factors[1] : factors[0], steps: 0 };
}

/** `value` as an affine form, if it is `inner`, which `read` loads, after some multiplications and additions of constants. */
function extend(value: Expr, read: Expr, inner: Affine, rename: (expr: Expr) => Expr): Affine | undefined {
  if (value === read) return inner;
  if (value.kind !== 'binary' || (value.op !== 'mul' && value.op !== 'add')) return undefined;
  const [rest, known] = isFormulaComputedAhead(value.b) ? [value.a, value.b] : [value.b, value.a];
  const form = isFormulaComputedAhead(known) ? extend(rest, read, inner, rename) : undefined;
  if (!form) return undefined;
  const operand = simplify(rename(known));
  // A constant that varies along any other axis has no place in the weights.
  if (!operand.vars.every((axis) => form.weights.indices.some((index) => simplify(index) === axis))) return undefined;
  const steps = form.steps + 1;
  if (value.op === 'add') return { ...form, shift: form.shift?.add(operand) ?? operand, steps };
  return { ...form, scale: form.scale?.mul(operand) ?? operand, shift: form.shift?.mul(operand), steps };
}

function materialise({ product, data, weights, scale, shift, scaledBy }: Affine, last: Compute): readonly Tensor[] {
  const { definition, labels } = product;
  const { name, origin } = last.labels;
  let [sum] = product.outputs;
  if (scale) {
    const axes = axesFor(weights.source.shape);
    const positions = scale.vars.map((axis) => axes[weights.indices.findIndex((index) => simplify(index) === axis)]);
    const values = [load(weights.source, axes).mul(substitution(bind(scale.vars, positions))(scale))];
    const [scaled] = new Compute({ axes, values }, { name: weights.source.name, isPrecomputed: true, scaledBy })
      .outputs;
    const reduction = { ...(definition.reduction as Reduction), sources: [data.mul(load(scaled, weights.indices))] };
    [sum] = new Compute({ ...definition, reduction }, labels).outputs;
  }
  let result = load(sum, definition.axes);
  if (shift) {
    const axes = definition.axes.filter((axis: Axis) => shift.vars.includes(axis));
    result = result.add(
      load(new Compute({ axes, values: [shift] }, { name, origin, isPrecomputed: true }).outputs[0], axes),
    );
  }
  return new Compute({ axes: definition.axes, values: [result] }, { name, origin }).outputs;
}

/** Moves constant scales that follow a product or a convolution into its weights, and makes all the shifts one. */
export function foldScales(graph: Graph): Graph {
  const readers = readersByTensor(graph);
  const pinned = new Set(graph.together?.flat());
  const forms = new Map<Tensor, Affine>();
  const follow = (stage: Compute): Affine | undefined => {
    const { axes, values } = stage.definition;
    const [read, ...others] = loadsOf(values).filter(({ source }) => forms.has(source as Tensor));
    if (!isMap(stage.definition) || values.length !== 1 || !read || others.length > 0 || stage.labels.isBoundary)
      return undefined;
    const inner = forms.get(read.source as Tensor) as Affine;
    const isElemwise = readsOwnIndex(read.indices, axes) && sameShape(stage.shape, read.source.shape);
    const rename = substitution(bind(axes, inner.product.definition.axes));
    const form = isElemwise ? extend(values[0], read, inner, rename) : undefined;
    if (!form || form.scale === inner.scale) return form;
    return { ...form, scaledBy: [...(inner.scaledBy ?? []), foldedNode(stage, 'scale')] };
  };
  return rewriteStages(graph, (stage, original) => {
    const form = pinned.has(stage.name) || stage.labels.widerTag ? undefined : (startOf(stage) ?? follow(stage));
    const outputs = form && (form.scale || form.steps > 1) ? materialise(form, stage) : stage.outputs;
    if (form && readers.get(original.outputs[0])?.length === 1) forms.set(outputs[0], form);
    return outputs;
  });
}
