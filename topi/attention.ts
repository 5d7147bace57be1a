import { broadcastIndices } from '../ir/broadcast.ts';
import { ifThenElse, select } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { requirement } from '../ir/requirement.ts';
import { sameDim } from '../ir/shape.ts';
import { widen } from '../te/widen.ts';
import * as attr from './attributes.ts';
import { operator } from './operator.ts';
import { attend } from './parts/attention-steps.ts';
import { broadcastsTo, checkRank, equalExtents } from './parts/checks.ts';
import { stage } from './parts/stage.ts';

/**
 * `softmax(q · kᵀ × scale + mask) · v` on (batch, heads, positions, depth). `k` and `v` may have fewer heads. A `bool`
 * mask says which keys count. The first query is at position `offset` among the keys, for `causal` and the windows; with
 * `lengths`, the keys of each batch that are not padding, the queries are the last of those. A query that sees no key
 * gives zeros.
 */
export const attention = operator(
  'attention',
  {
    operands: ['q', 'k', 'v', 'mask?', 'lengths?'],
    attrs: {
      scale: attr.finite.optional(),
      softcap: attr.finite.optional(),
      causal: attr.flag.default(false),
      offset: attr.dim.default(0),
      leftWindow: attr.count.optional(),
      rightWindow: attr.count.optional(),
    },
    ownTypes: { mask: 'bool', lengths: 'int64' },
  },
  (q, k, v, mask, lengths, attrs) => attend({ q, k, v, mask, lengths }, attrs).output,
);

/**
 * Rotates pairs along the last axis of `x`, by the angles whose `cos` and `sin` are given: `n` angles turn its first `2n`
 * elements. A pair is `i` and `n + i`, or two neighbours if `interleaved`. The other axes broadcast.
 */
export const rotaryEmbedding = operator(
  'rotary_embedding',
  { operands: ['x', 'cos', 'sin'], attrs: { interleaved: attr.flag.default(false) } },
  (x, cos, sin, { interleaved }) => {
    for (const [role, tensor] of Object.entries({ x, cos, sin })) checkRank(role, tensor, 1, Infinity);
    const [depth, pairs, sines] = [x, cos, sin].map(({ shape }) => shape[shape.length - 1]);
    const outer = x.shape.slice(0, -1);
    const requirements = [
      ...equalExtents(pairs, sines, 'needs as many cosines as sines'),
      ...requirement(pairs.mul(2).le(depth), ['cannot rotate ', pairs, ' pairs in an axis of ', depth]),
      ...[cos, sin].flatMap(({ shape }) => broadcastsTo(shape.slice(0, -1), outer)),
    ];
    const body = (indices: Expr[]): Expr => {
      const i = indices[outer.length];
      const element = (position: Expr): Expr => widen(x.at(...indices.with(-1, position)));
      const turned = (pair: Expr, partner: Expr): Expr => {
        const [c, s] = [cos, sin].map((t) =>
          widen(t.at(...broadcastIndices(indices, t.shape.slice(0, -1), outer), pair)),
        );
        return element(i).mul(c).add(partner.mul(s)).cast(x.dtype);
      };
      const neighbour = element(i.add(1).sub(i.floorMod(2).mul(2)));
      const rotated = interleaved
        ? turned(i.floorDiv(2), select(i.floorMod(2).eq(0), neighbour.neg(), neighbour))
        : ifThenElse(i.lt(pairs), turned(i, element(i.add(pairs)).neg()), turned(i.sub(pairs), element(i.sub(pairs))));
      return sameDim(pairs.mul(2), depth) ? rotated : ifThenElse(i.lt(pairs.mul(2)), rotated, x.at(...indices));
    };
    return stage(x.shape, body, { requirements });
  },
);
