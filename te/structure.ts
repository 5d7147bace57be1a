import { isIndexAsValue } from '../ir/construct.ts';
import type { Expr, Source } from '../ir/expr.ts';
import { postOrder } from '../ir/traverse.ts';
import { type Definition, exprsIn, orderedAxesOf } from './definition.ts';

/**
 * Serialises definitions with variables and tensors numbered in order of appearance, so that equal text means
 * structural equality, as TVM's `StructuralEqual` decides it.
 */
export interface StructureWriter {
  /** One for each distinct expression met so far. */
  readonly lines: readonly string[];
  readonly name: (source: Source) => string;
  readonly exprs: (exprs: readonly Expr[]) => string;
  readonly definition: (definition: Definition) => string;
}

// Stored tuning records are keyed by this text, so it must not change. It leaves out what follows from the rest: the
// index that a fault reports, and where an index becomes a value.
const partsOf = (expr: Expr): readonly Expr[] => (expr.kind === 'fault' ? [] : expr.operands);

/** A writer's text without the ids of late sizes, which differ from build to build. */
export const withoutIds = (text: string): string => text.replaceAll(/\t\d+/g, '');

/**
 * `identify` names the tensors that are to be told apart by identity, and not just by order of appearance. Without
 * `withMessages`, faults that differ only in what they say are equal.
 */
export function structureWriter(
  identify?: (source: Source) => string | undefined,
  withMessages = true,
): StructureWriter {
  const lines: string[] = [];
  const numbers = new Map<Expr, number>();
  const names = new Map<Source, string>();
  const name = (source: Source): string => {
    if (!names.has(source)) names.set(source, identify?.(source) ?? `t${names.size}`);
    return names.get(source) as string;
  };
  const detail = (expr: Expr): string => {
    switch (expr.kind) {
      case 'const':
        return Object.is(expr.value, -0) ? '-0' : String(expr.value);
      case 'size':
        if (expr.isLate) return `${JSON.stringify(expr.name)}\t${expr.id}`;
        return JSON.stringify(expr.name) + (expr.definition ? exprs([expr.definition]) : '');
      case 'axis':
        return exprs([expr.extent]);
      case 'unary':
      case 'binary':
        return expr.op;
      case 'cast':
        return String(expr.bitwise);
      case 'select':
        return String(expr.lazy);
      case 'load':
        return name(expr.source);
      case 'fault':
        return withMessages ? JSON.stringify(expr.message) : '';
      case 'value':
      case 'ramp':
        return String(expr.lanes);
    }
  };
  const exprs = (roots: readonly Expr[]): string => {
    for (const node of postOrder(roots, (part) => (numbers.has(part) ? [] : partsOf(part)))) {
      if (numbers.has(node)) continue;
      const parts = partsOf(node).map((part) => numbers.get(part) as number);
      const line = (): string => `${node.kind} ${node.dtype} ${detail(node)} ${parts}`;
      numbers.set(node, isIndexAsValue(node) ? parts[0] : lines.push(line()));
    }
    return roots.map((root) => numbers.get(root)).join();
  };
  const definition = (given: Definition): string => {
    const { axes, reduction, recurrence, scatter } = given;
    const { left = [], right = [], combined = [], identity = [] } = reduction?.reducer ?? {};
    const lists = [
      axes,
      reduction?.axes ?? [],
      reduction?.results ?? [],
      left,
      right,
      combined,
      identity,
      exprsIn(given),
    ];
    const layouts = recurrence?.layouts ? JSON.stringify(recurrence.layouts) : '';
    const scan = recurrence && `${orderedAxesOf(recurrence)} ${recurrence.previous.map(name)}${layouts}`;
    return `${lists.map(exprs).join(';')} ${scan} ${scatter && `${name(scatter.base)} ${exprs([scatter.current])}`}`;
  };
  return { lines, name, exprs, definition };
}
