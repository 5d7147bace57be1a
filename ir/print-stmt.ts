import { uniqueNames } from '../support/names.ts';
import { isConstant } from './construct.ts';
import type { Expr, Source, Var } from './expr.ts';
import { printExpr } from './print-expr.ts';
import type { Buffer, Stmt, Store } from './stmt.ts';
import { nodesOf, useCounts } from './traverse.ts';
import { statementsOf } from './traverse-stmt.ts';

const storageAskedBy = ({ doubled, pipelined, swizzled }: Buffer): string =>
  (swizzled ? ` (swizzled by ${swizzled})` : '') +
  (doubled ? ' (doubled)' : pipelined ? ` (pipelined ${pipelined} deep)` : '');

const MAX_DEPTH = 24;

/** The parts of a store that get a line of their own: values used twice, and steps of a very long chain. */
function namedValues({ writes }: Store): Expr[] {
  const values = writes.map(({ value }) => value);
  const uses = useCounts(values);
  const depths = new Map<Expr, number>();
  return nodesOf(values).filter((node) => {
    const depth = 1 + Math.max(0, ...node.operands.map((operand) => depths.get(operand) ?? 0));
    const isShared = (uses.get(node) ?? 0) > 1 && node.touchesMemory && node.kind !== 'load';
    const named = isShared || depth > MAX_DEPTH;
    depths.set(node, named ? 0 : depth);
    return named;
  });
}

/** A loop nest as indented text. */
export const printStmt = (root: Stmt): string => printNests([{ body: root }]);

/** Nests that run in turn as one text, in which each buffer has one name. A nest's `title` becomes a comment. */
export function printNests(nests: readonly { readonly title?: string; readonly body: Stmt }[]): string {
  const lines: string[] = [];
  const plain = (name: string): string => (/^[\p{L}\p{N}_./]+$/u.test(name) ? name : JSON.stringify(name));
  const nameOfBuffer = uniqueNames<Source>(plain);
  for (const stmt of nests.flatMap(({ body }) => statementsOf(body)))
    if (stmt.kind === 'allocate') nameOfBuffer(stmt.buffer);

  // A loop's name needs to differ only from those of the loops around it.
  const loopNames = new Map<Var | Source, string>();
  const nameOf = (named: Var | Source): string =>
    'shape' in named ? nameOfBuffer(named) : (loopNames.get(named) ?? plain(named.name));
  const values = new Map<Expr, string>();
  const text = (expr: Expr): string => printExpr(expr, { nameOf, known: (part) => values.get(part) });
  const element = (buffer: Source, indices: readonly Expr[]): string =>
    `${nameOf(buffer)}[${indices.map(text).join(', ')}]`;

  const print = (stmt: Stmt, indent: string): void => {
    const line = (content: string): void => void lines.push(indent + content);
    switch (stmt.kind) {
      case 'for': {
        let name = plain(stmt.variable.name);
        while ([...loopNames.values()].includes(name)) name += "'";
        const range = `${isConstant(stmt.begin, 0) ? 0 : text(stmt.begin)}..${text(stmt.end)}`;
        const mode = stmt.intrinsic ? `tensorized as ${plain(stmt.intrinsic.name)}` : stmt.mode;
        line(`for ${name} in ${range}${mode === 'serial' ? '' : ` (${mode})`}:`);
        loopNames.set(stmt.variable, name);
        print(stmt.body, `${indent}  `);
        loopNames.delete(stmt.variable);
        break;
      }
      case 'store': {
        for (const value of namedValues(stmt)) {
          line(`let t${values.size} = ${text(value)}`);
          values.set(value, `t${values.size}`);
        }
        const targets = stmt.writes.map(({ buffer, indices }) => element(buffer, indices));
        line(`${targets.join(', ')} = ${stmt.writes.map(({ value }) => text(value)).join(', ')}`);
        values.clear();
        break;
      }
      case 'if':
        line(`if ${text(stmt.condition)}:`);
        print(stmt.body, `${indent}  `);
        break;
      case 'block':
        for (const part of stmt.statements) print(part, indent);
        break;
      case 'allocate':
        line(
          `${stmt.buffer.scope} ${stmt.buffer.dtype} ${element(stmt.buffer, stmt.buffer.shape)}${storageAskedBy(stmt.buffer)}`,
        );
        print(stmt.body, indent);
        break;
      case 'barrier':
        line(stmt.pending === undefined ? 'barrier' : `barrier (${stmt.pending} pending)`);
        break;
      case 'allReduce':
        line(
          `reduce ${stmt.buffers.map((buffer) => element(buffer, stmt.indices)).join(', ')} across ${stmt.threads.join(', ')}`,
        );
        break;
    }
  };
  for (const { title, body } of nests) {
    if (title) lines.push(...(lines.length > 0 ? [''] : []), `# ${title}`);
    print(body, '');
  }
  return lines.join('\n');
}
