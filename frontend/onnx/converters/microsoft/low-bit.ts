import { isFloat } from '../../../../ir/dtype.ts';
import { dimension } from '../../../../ir/shape.ts';
import { TopiError } from '../../../../support/errors.ts';
import type { Tensor } from '../../../../te/tensor.ts';
import * as topi from '../../../../topi/index.ts';
import { checkRank, equalExtents } from '../../../../topi/parts/checks.ts';
import { stage } from '../../../../topi/parts/stage.ts';
import type { Converters, OnnxNode } from '../../node.ts';
import { reshaped } from '../operands.ts';

/** The `accuracy_level` that lets a product round its input to 8 bits. */
const INT8_ACCURACY = 4;

function bitsOf(node: OnnxNode): 2 | 4 | 8 {
  const bits = node.int('bits', 4);
  if (bits === 2 || bits === 4 || bits === 8) return bits;
  throw new TopiError('unsupported', `has integers of ${bits} bits, and only 2, 4 and 8 are supported`);
}

function matmulNbits(node: OnnxNode): Tensor {
  const [x, bits] = [node.input(0), bitsOf(node)];
  const [inputs, outputs, blockSize] = ['K', 'N', 'block_size'].map((name) => node.count(name));
  checkRank('its input', x, 1, Infinity);
  node.requirements.push(...equalExtents(x.shape[x.rank - 1], dimension(inputs), 'needs K elements in each row'));
  const blocks = Math.ceil(inputs / blockSize);
  const bytesFor = (count: number): number => Math.ceil((count * bits) / 8);
  const [zero, groups, bias] = [3, 4, 5].map((position) => node.optionalInput(position));
  const hasFloatZeros = zero !== undefined && isFloat(zero.dtype);
  // Weights that do not lie in blocks of integers gain nothing from an input that does.
  const roundInput = node.int('accuracy_level', 0) === INT8_ACCURACY && !groups && !hasFloatZeros;
  return topi.matmulNbits(
    x.shape[x.rank - 1].kind === 'const' ? x : stage(x.shape.with(-1, dimension(inputs)), (at) => x.at(...at)),
    reshaped(node.input(1), [outputs, blocks, bytesFor(blockSize)]),
    reshaped(node.input(2), [outputs, blocks]),
    zero && reshaped(zero, [outputs, hasFloatZeros ? blocks : bytesFor(blocks)]),
    // It may be padded to whole blocks.
    groups && topi.stridedSlice(groups, { begin: [0], end: [inputs] }),
    bias,
    { bits, blockSize, roundInput },
  );
}

/** The table is of 4-bit or 2-bit integers, or of bytes that hold unsigned ones whose zero is their middle. */
function gatherBlockQuantized(node: OnnxNode): Tensor {
  const [ownBits, bits] = [node.bitsOf(0), bitsOf(node)];
  if (node.hasInput(3) && node.bitsOf(3) !== ownBits)
    throw new TopiError('type', "needs zero points of its table's type");
  const [data, scale, zero] = [node.input(0), node.input(2), node.optionalInput(3)];
  const layout = { axis: node.int('quantize_axis', 1), blockSize: node.count('block_size', 128) };
  const lookUp = (table: Tensor): Tensor => topi.take(table, node.input(1), { axis: node.int('gather_axis', 0) });
  if (ownBits) return lookUp(topi.dequantize(data, scale, zero, layout));
  const zeros = zero ? topi.unpackBits(zero, { bits, count: scale.shape.at(-1) }) : 2 ** (bits - 1);
  return lookUp(topi.dequantize(topi.unpackBits(data, { bits }), scale, zeros, layout));
}

export const LOW_BIT: Converters = {
  GatherBlockQuantized: gatherBlockQuantized,
  MatMulNBits: matmulNbits,
};
