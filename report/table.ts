import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';

const GAP = '  ';
const MIN_COLUMN = 6;

export interface Column {
  readonly title: string;
  /** Figures are aligned on the right, and never wrapped. */
  readonly figures?: boolean;
}

/** Cells, or a note that runs across the table. One that starts with two spaces goes on from the note before it. */
export type Row = readonly string[] | string;

/** A user's text with its control characters spelled out, so that it cannot steer a terminal or break a line. */
export function printable(text: string): string {
  return text
    .toWellFormed()
    .replace(/[\p{Cc}\ufffe\uffff]/gu, (c) => `\\x${c.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

const wrap = (text: string, width: number): string[] =>
  stringWidth(text) <= width ? [text] : wrapAnsi(text, width, { hard: true }).split('\n');

/** Narrows the widest columns of text until the table fits. */
function fitWidths(columns: readonly Column[], cells: readonly (readonly string[])[], width: number): number[] {
  const widths = columns.map((_, i) =>
    cells.reduce((most, row) => Math.max(most, Math.min(width, stringWidth(row[i]))), 0),
  );
  for (let excess = widths.reduce((sum, w) => sum + w + GAP.length, -GAP.length) - width; excess > 0; excess--) {
    const flexible = widths.map((w, i) => (columns[i].figures ? 0 : w));
    const widest = Math.max(...flexible);
    if (widest <= MIN_COLUMN) break;
    widths[flexible.indexOf(widest)]--;
  }
  return widths;
}

/** A table no wider than `width`. Long cells wrap; nothing is cut off. */
export function table(columns: readonly Column[], given: readonly Row[], width: number): string {
  const rows = [columns.map(({ title }) => title), ...given].map((row) =>
    typeof row === 'string' ? printable(row) : row.map(printable),
  );
  const widths = fitWidths(
    columns,
    rows.filter((row) => typeof row !== 'string'),
    width,
  );
  const indent = ' '.repeat(widths[0] + GAP.length);
  const linesOf = (row: Row): string[] => {
    if (typeof row === 'string') {
      const own = indent + (/^ */.exec(row)?.[0] ?? '');
      const lines = wrap(row.trimStart(), Math.max(MIN_COLUMN, width - indent.length - 2));
      return lines.map((line, i) => (i ? `${indent}  ` : own) + line);
    }
    const cells = row.map((cell, i) => wrap(cell, widths[i]));
    const aligned = (text: string, i: number): string => {
      const padding = ' '.repeat(Math.max(0, widths[i] - stringWidth(text)));
      return columns[i].figures ? padding + text : text + padding;
    };
    const height = Math.max(...cells.map((lines) => lines.length));
    return Array.from({ length: height }, (_, line) => cells.map((cell, i) => aligned(cell[line] ?? '', i)).join(GAP));
  };
  return rows
    .flatMap(linesOf)
    .map((line) => line.trimEnd())
    .join('\n');
}
