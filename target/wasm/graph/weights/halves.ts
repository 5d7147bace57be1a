import type { Graph } from '../../../../graph/graph.ts';
import { mapBehind } from '../../../../graph/known-values.ts';
import { rewriteStages } from '../../../../graph/rewrite.ts';
import { bitcast } from '../../../../ir/construct.ts';
import { isFloat } from '../../../../ir/dtype.ts';
import type { Expr } from '../../../../ir/expr.ts';
import { loadsOf } from '../../../../ir/traverse.ts';
import { Compute, loopsOf, type Reduction } from '../../../../te/definition.ts';
import type { Tensor } from '../../../../te/tensor.ts';
import { precomputed } from './packed.ts';
import { narrowProductOf } from './repack.ts';

// Widening any `float16` takes a dozen instructions, nearly all for subnormals, infinities and NaN. Weights are small
// and finite, and times 2¹⁰ none is subnormal. Then a shift, a mask and a product give the same value.

const SHIFT = 10;
/** The `float16` pattern of 32. A weight of twice that would overflow when it is scaled. */
const LIMIT = { value: 32, pattern: 0x5000 };

/** Whether all the values of `expr` are known to lie within the limit, because they are copied or converted from such. */
function isSmall(expr: Expr): boolean {
  if (!isFloat(expr.dtype)) return false;
  if (expr.kind === 'cast') return !expr.bitwise && isSmall(expr.a);
  if (expr.kind !== 'load') return false;
  const [{ op }, map] = [expr.source as Tensor, mapBehind(expr.source as Tensor)];
  if (map) return isSmall(map.values[0]);
  if (op.kind !== 'constant' || op.formula || expr.dtype === 'bfloat16') return false;
  const data = op.value.data as Uint16Array | Float32Array;
  const isHalf = expr.dtype === 'float16';
  for (let i = 0; i < data.length; i++)
    if (!(isHalf ? (data[i] & 0x7fff) <= LIMIT.pattern : Math.abs(data[i]) <= LIMIT.value)) return false;
  return true;
}

/** The sign, and the places of a `float16`'s exponent and fraction once they are aligned with a `float32`'s. */
const SIGN_AND_MAGNITUDE = 0x8fff_e000 | 0;

function rewrite({ definition, labels }: Compute): readonly Tensor[] | undefined {
  const { activation, weight } = narrowProductOf(definition) ?? {};
  if (weight?.kind !== 'cast' || weight.dtype !== 'float32' || weight.a.dtype !== 'float16' || !isSmall(weight.a))
    return undefined;
  const scaled = bitcast(weight.mul(2 ** SHIFT).cast('float16'), 'int16');
  const stored = precomputed(scaled, loopsOf(definition), loadsOf([weight])[0].source.name);
  const tiny = bitcast(stored.cast('int32').shiftLeft(13).and(SIGN_AND_MAGNITUDE), 'float32');
  // The exponent's bias is still 15, and not 127. A `float16` can take that factor instead without overflowing.
  const [x, factor] = [activation as Expr, 2 ** (127 - 15 - SHIFT)];
  const term = x.kind === 'cast' && x.a.dtype === 'float16' ? x.mul(factor).mul(tiny) : x.mul(tiny.mul(factor));
  const reduction = { ...(definition.reduction as Reduction), sources: [term] };
  return new Compute({ ...definition, reduction }, labels).outputs;
}

/** Stores the `float16` weights of products so that they widen quickly. */
export const rescaleHalves = (graph: Graph): Graph => rewriteStages(graph, rewrite);
