import type { Expr, Source } from './expr.ts';

// An expression is remembered by its youngest mortal part, so that it is collected along with its model.
const tables = new WeakMap<Expr | Source, Map<string, Expr>>();
const immortal = new Map<string, Expr>();

/** Constants and sizes are shared by every model, and so is whatever is made of them alone. */
function isMortal(expr: Expr): boolean {
  return expr.touchesMemory || expr.vars.some((variable) => variable.kind !== 'size');
}

type Observer = (expr: Expr) => void;
let observer: Observer | undefined;

/** Runs the synchronous `action`, showing `next` every expression that it makes or makes again. */
export function observing<T>(next: Observer | undefined, action: () => T): T {
  const outer = observer;
  observer = next;
  try {
    return action();
  } finally {
    observer = outer;
  }
}

/** The one expression with this `label`, `operands` and `source`; `create` makes it the first time. */
export function intern(label: string, operands: readonly Expr[], create: () => Expr, source?: Source): Expr {
  let owner: Expr | Source | undefined = source;
  let key = label;
  for (const operand of operands) {
    key += ` ${operand.id}`;
    if ((owner === undefined || operand.id > owner.id) && isMortal(operand)) owner = operand;
  }
  let table = owner ? tables.get(owner) : immortal;
  if (!table) {
    table = new Map();
    tables.set(owner as Expr | Source, table);
  }
  let expr = table.get(key);
  if (!expr) {
    expr = create();
    table.set(key, expr);
  }
  observer?.(expr);
  return expr;
}
