import { int } from '../../../ir/construct.ts';
import type { Expr } from '../../../ir/expr.ts';
import { requirement } from '../../../ir/requirement.ts';
import { dimension } from '../../../ir/shape.ts';
import { TopiError } from '../../../support/errors.ts';
import { sigmoid } from '../../../te/functions.ts';
import { reduceAxis, sum } from '../../../te/reduce.ts';
import type { Tensor } from '../../../te/tensor.ts';
import { widen } from '../../../te/widen.ts';
import { type ConvolutionAttrs, convolve } from '../../../topi/convolution.ts';
import * as topi from '../../../topi/index.ts';
import { checkRank, hasShape, perAxis } from '../../../topi/parts/checks.ts';
import { stage } from '../../../topi/parts/stage.ts';
import { roundingOnce } from '../../../topi/parts/unrounded.ts';
import { convolveTransposed, type TransposedAttrs } from '../../../topi/transposed-convolution.ts';
import type { Converters, OnnxNode } from '../node.ts';
import { autoPad, halved, listedWindow, perAxisInts, spanOf, weightsAt, windowOver } from './window.ts';

function groupsOf(node: OnnxNode): number {
  const groups = node.int('group', 1);
  if (groups >= 1 && groups < 2 ** 31) return groups;
  throw new TopiError('shape', `cannot have ${groups} groups`);
}

/** The attributes of a convolution of `x` with the weights `w`. */
export function convolutionAttrs(node: OnnxNode, x: Tensor, w: Tensor): ConvolutionAttrs {
  return { ...windowOver(node, x, w.shape.slice(2)), groups: groupsOf(node) };
}

function transposedAttrs(node: OnnxNode, x: Tensor, w: Tensor): TransposedAttrs {
  const kernel = w.shape.slice(2);
  const rank = kernel.length;
  checkRank('its input', x, rank + 2);
  const outputPadding = perAxisInts(node, 'output_padding', rank, 0);
  const attrs = { ...listedWindow(node, rank), outputPadding, groups: groupsOf(node) };
  // Some exporters put the batch and the channels into output_shape too.
  const asked = node.ints('output_shape', []).slice(-rank);
  if (asked.length === 0 && !autoPad(node).startsWith('SAME')) return attrs;
  const totals = kernel.map((taps, i) => {
    const [dim, stride] = [x.shape[2 + i], attrs.strides[i]];
    const whole = dim.sub(1).mul(stride).add(spanOf(taps, attrs.dilation[i])).add(outputPadding[i]);
    return whole.sub(asked.length > 0 ? perAxis('output_shape', asked, rank)[i] : dim.mul(stride));
  });
  // What is to be cut is shared between the ends. What is missing is added at the end.
  const cut = halved(
    totals.map((total) => total.max(0)),
    autoPad(node) === 'SAME_UPPER',
  );
  return { ...attrs, padding: cut, outputPadding: totals.map((total, i) => total.neg().max(0).add(outputPadding[i])) };
}

function convolution<Attrs>(
  apply: (x: Tensor, w: Tensor, attrs: Attrs) => Tensor,
  attrsOf: (node: OnnxNode, x: Tensor, w: Tensor) => Attrs,
): (node: OnnxNode) => Tensor {
  return (node) => {
    const [x, w, bias] = [node.input(0), weightsAt(node, 1), node.optionalInput(2)];
    const y = apply(x, w, attrsOf(node, x, w));
    return bias ? roundingOnce(y, [bias], (sums, shift) => topi.biasAdd(sums, shift)) : y;
  };
}

export const conv = convolution(convolve, convolutionAttrs);

function deformConv(node: OnnxNode): Tensor {
  const w = weightsAt(node, 1);
  const attrs = {
    ...listedWindow(node, w.rank - 2),
    groups: groupsOf(node),
    offsetGroups: node.int('offset_group', 1),
  };
  return topi.deformConv(node.input(0), w, node.input(2), node.optionalInput(3), node.optionalInput(4), attrs);
}

/** A depthwise convolution over the input and the positions before it, which are the state. */
function causalConv(node: OnnxNode): Tensor[] {
  const [x, w, bias, past] = [node.input(0), node.input(1), node.optionalInput(2), node.optionalInput(3)];
  checkRank('its input', x, 3);
  checkRank('its weights', w, 3);
  const [[batch, channels, length], tap] = [x.shape, reduceAxis(w.shape[2], 'rx')];
  const empty = requirement(tap.extent.gt(0), ['cannot have an empty window']);
  const kept = [batch, channels, dimension(tap.extent.sub(1))];
  const requirements = [
    ...empty,
    ...hasShape('its weights', w, [channels, int(1), tap.extent]),
    ...hasShape('its bias', bias, [channels]),
    ...hasShape('its past state', past, kept),
  ];
  const joined = past ? topi.concatenate([past, x], { axis: 2 }) : topi.pad(x, { before: [0, 0, kept[2]] });
  const isGated = node.choice('activation', ['none', 'silu', 'swish']) !== 'none';
  const body = ([n, c, t]: Expr[]): Expr => {
    const total = sum(widen(joined.at(n, c, t.add(tap))).mul(widen(w.at(c, 0, tap))), tap);
    const y = bias ? total.add(widen(bias.at(c))) : total;
    return (isGated ? y.mul(sigmoid(y)) : y).cast(x.dtype);
  };
  return [
    stage(x.shape, body, { tag: 'conv1d', requirements }),
    stage(kept, ([n, c, t]) => joined.at(n, c, t.add(length)), { requirements }),
  ];
}

function col2im(node: OnnxNode): Tensor {
  const [sizes, window] = [node.dims(1), node.dims(2)];
  return topi.col2im(node.input(0), { ...listedWindow(node, sizes.length), sizes, window });
}

export const CONVOLUTION: Converters = {
  CausalConvWithState: causalConv,
  Col2Im: col2im,
  DeformConv: deformConv,
  Conv: conv,
  ConvTranspose: convolution(convolveTransposed, transposedAttrs),
};
