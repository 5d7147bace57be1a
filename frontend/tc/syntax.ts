import type { ProgramText } from './text.ts';

/** Every piece of syntax knows its offset in the text, for errors. */
interface Placed {
  readonly at: number;
}

export interface Name extends Placed {
  readonly name: string;
}

/** `name` or `name(args)`: an index, a size, a read, a cast or a call, depending on what the name is. */
export interface Reference extends Name {
  readonly kind: 'reference';
  readonly args?: readonly Expression[];
}

export type Prefix = '-' | '+' | '!' | '~';
export type Infix =
  | ('||' | '&&' | '|' | '^' | '&' | '<<' | '>>')
  | ('==' | '!=' | '<' | '<=' | '>' | '>=')
  | ('+' | '-' | '*' | '/' | '%');

export type Expression =
  | Reference
  | (Placed & { readonly kind: 'number'; readonly value: number | bigint })
  | (Name & { readonly kind: 'extent'; readonly axis: number })
  | (Placed & { readonly kind: 'prefix'; readonly op: Prefix; readonly args: readonly [Expression] })
  | (Placed & { readonly kind: 'infix'; readonly op: Infix; readonly args: readonly [Expression, Expression] })
  | (Placed & { readonly kind: 'conditional'; readonly args: readonly [Expression, Expression, Expression] });

export type Range = Name & { readonly kind: 'range'; readonly args: readonly [lo: Expression, hi: Expression] };
export type Let = Name & { readonly kind: 'let'; readonly args: readonly [Expression] };
export type Clause = Range | Let | (Name & { readonly kind: 'exists'; readonly args: readonly Expression[] });

export type Combiner = '+=' | '*=' | 'min=' | 'max=';

export interface Statement extends Placed {
  readonly targets: readonly Reference[];
  /** Absent for a plain `=`. */
  readonly combiner?: Combiner;
  /** Whether it builds on what the target holds: a combiner without `!`. */
  readonly accumulates: boolean;
  readonly value: Expression;
  readonly clauses: readonly Clause[];
}

export interface Parameter extends Name {
  readonly type: Name;
  readonly sizes: readonly Expression[];
}

export interface Definition extends Name {
  readonly parameters: readonly Parameter[];
  readonly results: readonly (Parameter | Name)[];
  readonly statements: readonly Statement[];
}

export interface Program {
  readonly source: ProgramText;
  /** In the order of the text. */
  readonly definitions: ReadonlyMap<string, Definition>;
}

export const partsOf = (expression: Expression): readonly Expression[] =>
  ('args' in expression && expression.args) || [];

/** The name that `expression` is, if it is nothing else. */
export const bareName = (expression: Expression): string | undefined =>
  expression.kind === 'reference' && !expression.args ? expression.name : undefined;

/** What each `name = value` among the clauses stands for. */
export const letsOf = (clauses: readonly Clause[] = []): Map<string, Expression> =>
  new Map(clauses.flatMap(({ kind, name, args }) => (kind === 'let' ? [[name, args[0]]] : [])));

/** The parts of `expression`, where the one part of a name among `lets` is its value. */
export function partsThrough(lets: ReadonlyMap<string, Expression>, expression: Expression): readonly Expression[] {
  const value = lets.get(bareName(expression) ?? '');
  return value ? [value] : partsOf(expression);
}

export const isTyped = (result: Parameter | Name): result is Parameter => 'type' in result;

function chain([first, rest]: [Expression, [Infix, Expression][]]): Expression {
  return rest.reduce((left, [op, right]) => ({ kind: 'infix', op, args: [left, right], at: left.at }), first);
}

function floatOf(text: string): number {
  const hex = /^0x(\w*)\.?(\w*)p(.*)/i.exec(text);
  return hex ? Number(`0x${hex[1]}${hex[2]}`) * 2 ** (Number(hex[3]) - 4 * hex[2].length) : Number(text);
}

/** For a rule of the grammar, what makes its syntax from the parts that it matched and from its offset. */
export const BUILDERS: Readonly<Record<string, (parts: never, at: number) => unknown>> = {
  Definition: ([name, parameters, results, statements]: [Name, Parameter[], Name[], Statement[]]): Definition => ({
    ...name,
    parameters,
    results,
    statements,
  }),
  Parameter: ([type, sizes, name]: [Name, Expression[] | null, Name]): Parameter => ({
    ...name,
    type,
    sizes: sizes ?? [],
  }),
  Statement: ([targets, op, value, clauses]: [Reference[], string, Expression, Clause[] | null], at): Statement => ({
    targets,
    combiner: op === '=' ? undefined : (op.replace('!', '') as Combiner),
    accumulates: op !== '=' && !op.endsWith('!'),
    value,
    clauses: clauses ?? [],
    at,
  }),
  Range: ([name, lo, hi]: [Name, Expression, Expression]): Clause => ({ kind: 'range', ...name, args: [lo, hi] }),
  Let: ([name, value]: [Name, Expression]): Clause => ({ kind: 'let', ...name, args: [value] }),
  Exists: ([name, args]: [Name, Expression[]]): Clause => ({ kind: 'exists', ...name, args }),
  Expression: ([test, arms]: [Expression, [Expression, Expression] | null], at): Expression =>
    arms ? { kind: 'conditional', args: [test, ...arms], at } : test,
  Or: chain,
  And: chain,
  BitOr: chain,
  BitXor: chain,
  BitAnd: chain,
  Equality: chain,
  Comparison: chain,
  Shift: chain,
  Sum: chain,
  Product: chain,
  Unary: ([ops, operand]: [Prefix[], Expression], at): Expression =>
    ops.reduceRight((inner: Expression, op) => ({ kind: 'prefix', op, args: [inner], at }), operand),
  Extent: ([name, axis]: [Name, string]): Expression => ({ kind: 'extent', ...name, axis: Number(axis) }),
  Reference: ([name, args]: [Name, Expression[] | null]): Reference => ({
    kind: 'reference',
    ...name,
    args: args ?? undefined,
  }),
  Number: ([value]: [number | bigint], at): Expression => ({ kind: 'number', value, at }),
  Float: floatOf,
  Integer: (text: string): bigint => BigInt(text.replace(/^0(?=\d)/, '0o')),
  Name: (name: string, at): Name => ({ name, at }),
};
