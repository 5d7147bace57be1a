import { te, topi } from '../../portable.ts';
import { TopiError } from '../../support/errors.ts';
import { nearest } from '../../support/spelling.ts';
import type { UserProgram } from '../program.ts';
import type { Problem } from '../protocol.ts';
import { SCRIPT_URL } from './script.ts';

// Finds the line of the user's program that an error or a warning is about.

// A refusal may come from far below the user's call.
Error.stackTraceLimit = 200;

const FRAME = new RegExp(`${SCRIPT_URL}:(\\d+):`);

/** The first line where one of the names that `message` quotes stands in quotes. */
function lineOfName(message: string, text: string): number | undefined {
  const lines = text.split('\n');
  const names = Array.from(message.matchAll(/"([^"]+)"/g), ([, name]) => name);
  const found = names.map((name) =>
    lines.findIndex((line) => [`"${name}"`, `'${name}'`].some((it) => line.includes(it))),
  );
  return found.map((index) => index + 1).find((line) => line > 0);
}

/** The readers of files start a message with its place. */
export function located(message: string, { name, text = '' }: UserProgram): Problem {
  const place = message.startsWith(name) && /^:(\d+):(?:(\d+):)? /.exec(message.slice(name.length));
  if (!place) return { message, line: lineOfName(message, text) };
  const [whole, line, column] = place;
  return {
    message: message.slice(name.length + whole.length),
    line: Number(line),
    column: Number(column) || undefined,
  };
}

/** Without the name that Sucrase gives to the import, and with a guess at a misspelt member of the library. */
function engineMessageOf(error: Error): string {
  const message = String(error).replace(/\b_topits\d*\./g, '');
  const [, space, member] = /\b(te|topi)\.(\w+) is not a function/.exec(message) ?? [];
  const meant = member && nearest(member, Object.keys(space === 'te' ? te : topi));
  return meant ? `${message}; did you mean ${space}.${meant}?` : message;
}

export function problemOf(error: unknown, program: UserProgram): Problem {
  if (!(error instanceof Error)) return { message: `the program threw ${String(error)}` };
  const { loc } = error as { loc?: { line: number; column: number } };
  if (loc) return { ...loc, message: `Syntax error: ${error.message.replace(/ \(\d+:\d+\)$/, '')}` };
  const message = error instanceof TopiError ? error.message : engineMessageOf(error);
  const frame = FRAME.exec(`${(error.cause as Error | undefined)?.stack}\n${error.stack}`);
  return frame ? { message, line: Number(frame[1]) } : located(message, program);
}
