import { intervalOf, isNonNegative, mayWrap, polynomialOf, proves, simplify } from '../../../ir/arith/simplify.ts';
import { load, ramp } from '../../../ir/construct.ts';
import type { Binary, Expr } from '../../../ir/expr.ts';
import { isDivision } from '../../../ir/operations.ts';
import { dimension, flatIndex } from '../../../ir/shape.ts';
import { type Buffer, isGpuAxis, type Stmt, store } from '../../../ir/stmt.ts';
import { isSizeOnly, loadRewriter, rewriter } from '../../../ir/traverse.ts';
import { mapChildren, mapOwnExprs, mapStatements } from '../../../ir/traverse-stmt.ts';
import { swizzledIndices } from '../swizzle.ts';

/** Overflow of a signed type is undefined in C, so its operators serve only where there can be none. */
export const staysInRange = (expr: Expr): boolean => expr.isIndex && !mayWrap(polynomialOf(expr));

/** Whether `expr` divides indices that are not negative, so that flooring and truncating agree. */
export function isPlainDivision(expr: Binary): boolean {
  const { op, a, b } = expr;
  return isDivision(op) && expr.isIndex && staysInRange(a) && isNonNegative(polynomialOf(a)) && intervalOf(b)[0] >= 0;
}

/** Global buffers take one index. Other buffers are arrays, and keep theirs, unless they are swizzled. */
export function withAddresses(stmt: Stmt): Stmt {
  if (stmt.kind === 'for' && stmt.intrinsic) return stmt;
  const position = (buffer: Buffer, indices: readonly Expr[]): readonly Expr[] => {
    const { scope, shape } = buffer;
    if (scope !== 'global') return swizzledIndices(buffer, indices);
    const last = indices.at(-1);
    if (last?.kind !== 'ramp') return [simplify(flatIndex(indices, shape))];
    return [ramp(simplify(flatIndex(indices.with(-1, last.base), shape)), last.stride, last.lanes)];
  };
  const rewrite = loadRewriter(({ source }, indices) => load(source, position(source as Buffer, indices)));
  const flat = mapOwnExprs(mapChildren(stmt, withAddresses), rewrite);
  if (flat.kind !== 'store') return flat;
  return store(flat.writes.map((write) => ({ ...write, indices: position(write.buffer, write.indices) })));
}

/** Leaves quotients of sizes to the host, where `(n + 3) / 4` cannot overflow and is worked out once. */
export function withHostQuotients(nest: Stmt): Stmt {
  const isQuotient = (expr: Expr): boolean =>
    expr.kind === 'binary' && expr.op === 'floorDiv' && expr.isIndex && isSizeOnly(expr);
  const rewrite = rewriter({
    before: (expr) => (isQuotient(expr) && proves(expr.ge(0)) ? dimension(expr) : undefined),
  });
  return mapStatements(nest, (stmt) =>
    stmt.kind === 'if' || (stmt.kind === 'for' && !isGpuAxis(stmt.mode)) ? mapOwnExprs(stmt, rewrite) : stmt,
  );
}
