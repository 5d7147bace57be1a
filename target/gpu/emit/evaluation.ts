import type { DType } from '../../../ir/dtype.ts';
import type { Expr, Select } from '../../../ir/expr.ts';
import { nodesOf, postOrder, useCounts } from '../../../ir/traverse.ts';
import { atom, type Code } from './code.ts';
import { indent } from './lines.ts';

/** How one language spells expressions. */
export interface Dialect {
  /** The parts of `expr` whose code `codeOf` needs. */
  operandsOf(expr: Expr): readonly Expr[];
  codeOf(expr: Expr, operands: readonly Code[]): Code;
  /** A lazy choice as one expression, if the language has one for it. */
  choice(select: Select, condition: Code, a: Code, b: Code): Code | undefined;
  /** An unused name for a value. */
  temporary(): string;
  /** The statements that declare a name. */
  constant(name: string, dtype: DType, value: string): string;
  variable(name: string, dtype: DType): string;
}

/** Statements to run, after which `results` are the values of some expressions. */
export interface Evaluation {
  readonly lines: readonly string[];
  readonly results: readonly Code[];
}

/** A longer expression gets a line of its own, which also bounds how deeply expressions nest. */
const MAX_LENGTH = 100;
/** An index this short is easier to read twice than to look up. */
const SHORT_INDEX = 24;

export const isLazy = (expr: Expr): expr is Select => expr.kind === 'select' && expr.lazy;

/** The code for `roots`, in which a value that is used twice is computed once and a lazy arm only when chosen. */
export function evaluateIn(roots: readonly Expr[], dialect: Dialect): Evaluation {
  const positions = new Map(nodesOf(roots).map((node, i) => [node, i]));
  const uses = useCounts(roots);
  const known = new Map<Expr, Code>();
  const codeOf = (expr: Expr): Code => known.get(expr) as Code;

  /** What is sure to be evaluated along with `exprs`, and is not known yet. */
  const certain = (exprs: readonly Expr[], alsoFromArms: (select: Select) => Expr[]): Expr[] =>
    postOrder(exprs, (expr) =>
      known.has(expr) ? [] : isLazy(expr) ? [expr.condition, ...alsoFromArms(expr)] : dialect.operandsOf(expr),
    ).filter((expr) => !known.has(expr));
  const inBothArms = ({ a, b }: Select): Expr[] => {
    const inFirst = new Set(certain([a], () => []));
    return certain([b], () => []).filter((expr) => inFirst.has(expr));
  };

  // One run of straight-line code. It yields each lazy arm to the loop below, so that nesting takes no stack.
  function* region(exprs: readonly Expr[]): Generator<Expr, Evaluation, Evaluation> {
    let lines: string[] = [];
    const own = certain(exprs, inBothArms).sort((a, b) => (positions.get(a) as number) - (positions.get(b) as number));
    for (const node of own) {
      let code: Code;
      if (isLazy(node)) {
        const [a, b] = [yield node.a, yield node.b];
        const isInline = a.lines.length + b.lines.length === 0;
        const choice = isInline && dialect.choice(node, codeOf(node.condition), a.results[0], b.results[0]);
        if (!choice) {
          const name = dialect.temporary();
          const arm = ({ lines, results }: Evaluation): string[] => indent([...lines, `${name} = ${results[0].text};`]);
          lines = lines.concat(
            dialect.variable(name, node.dtype),
            `if (${codeOf(node.condition).text}) {`,
            arm(a),
            '} else {',
          );
          lines = lines.concat(arm(b), '}');
          known.set(node, atom(name));
          continue;
        }
        code = choice;
      } else code = dialect.codeOf(node, dialect.operandsOf(node).map(codeOf));
      const isShortIndex = node.dtype === 'int32' && !node.touchesMemory && code.text.length <= SHORT_INDEX;
      const isShared = (uses.get(node) as number) > 1 && node.operands.length > 0 && !isShortIndex;
      if (isShared || (code.text.length > MAX_LENGTH && !exprs.includes(node))) {
        const name = dialect.temporary();
        lines.push(dialect.constant(name, node.dtype, code.text));
        code = atom(name);
      }
      known.set(node, code);
    }
    const results = exprs.map(codeOf);
    for (const node of own) known.delete(node);
    return { lines, results };
  }

  const open = [region(roots)];
  let finished: Evaluation | undefined;
  while (open.length > 0) {
    const step = open[open.length - 1].next(finished as Evaluation);
    if (step.done) {
      finished = step.value;
      open.pop();
    } else open.push(region([step.value]));
  }
  return finished as Evaluation;
}
