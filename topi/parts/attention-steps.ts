import { proves } from '../../ir/arith/simplify.ts';
import { broadcastIndices } from '../../ir/broadcast.ts';
import { allOf, int, select, toExpr } from '../../ir/construct.ts';
import { isFloat, isHalf } from '../../ir/dtype.ts';
import type { Expr } from '../../ir/expr.ts';
import { requirement } from '../../ir/requirement.ts';
import type { DimLike, Shape } from '../../ir/shape.ts';
import { TopiError } from '../../support/errors.ts';
import { scalar, sqrt, tanh } from '../../te/functions.ts';
import { differentiatedAs } from '../../te/gradient/rules.ts';
import { reduceAxis, sum } from '../../te/reduce.ts';
import type { Tensor } from '../../te/tensor.ts';
import { widen } from '../../te/widen.ts';
import { add } from '../arithmetic.ts';
import { softmax } from '../normalization.ts';
import { max } from '../reduction.ts';
import { broadcastsTo, checkRank, equalExtents } from './checks.ts';
import { mapElements, stage } from './stage.ts';

export interface AttentionOperands {
  readonly q: Tensor;
  readonly k: Tensor;
  readonly v: Tensor;
  readonly mask?: Tensor;
  /** How many keys of each batch are not padding. The queries are then the last of those. */
  readonly lengths?: Tensor;
}

export interface AttentionAttrs {
  readonly scale?: number;
  readonly softcap?: number;
  readonly causal: boolean;
  /** How many keys come before the first query. */
  readonly offset: DimLike;
  readonly leftWindow?: number;
  readonly rightWindow?: number;
  /** A further condition for a query to see a key. */
  readonly sees?: (batch: Expr, query: Expr, key: Expr) => Expr;
  /** Whether every query may be taken to see some key. One that sees none then gives NaN. */
  readonly seesSomeKey?: boolean;
  /** Makes the weights from the scores, in the same type and shape. It is `softmax` unless given. */
  readonly normalize?: (scores: Tensor) => Tensor;
}

/** The result, and the steps that lead to it, which are in `float32` for 16-bit operands. */
export type AttentionSteps = Readonly<Record<'scores' | 'capped' | 'biased' | 'weights' | 'output', Tensor>>;

/** The head of the keys or values `shared` that serves `head` of the queries' `heads`. */
const groupOf = (head: Expr, heads: Expr, shared: Tensor): Expr =>
  heads === shared.shape[1] ? head : head.floorDiv(heads.floorDiv(shared.shape[1]));

function products({ q, k, v }: AttentionOperands): Tensor {
  const [batch, heads, queries, depth] = q.shape;
  const requirements = [
    ...[k, v].flatMap(({ shape }) => equalExtents(batch, shape[0], 'needs one batch size')),
    ...equalExtents(k.shape[1], v.shape[1], 'needs as many heads in k as in v'),
    ...equalExtents(k.shape[2], v.shape[2], 'needs as many keys as values'),
    ...equalExtents(depth, k.shape[3], 'needs heads of one size in q and k'),
    ...requirement(heads.floorMod(k.shape[1]).eq(0).and(k.shape[1].gt(0)), [
      'cannot share ',
      k.shape[1],
      ' heads of keys among ',
      heads,
    ]),
  ];
  const d = reduceAxis(depth, 'd');
  const body = ([b, h, i, j]: Expr[]): Expr =>
    sum(q.at(b, h, i, d).mul(k.at(b, groupOf(h, heads, k), j, d)), d, { dtype: isHalf(q.dtype) ? 'float32' : q.dtype });
  return stage([batch, heads, queries, k.shape[2]], body, { tag: 'matmul', requirements });
}

