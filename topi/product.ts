import { broadcast, broadcastIndices } from '../ir/broadcast.ts';
import type { Expr } from '../ir/expr.ts';
import { shapeInMessage } from '../ir/requirement.ts';
import { reduceAxis, sum } from '../te/reduce.ts';
import { operator } from './operator.ts';
import { betterKnown, checkRank, equalExtents } from './parts/checks.ts';
import { stage } from './parts/stage.ts';

/** The matrix product over the last two axes, with the others broadcast. A vector is a row as `a`, a column as `b`. */
export const matmul = operator('matmul', { operands: ['a', 'b'] }, (a, b) => {
  checkRank('a', a, 1, Infinity);
  checkRank('b', b, 1, Infinity);
  const batch = broadcast([a.shape.slice(0, -2), b.shape.slice(0, -2)]);
  const [rows, columns] = [a.shape.slice(-2, -1), b.shape.slice(1).slice(-1)];
  const [across, down] = [a.shape[a.rank - 1], b.shape[Math.max(0, b.rank - 2)]];
  const message = ['cannot multiply ', ...shapeInMessage(a.shape), ' by ', ...shapeInMessage(b.shape)];
  const requirements = [...batch.requirements, ...equalExtents(across, down, ...message)];
  const k = reduceAxis(betterKnown(across, down));
  const body = (indices: Expr[]): Expr => {
    const [inA, inB] = [a, b].map(({ shape }) => broadcastIndices(indices, shape.slice(0, -2), batch.shape));
    const inner = indices.slice(batch.shape.length);
    return sum(a.at(...inA, ...inner.slice(0, rows.length), k).mul(b.at(...inB, k, ...inner.slice(rows.length))), k);
  };
  return stage([...batch.shape, ...rows, ...columns], body, { tag: 'matmul', requirements });
});

/** `x · wᵀ` over the last axis of `x`, for weights `w` of shape `[outputs, inputs]`. */
export const dense = operator('dense', { operands: ['x', 'w'] }, (x, w) => {
  checkRank('x', x, 1, Infinity);
  checkRank('w', w, 2);
  const message = ['cannot multiply ', ...shapeInMessage(x.shape), ' by the transpose of ', ...shapeInMessage(w.shape)];
  const requirements = equalExtents(x.shape[x.rank - 1], w.shape[1], ...message);
  const k = reduceAxis(betterKnown(x.shape[x.rank - 1], w.shape[1]));
  const body = (indices: Expr[]): Expr => sum(x.at(...indices.with(-1, k)).mul(w.at(indices[x.rank - 1], k)), k);
  return stage(x.shape.with(-1, w.shape[0]), body, { tag: 'dense', requirements });
});
