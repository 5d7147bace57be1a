/** An expression of exactly its operation's type, in a language like C, and how tightly it binds. */
export interface Code {
  readonly text: string;
  readonly precedence: number;
}

export const PREFIX = 6;
export const ATOM = 7;

export const atom = (text: string): Code => ({ text, precedence: ATOM });

/** Its text, in brackets if it binds less tightly than `context`. */
export const within = ({ text, precedence }: Code, context: number): string =>
  precedence < context ? `(${text})` : text;

export const call = (name: string, ...operands: readonly Code[]): Code =>
  atom(`${name}(${operands.map(({ text }) => text).join(', ')})`);

export const prefix = (symbol: string, a: Code): Code => ({ text: symbol + within(a, ATOM), precedence: PREFIX });

export const signed = (text: string): Code => ({ text, precedence: text[0] === '-' ? PREFIX : ATOM });