/** What is added to `scores`: the mask, and minus infinity for each key that a query may not see. */
function biasFor(scores: Tensor, { mask, lengths }: AttentionOperands, attrs: AttentionAttrs): Tensor | undefined {
  const right = attrs.causal ? 0 : attrs.rightWindow;
  const left = attrs.leftWindow;
  if (!mask && !lengths && !attrs.sees && left === undefined && right === undefined) return undefined;
  const [batch, heads, queries, keys] = scores.shape;
  const requirements = [
    ...(mask ? broadcastsTo(mask.shape, scores.shape) : []),
    ...(lengths ? equalExtents(lengths.shape[0], batch, 'needs a length for each batch') : []),
  ];
  const variesAlong = (axis: number): boolean => (mask?.shape.at(axis - 4) ?? int(1)) !== int(1);
  const shape: Shape = [
    lengths || attrs.sees || variesAlong(0) ? batch : int(1),
    variesAlong(1) ? heads : int(1),
    queries,
    keys,
  ];
  const body = (indices: Expr[]): Expr => {
    const [b, , i, j] = indices;
    const length = lengths?.at(b).cast('int32');
    const distance = i.add(length ? length.sub(queries) : attrs.offset).sub(j);
    const entry = mask?.at(...broadcastIndices(indices, mask.shape, shape));
    const visible = [
      length && j.lt(length),
      attrs.sees?.(b, i, j),
      left === undefined ? undefined : distance.le(left),
      right === undefined ? undefined : distance.ge(-right),
      entry?.dtype === 'bool' ? entry : undefined,
    ].filter((condition) => condition !== undefined);
    const added = entry && entry.dtype !== 'bool' ? entry.cast(scores.dtype) : scalar(0, scores.dtype);
    return select(allOf(visible), added, -Infinity);
  };
  return stage(shape, body, { requirements });
}

/** The values, mixed by each query's weights. */
function mixed(weights: Tensor, v: Tensor, [batch, heads, queries, keys] = weights.shape): Tensor {
  const j = reduceAxis(keys, 'key');
  const mix = ([b, h, i, d]: Expr[]): Expr =>
    sum(weights.at(b, h, i, j).mul(widen(v.at(b, groupOf(h, heads, v), j, d))), j).cast(v.dtype);
  return stage([batch, heads, queries, v.shape[3]], mix, { tag: 'matmul' });
}

/** Gives a function that makes zeros of the rows in which `scores` are all minus infinity. */
function blanking(scores: Tensor): (rows: Tensor) => Tensor {
  const greatest = max(scores, { axis: -1, keepdims: true });
  return (rows) => mapElements([greatest, rows], (most, x) => select(most.eq(-Infinity), 0, x));
}

/** Scaled dot-product attention on tensors of shape (batch, heads, positions, depth), as ordinary stages. */
export function attend(operands: AttentionOperands, attrs: AttentionAttrs): AttentionSteps {
  const { q, k, v, mask, lengths } = operands;
  for (const [role, tensor] of Object.entries({ q, k, v })) checkRank(role, tensor, 4);
  if (lengths) checkRank('lengths', lengths, 1);
  if (!isFloat(q.dtype)) throw new TopiError('type', `needs floats, not ${q.dtype}`);
  const { scale, softcap } = attrs;
  const scores = mapElements([products(operands)], (x) =>
    x.mul(scale ?? scalar(1, x.dtype).div(sqrt(q.shape[3].cast(x.dtype)))),
  );
  const capped = softcap ? mapElements([scores], (x) => tanh(x.div(softcap)).mul(softcap)) : scores;
  const bias = biasFor(scores, operands, attrs);
  const biased = bias ? add(capped, bias) : capped;
  const normalize = attrs.normalize ?? softmax;
  const weights = normalize(biased);
  const output = mixed(weights, v, scores.shape);

  // A query that sees no key gives zeros. Putting that right afterwards leaves the softmax in its plain form.
  const seesFirstKey =
    !mask && !lengths && !attrs.sees && attrs.leftWindow === undefined && proves(toExpr(attrs.offset, 'int32').ge(0));
  if (!bias || attrs.seesSomeKey || seesFirstKey) return { scores, capped, biased, weights, output };
  const blank = blanking(bias);
  // The gradient must not meet that query's NaNs.
  const withoutNaNs = (biased: Tensor, v: Tensor): Tensor => {
    const blank = blanking(biased);
    return mixed(blank(normalize(blank(biased))), v);
  };
  return {
    scores,
    capped,
    biased,
    weights: blank(weights),
    output: differentiatedAs(blank(output), [biased, v], withoutNaNs),
  };
}
