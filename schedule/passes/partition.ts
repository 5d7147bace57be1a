import { extreme } from '../../ir/bounds.ts';
import { bool, conjuncts, constantOf, int } from '../../ir/construct.ts';
import { Axis, type Expr } from '../../ir/expr.ts';
import { exprOf } from '../../ir/polynomial.ts';
import { proves, simplify, slackOf } from '../../ir/simplify.ts';
import { block, type For, loop, type Stmt } from '../../ir/stmt.ts';
import { nodesOf, rewriter, uses } from '../../ir/traverse.ts';
import { childrenOf, mapChildren, mapExprs, ownExprs, specialise, statementsOf } from '../../ir/traverse-stmt.ts';
import { linearIn } from '../access.ts';
import type { Pass } from '../pass.ts';

const isSerial = (stmt: Stmt): stmt is For =>
  stmt.kind === 'for' && stmt.mode === 'serial' && constantOf(stmt.end.sub(stmt.begin)) !== 1;

/** The statements that stand under the most serial loops. Only their conditions are worth a second copy of the code. */
function hottest(stmt: Stmt): { depth: number; statements: Stmt[] } {
  const children = childrenOf(stmt).map(hottest);
  const depth = Math.max(0, ...children.map((child) => child.depth));
  const statements = [stmt, ...children.filter((child) => child.depth === depth).flatMap((child) => child.statements)];
  return { depth: depth + Number(isSerial(stmt)), statements };
}

function conditionsIn(statements: readonly Stmt[], withPadding: boolean): Set<Expr> {
  const guards = statements.flatMap((stmt) => (stmt.kind === 'if' ? [stmt.condition] : []));
  const parts = withPadding ? nodesOf(statements.flatMap(ownExprs)) : [];
  const choices = parts.flatMap((part) => (part.kind === 'select' && part.lazy ? [part.condition] : []));
  return new Set([...guards, ...choices].flatMap(conjuncts));
}

/** The iterations in which some conditions hold throughout the body, and those conditions. */
function steadyRange(stmt: For, withPadding: boolean): { begin: Expr; end: Expr; certain: Set<Expr> } {
  const innerLoops = statementsOf(stmt.body).filter((inner) => inner.kind === 'for');
  const isInner = (variable: Expr): boolean => innerLoops.some((inner) => inner.variable === variable);
  const hot = hottest(stmt.body);
  let { begin, end } = stmt;
  const certain = new Set<Expr>();
  for (const condition of conditionsIn(hot.statements, withPadding)) {
    // The innermost serial loop that a condition depends on is the one that splits on it.
    const isMine =
      uses(condition, stmt.variable) && !innerLoops.some((inner) => isSerial(inner) && uses(condition, inner.variable));
    const slack = isMine ? slackOf(condition) : undefined;
    const worst = slack && extreme(slack, 'least', isInner);
    const line = worst && linearIn(exprOf(worst), stmt.variable);
    const step = line && constantOf(line.stride);
    if (!line || !step) continue;
    if (step > 0) begin = begin.max(line.base.floorDiv(step).neg());
    else end = end.min(line.base.floorDiv(-step).add(1));
    certain.add(condition);
  }
  begin = simplify(begin.min(stmt.end));
  return { begin, end: simplify(end.max(begin)), certain };
}

/** The iterations `[begin, end)` of a loop. Where it can, it counts from 0 again, so that the simplifier sees the range. */
function slice(stmt: For, begin: Expr, end: Expr, body: Stmt): Stmt[] {
  if (proves(end.le(begin))) return [];
  const length = simplify(end.sub(begin));
  if (begin.kind !== 'const' || length.vars.some(({ kind }) => kind !== 'size')) return [{ ...stmt, begin, end, body }];
  const variable = new Axis(stmt.variable.name, length);
  return [
    loop(variable, 'serial', specialise(body, new Map([[stmt.variable, variable.add(int(begin.value as number))]]))),
  ];
}

function partition(stmt: Stmt, withPadding: boolean): Stmt {
  const steady = isSerial(stmt) ? steadyRange(stmt, withPadding) : undefined;
  if (!steady || steady.certain.size === 0 || proves(steady.end.le(steady.begin))) {
    return mapChildren(stmt, (child) => partition(child, withPadding));
  }
  const whole = stmt as For;
  const clean = mapExprs(
    whole.body,
    rewriter({ before: (expr) => (steady.certain.has(expr) ? bool(true) : undefined) }),
  );
  // The borders of an image are a small part of it, so they keep their tests instead of splitting again.
  const inside = (parts: readonly Stmt[], padding: boolean): Stmt[] =>
    parts.map((part) => mapChildren(part, (child) => partition(child, padding)));
  return block([
    ...inside(slice(whole, whole.begin, steady.begin, whole.body), false),
    ...inside(slice(whole, steady.begin, steady.end, clean), withPadding),
    ...inside(slice(whole, steady.end, whole.end, whole.body), false),
  ]);
}

/** Splits loops into a clean body, where tail guards and padding tests are known to pass, and the remainders around it. */
export const partitionLoops: Pass = { name: 'partition', run: (nest) => partition(nest, true) };
