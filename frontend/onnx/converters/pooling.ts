import { allOf } from '../../../ir/construct.ts';
import { requirement, shapeInMessage } from '../../../ir/requirement.ts';
import { dimension } from '../../../ir/shape.ts';
import type { Tensor } from '../../../te/tensor.ts';
import * as topi from '../../../topi/index.ts';
import { spatialAxes } from '../../../topi/parts/channels.ts';
import { perAxis } from '../../../topi/parts/checks.ts';
import { avgPool, maxPool } from '../../../topi/parts/pool.ts';
import type { Converters, OnnxNode } from '../node.ts';
import { perAxisInts, type Window, windowOver } from './window.ts';

function poolAttrs(
  node: OnnxNode,
  x = node.input(0),
): Window & { readonly poolSize: readonly number[]; readonly ceilMode: boolean } {
  const poolSize = node.ints('kernel_shape');
  return { ...windowOver(node, x, poolSize.map(dimension)), poolSize, ceilMode: node.flag('ceil_mode') };
}

export const averagePool = (node: OnnxNode, x: Tensor): Tensor =>
  avgPool(x, { ...poolAttrs(node, x), countIncludePad: node.flag('count_include_pad') });

/** The indices count in the shape that the attributes imply. A larger `output_shape` adds zeros at the ends. */
function maxUnpool(node: OnnxNode): Tensor {
  const poolSize = node.ints('kernel_shape');
  const [strides, padding] = [
    perAxisInts(node, 'strides', poolSize.length, 1),
    perAxisInts(node, 'pads', 2 * poolSize.length, 0),
  ];
  const y = topi.maxUnpool(node.input(0), node.input(1), { poolSize, strides, padding });
  if (!node.hasInput(2)) return y;
  const shape = perAxis('output_shape', node.dims(2), y.rank);
  const message = ['cannot fit ', ...shapeInMessage(y.shape), ' into the output_shape ', ...shapeInMessage(shape)];
  node.requirements.push(...requirement(allOf(shape.map((dim, i) => dim.ge(y.shape[i]))), message));
  return topi.pad(y, { after: shape.map((dim, i) => dim.sub(y.shape[i])) });
}

function roiAlign(node: OnnxNode): Tensor {
  return topi.roiAlign(node.input(0), node.input(1), node.input(2), {
    sizes: [node.int('output_height', 1), node.int('output_width', 1)],
    scale: node.float('spatial_scale', 1),
    samples: node.int('sampling_ratio', 0),
    mode: node.choice('mode', ['avg', 'max']),
    aligned:
      node.opset >= 16 &&
      node.choice('coordinate_transformation_mode', ['half_pixel', 'output_half_pixel']) === 'half_pixel',
  });
}

export const POOLING: Converters = {
  MaxUnpool: maxUnpool,
  RoiAlign: roiAlign,
  AveragePool: (node) => averagePool(node, node.input(0)),
  LpPool: (node) => topi.lpPool(node.input(0), { ...poolAttrs(node), p: node.int('p', 2) }),
  MaxPool: (node) => {
    const [x, attrs, columnMajor] = [node.input(0), poolAttrs(node), node.flag('storage_order')];
    return [maxPool(x, attrs), node.hasOutput(1) ? topi.argmaxPool(x, { ...attrs, columnMajor }) : undefined];
  },
  GlobalAveragePool: (node) => topi.globalAvgPool(node.input(0)),
  GlobalMaxPool: (node) => topi.globalMaxPool(node.input(0)),
  GlobalLpPool: (node) =>
    topi.norm(node.input(0), { axis: spatialAxes(node.input(0)), keepdims: true, p: node.int('p', 2) }),
};
