import type { DType } from './dtype.ts';
import { constant, type Expr, Value } from './expr.ts';
import { bind, substitution } from './traverse.ts';

/** TVM's `CommReducer`: a commutative, associative way to combine two tuples, and its identity. */
export interface Reducer {
  readonly left: readonly Value[];
  readonly right: readonly Value[];
  /** The combination, in terms of `left` and `right`. */
  readonly combined: readonly Expr[];
  readonly identity: readonly Expr[];
  /** Set where it is neither after all, so that one thread must take the terms in order. Only GPU passes make these. */
  readonly isInOrder?: boolean;
}

export function makeReducer(
  identity: readonly Expr[],
  combination: (left: readonly Expr[], right: readonly Expr[]) => readonly Expr[],
): Reducer {
  const [left, right] = ['a', 'b'].map((name) => identity.map(({ dtype }, i) => new Value(`${name}${i}`, dtype)));
  return { left, right, combined: combination(left, right), identity };
}

/** Plain sums, one for each type. */
export const sumOf = (dtypes: readonly DType[]): Reducer =>
  makeReducer(
    dtypes.map((dtype) => constant(0, dtype)),
    (left, right) => left.map((a, i) => a.add(right[i])),
  );

export function combine(reducer: Reducer, left: readonly Expr[], right: readonly Expr[]): Expr[] {
  return reducer.combined.map(substitution(bind([...reducer.left, ...reducer.right], [...left, ...right])));
}

/** The reducer that runs several side by side, on their tuples joined end to end. */
export function joinReducers(reducers: readonly Reducer[]): Reducer {
  const identity = reducers.flatMap((reducer) => reducer.identity);
  const joined = makeReducer(identity, (left, right) => {
    let end = 0;
    return reducers.flatMap((reducer) => {
      const start = end;
      end += reducer.identity.length;
      return combine(reducer, left.slice(start, end), right.slice(start, end));
    });
  });
  return reducers.some(({ isInOrder }) => isInOrder) ? { ...joined, isInOrder: true } : joined;
}

/** Whether element `i` of the tuple is a plain sum. */
export function isSum({ left, right, combined }: Reducer, i: number): boolean {
  const expr = combined[i];
  return (
    expr.kind === 'binary' && expr.op === 'add' && expr.operands.includes(left[i]) && expr.operands.includes(right[i])
  );
}

/** A float sum with more terms than this is not added up one by one, since its error would grow with their number. */
export const MAX_PLAIN_TERMS = 8192;

export const isLongSum = (terms: Expr): boolean => terms.kind !== 'const' || terms.value > MAX_PLAIN_TERMS;
