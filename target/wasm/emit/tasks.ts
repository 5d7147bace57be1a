import { allOf } from '../../../ir/construct.ts';
import type { Axis, Expr } from '../../../ir/expr.ts';
import { guarded, type Stmt } from '../../../ir/stmt.ts';

/** The outermost parallel loops of a nest, and what one point of them does. */
export function tasksOf(nest: Stmt): { axes: Axis[]; body: Stmt } {
  const axes: Axis[] = [];
  const conditions: Expr[] = [];
  let body = nest;
  for (;;) {
    const inner = body.kind === 'if' && body.body.kind === 'for' ? body.body : body;
    if (inner.kind !== 'for' || inner.mode !== 'parallel') return { axes, body: guarded(allOf(conditions), body) };
    if (body.kind === 'if') conditions.push(body.condition);
    axes.push(inner.variable);
    body = inner.body;
  }
}
