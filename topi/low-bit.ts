import { z } from 'zod';
import { int } from '../ir/construct.ts';
import { isFloat, isInteger } from '../ir/dtype.ts';
import type { Expr } from '../ir/expr.ts';
import { requirement } from '../ir/requirement.ts';
import { TopiError } from '../support/errors.ts';
import { roundedToBytes } from '../te/round-to-bytes.ts';
import type { Tensor } from '../te/tensor.ts';
import { widen } from '../te/widen.ts';
import * as attr from './attributes.ts';
import { biasAdd } from './channel-normalization.ts';
import { operator } from './operator.ts';
import { checkFloats, checkRank, hasShape } from './parts/checks.ts';
import { inFloat32, stage } from './parts/stage.ts';
import { dense } from './product.ts';

// Integers of fewer than 8 bits have no type. They are stored in `uint8`, and maps take them out where they are read.

const BITS = z.literal([2, 4, 8]).describe('2, 4 or 8').default(4);

/**
 * The integers of `bits` bits that the bytes `x` hold along their last axis, from the low bits up: all of them, or the
 * first `count`. They are `uint8`, or `int8` in two's complement if `signed`.
 */
export const unpackBits = operator(
  'unpack_bits',
  { operands: ['x'], attrs: { bits: BITS, signed: attr.flag.default(false), count: attr.dim.optional() } },
  (x, { bits, signed, count }) => {
    if (x.dtype !== 'uint8') throw new TopiError('type', `needs packed integers as uint8, not ${x.dtype}`);
    checkRank('x', x, 1, Infinity);
    const [perByte, sign] = [8 / bits, 2 ** (bits - 1)];
    const held = x.shape[x.rank - 1].mul(perByte);
    const requirements = requirement(held.ge(count ?? 0), [`cannot unpack ${count} integers from `, held]);
    const body = (at: Expr[]): Expr => {
      const i = at[x.rank - 1];
      const byte = x.at(...at.with(-1, i.floorDiv(perByte)));
      if (bits === 8) return signed ? byte.cast('int8') : byte;
      const field = byte.shiftRight(i.floorMod(perByte).mul(bits).cast('uint8')).and(2 ** bits - 1);
      return signed ? field.xor(sign).cast('int8').sub(sign) : field;
    };
    return stage([...x.shape.slice(0, -1), count ?? held], body, { requirements });
  },
);

/** The weights of `matmul_nbits` as floats, `[outputs, inputs]`. */
function blockWeights(
  { w, scale, zero, groups }: { w: Tensor; scale: Tensor; zero?: Tensor; groups?: Tensor },
  inputs: Expr,
  { bits, blockSize }: { bits: 2 | 4 | 8; blockSize: number },
): Tensor {
  checkRank('w', w, 3);
  if (groups && !isInteger(groups.dtype)) throw new TopiError('type', `needs integer groups, not ${groups.dtype}`);
  const [outputs, blocks] = [w.shape[0], inputs.ceilDiv(blockSize)];
  const isPacked = zero !== undefined && !isFloat(zero.dtype);
  const requirements = [
    ...hasShape('w', w, [outputs, blocks, int(blockSize).ceilDiv(8 / bits)]),
    ...hasShape('scale', scale, [outputs, blocks]),
    ...hasShape('zero_point', zero, [outputs, isPacked ? blocks.ceilDiv(8 / bits) : blocks]),
    ...hasShape('groups', groups, [inputs]),
  ];
  const levels = unpackBits(w, { bits });
  const zeros = isPacked ? unpackBits(zero, { bits }) : zero;
  const body = ([n, k]: Expr[]): Expr => {
    const block = groups ? groups.at(k) : k.floorDiv(blockSize);
    const [level, step] = [levels.at(n, k.floorDiv(blockSize), k.floorMod(blockSize)), widen(scale.at(n, block))];
    const origin = zeros?.at(n, block) ?? int(2 ** (bits - 1));
    const exact = isFloat(origin.dtype) ? step.dtype : 'int32';
    return level.cast(exact).sub(origin.cast(exact)).cast(step.dtype).mul(step);
  };
  return stage([outputs, inputs], body, { requirements });
}

/**
 * `dense(x, (w - zero_point) * scale) + bias`, for unsigned weights of `bits` bits. Each `block_size` inputs of an output
 * share a scale and a zero point, unless `groups` gives each input's block. `w` is `[outputs, blocks, bytes]`, packed as for
 * `unpack_bits`, and `scale` is `[outputs, blocks]`. Zero points are floats, or packed rows, or else `2^(bits - 1)`.
 * `round_input` first rounds `x` to 8 bits, a block at a time.
 */
export const matmulNbits = operator(
  'matmul_nbits',
  {
    operands: ['x', 'w', 'scale', 'zero_point?', 'groups?', 'bias?'],
    attrs: { bits: BITS, blockSize: attr.positive, roundInput: attr.flag.default(false) },
    ownTypes: { w: 'uint8', zero_point: 'uint8', groups: 'int32' },
  },
  (x, w, scale, zero, groups, bias, attrs) => {
    checkFloats(x);
    checkRank('x', x, 1, Infinity);
    const weights = blockWeights({ w, scale, zero, groups }, x.shape[x.rank - 1], attrs);
    return inFloat32([x, bias], (x, bias) => {
      const sums = dense(attrs.roundInput ? roundedToBytes(x, x.rank - 1, attrs.blockSize).values : x, weights);
      return bias ? biasAdd(sums, bias, { axis: -1 }) : sums;
    });
  },
);
