import { axisPosition } from '../../../ir/arith/axis-positions.ts';
import { broadcast, broadcastIndices } from '../../../ir/broadcast.ts';
import { int, select } from '../../../ir/construct.ts';
import type { Expr } from '../../../ir/expr.ts';
import { type Shape, sameShape, volume } from '../../../ir/shape.ts';
import type { Tensor } from '../../../te/tensor.ts';
import * as topi from '../../../topi/index.ts';
import { freeExtentsStay, perAxis } from '../../../topi/parts/checks.ts';
import { stage } from '../../../topi/parts/stage.ts';
import type { Converter, Converters, OnnxNode } from '../node.ts';
import { broadcastable, levelsAt, moving } from './operands.ts';
import { withRestFilled, withZerosCopied } from './reshape-target.ts';

/** Extents as a vector. It reads no tensor, so whatever is computed from it can be folded. */
function listed(extents: Shape): Tensor {
  const at = (i: Expr): Expr => extents.reduceRight((later, dim, axis) => select(i.eq(axis), dim, later), int(0));
  return stage([extents.length], ([i]) => at(i).cast('int64'));
}

function reshape(node: OnnxNode): Tensor {
  const x = node.input(0);
  const asked = node.opset < 5 ? node.ints('shape').map(int) : node.offsets(1);
  const { shape, requirements } = withRestFilled(
    node.flag('allowzero') ? asked : withZerosCopied(asked, x.shape),
    x.shape,
  );
  node.requirements.push(...requirements);
  return topi.reshape(x, { shape });
}

function squeeze(node: OnnxNode): Tensor {
  const [x, axis] = [node.input(0), node.movedInts('axes', 1, 13)];
  if (axis?.length) return topi.squeeze(x, { axis });
  const areOnes = x.shape.map((dim) => node.decided(dim.eq(1)));
  if (!areOnes.includes(undefined)) return topi.squeeze(x, { axis: [...areOnes.keys()].filter((i) => areOnes[i]) });
  node.requirements.push(...freeExtentsStay(x.shape));
  return topi.squeeze(x);
}

function flatten(node: OnnxNode): Tensor {
  const [x, axis] = [node.input(0), node.int('axis', 1)];
  const cut = axis === x.rank ? axis : axisPosition(axis, x.rank);
  return topi.reshape(x, { shape: [volume(x.shape.slice(0, cut)), volume(x.shape.slice(cut))] });
}

/** Unlike `broadcast_to`, the target may also have a 1 where the tensor has more. */
function expand(node: OnnxNode): Tensor {
  const target = node.dims(1);
  const x = broadcastable(node.input(0), [target]);
  const { shape, requirements } = broadcast([x.shape, target]);
  if (requirements.length === 0 && sameShape(shape, x.shape)) return x;
  return stage(shape, (indices) => x.at(...broadcastIndices(indices, x.shape, shape)), { requirements });
}

const blocks =
  (move: typeof topi.depthToSpace): Converter =>
  (node) =>
    move(node.input(0), { blockSize: node.int('blocksize'), mode: node.choice('mode', ['DCR', 'CRD']) });

export const SHAPE: Converters = {
  Shape: (node) => listed(levelsAt(node, 0).shape.slice(node.int('start', 0), node.int('end', Infinity))),
  Size: (node) => stage([], () => volume(levelsAt(node, 0).shape).cast('int64')),
  Reshape: moving(reshape),
  Flatten: moving(flatten),
  Expand: expand,
  Squeeze: moving(squeeze),
  Unsqueeze: moving((node) =>
    topi.expandDims(node.input(0), { axis: node.opset < 13 ? node.ints('axes') : node.numbers(1) }),
  ),
  Transpose: moving((node) =>
    topi.transpose(node.input(0), { axes: node.has('perm') ? node.ints('perm') : undefined }),
  ),
  Tile: (node) => topi.tile(node.input(0), { repeats: perAxis('repeats', node.dims(1), node.input(0).rank) }),
  DepthToSpace: blocks(topi.depthToSpace),
  SpaceToDepth: blocks(topi.spaceToDepth),
};
