import { extreme, intervalOf } from '../ir/bounds.ts';
import { bitcast, constant, isDivision, withOperands } from '../ir/construct.ts';
import { asDivisor } from '../ir/divide.ts';
import { integerRange } from '../ir/dtype.ts';
import type { Expr, Size } from '../ir/expr.ts';
import { exprOf, type Term } from '../ir/polynomial.ts';
import type { Requirement } from '../ir/requirement.ts';
import { expandSizes } from '../ir/shape.ts';
import { polynomialOf, simplify } from '../ir/simplify.ts';
import { nodesOf, rewriter } from '../ir/traverse.ts';
import type { Definition } from './definition.ts';

// The simplifier takes `int32` arithmetic on a symbolic extent not to overflow. That is true of most indices, but a hash
// of an index is meant to wrap. So such arithmetic is either done in `uint32`, which the simplifier leaves alone, or
// required to fit before the run.

/** A stride or an offset from this size up is taken to be part of a hash. */
const HASH_CONSTANT = 2 ** 16;

const isUnbounded = (expr: Expr): boolean =>
  expr.dtype === 'int32' && intervalOf(expr).some((bound) => Math.abs(bound) > 2 ** 31);

/** Sums and products are the same with and without wrapping, until something else looks at them. */
const isRing = (expr: Expr): boolean =>
  expr.dtype === 'int32' && 'op' in expr && ['add', 'sub', 'mul', 'neg'].includes(expr.op);

const isIndexDivision = (expr: Expr): boolean =>
  expr.dtype === 'int32' && expr.kind === 'binary' && isDivision(expr.op);

function unsigned(expr: Expr): Expr {
  const asUnsigned = (leaf: Expr): Expr => (leaf.kind === 'const' ? leaf.cast('uint32') : bitcast(leaf, 'uint32'));
  return bitcast(rewriter({ before: (node) => (isRing(node) ? undefined : asUnsigned(node)) })(expr), 'int32');
}

/** An element of a tensor, fit to stand in its reader's arithmetic, which may wrap. */
export const asElement = (value: Expr): Expr => (isUnbounded(value) ? unsigned(value) : value);

/** What stays visible to the simplifier in an index or a guard: any stride. Elsewhere only an offset does. */
const isStride = ({ coefficient, factors }: Term): boolean =>
  Math.abs(coefficient) < HASH_CONSTANT && new Set(factors).size === factors.length;
const isOffset = (term: Term): boolean =>
  isStride(term) && (term.factors.length === 0 || (term.factors.length === 1 && Math.abs(term.coefficient) === 1));

/** The simplifier turns `i // m // n` into `i // (m * n)`: a product that nobody wrote, and that must fit too. */
function mergedDivisors(divisions: readonly Expr[]): Set<Expr> {
  const simplified = nodesOf(divisions.map(simplify)).filter(isIndexDivision);
  return new Set(simplified.map(({ operands }) => operands[1]).filter((divisor) => asDivisor(polynomialOf(divisor))));
}

/** `definition` in a form that the simplifier cannot get wrong, and what the sizes must satisfy for that. */
export function allowForWrapping(definition: Definition): { definition: Definition; needs: Requirement[] } {
  const needs: Requirement[] = [];
  const [lowest, highest] = integerRange('int32').map((bound) => constant(bound, 'int64'));

  const settle = (expr: Expr, isPlain: (term: Term) => boolean): Expr => {
    if (!isRing(expr) || expr.touchesMemory || !isUnbounded(expr)) return expr;
    const terms = polynomialOf(expr);
    const [least, greatest] = (['least', 'greatest'] as const).map((side) =>
      extreme(terms, side, ({ kind }) => kind !== 'size'),
    );
    if (!least || !greatest || !terms.every(isPlain)) return unsigned(expr);
    const [from, to] = [least, greatest].map((bound) => expandSizes(exprOf(bound)).cast('int64'));
    const message = (bound: Expr): Requirement['message'] => [
      'an index would reach ',
      bound,
      ', past the limit of 32 bits',
    ];
    if (from.kind !== 'const') needs.push({ condition: from.ge(lowest), message: message(from) });
    if (to.kind !== 'const') needs.push({ condition: to.le(highest), message: message(to) });
    return expr;
  };

  // The simplifier also takes a size that divides not to be 0. That is so if the stage would then be empty.
  const extents = definition.axes.flatMap(({ extent }) => extent.vars);
  const mayBeZero = (divisor: Expr): boolean =>
    asDivisor(polynomialOf(divisor))?.factors.some((size) => !extents.includes(size as Size)) ?? false;

  const divisions: Expr[] = [];
  const visitor = (isPlain: (term: Term) => boolean, inIndex?: (expr: Expr) => Expr): ((expr: Expr) => Expr) =>
    rewriter({
      before: (expr) => (expr.kind === 'load' ? inIndex?.(expr) : undefined),
      after: (expr, operands) => {
        if (expr.kind === 'load' || (isRing(expr) && !expr.touchesMemory)) return withOperands(expr, operands);
        const settled = operands.map((operand) => settle(operand, isPlain));
        if (inIndex && isIndexDivision(expr) && mayBeZero(settled[1])) settled[1] = unsigned(settled[1]);
        const isGuard = inIndex && expr.kind === 'select' && expr.lazy;
        const result = withOperands(expr, isGuard ? settled.with(0, inIndex(expr.condition)) : settled);
        if (isIndexDivision(result)) divisions.push(result);
        return result;
      },
    });
  const inIndex = visitor(isStride);
  const inValue = visitor(isOffset, inIndex);
  const value = (expr: Expr): Expr => settle(inValue(expr), isOffset);

  const { values, reduction } = definition;
  const reduced = reduction && { ...reduction, where: inIndex(reduction.where), sources: reduction.sources.map(value) };
  const settledValues = values.map(value);
  for (const divisor of mergedDivisors(divisions)) settle(divisor, () => true);
  return { definition: { ...definition, values: settledValues, reduction: reduced }, needs };
}
