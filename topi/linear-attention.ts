import { broadcastIndices } from '../ir/broadcast.ts';
import { ifThenElse, int } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { requirement } from '../ir/requirement.ts';
import { dimension } from '../ir/shape.ts';
import { scalar, sqrt } from '../te/functions.ts';
import type { Tensor } from '../te/tensor.ts';
import { widen } from '../te/widen.ts';
import * as attr from './attributes.ts';
import { operator } from './operator.ts';
import { broadcastsTo, checkFloats, checkRank, hasShape } from './parts/checks.ts';
import { attendInChunks } from './parts/chunked-attention.ts';
import { stage } from './parts/stage.ts';
import { reshape } from './reshape.ts';

/** The most tokens in a chunk. Work inside a chunk grows with its square, and the states between chunks are stored. */
const CHUNK = 32;

/**
 * Attention through a `state` (batch, heads, key depth, value depth), on `q`, `k` and `v` (batch, time, heads, depth).
 * Each token scales the state's rows by `exp(decay)`, adds `kᵀ · v` to it, and gives `scale × q · state`. With `beta`
 * (batch, time, heads) its `v` is `beta × (v - k · state)`: the delta rule. `decay` broadcasts to `k`, and `q` may have
 * more heads. Gives the result and the last state.
 */
export const linearAttention = operator(
  'linear_attention',
  {
    operands: ['q', 'k', 'v', 'state?', 'decay?', 'beta?'],
    attrs: { scale: attr.finite.optional() },
    ownTypes: { state: 'float32' },
  },
  (q, k, v, state, decay, beta, { scale }) => {
    for (const [role, tensor] of Object.entries({ q, k, v, decay })) if (tensor) checkRank(role, tensor, 4);
    for (const tensor of [q, state ?? q]) checkFloats(tensor);
    const [[batch, time, heads, depth], queryHeads, width] = [k.shape, q.shape[2], v.shape[3]];
    const requirements = [
      ...hasShape('q', q, [batch, time, queryHeads, depth]),
      ...hasShape('v', v, [batch, time, heads, width]),
      ...hasShape('state', state, [batch, heads, depth, width]),
      ...(decay ? broadcastsTo(decay.shape, k.shape) : []),
      ...(beta ? broadcastsTo(beta.shape, [batch, time, heads]) : []),
      ...requirement(queryHeads.floorMod(heads).eq(0).and(heads.gt(0)), [
        'cannot share ',
        heads,
        ' heads of keys among ',
        queryHeads,
      ]),
    ];
    const length = dimension(time.min(CHUNK).max(1));
    const [chunks, group] = [time.ceilDiv(length), queryHeads.floorDiv(heads)].map(dimension);
    const dtype = q.dtype === 'float64' ? q.dtype : 'float32';

    /** Zeros fill the last chunk: such a token leaves the state as it is. */
    const chunked = (inner: Expr[], read: (b: Expr, t: Expr, h: Expr, ...at: Expr[]) => Expr): Tensor => {
      const body = ([chunk, b, h, token, ...at]: Expr[]): Expr => {
        const t = chunk.mul(length).add(token);
        return ifThenElse(t.lt(time), widen(read(b, t, h, ...at)), 0);
      };
      return stage([chunks, batch, heads, length, ...inner], body, { requirements });
    };
    const factor = scale ?? scalar(1, dtype).div(sqrt(depth.cast(dtype)));
    const { mixed, states } = attendInChunks({
      q: chunked([group, depth], (b, t, h, g, d) => widen(q.at(b, t, h.mul(group).add(g), d)).mul(factor)),
      k: chunked([depth], (...at) => k.at(...at)),
      v: chunked([width], (...at) => v.at(...at)),
      decay:
        decay &&
        chunked([decay.shape[3] === int(1) ? int(1) : depth], (...at) =>
          decay.at(...broadcastIndices(at, decay.shape, k.shape)),
        ),
      beta: beta && chunked([], (...at) => beta.at(...broadcastIndices(at, beta.shape, [batch, time, heads]))),
      first: state && stage([batch, heads, depth, width], (at) => state.at(...at).cast(dtype), { requirements }),
    });
    const y = stage([batch, time, heads, group, width], ([b, t, h, g, e]) =>
      mixed.at(t.floorDiv(length), b, h, t.floorMod(length), g, e).cast(q.dtype),
    );
    return [
      reshape(y, { shape: [batch, time, queryHeads, width] }),
      stage([batch, heads, depth, width], (at) => states.at(chunks, ...at).cast((state ?? q).dtype)),
    ];
  },
);
