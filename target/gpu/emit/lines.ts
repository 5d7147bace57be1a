// The layout of source text in a language with braces.

/** `text` on one line, unable to end a comment of either kind or to continue it onto the next line. */
export function commentText(text: string): string {
  return text.replace(/[\p{C}\p{Zl}\p{Zp}\\]|\*(?=\/)|(?<=\/)\*|\?(?=\?)/gu, '_');
}

export const indent = (lines: readonly string[]): string[] => lines.map((line) => line && `  ${line}`);

/** `head { body }`, over several lines. */
export const braces = (head: string, body: readonly string[]): string[] => [`${head} {`.trim(), ...indent(body), '}'];

const LINE_WIDTH = 116;

/** `open`, the items with commas between them, and `close`, broken into lines where they grow too long. */
export function wrapList(open: string, items: readonly string[], close: string, continuation = '    '): string[] {
  const lines = [open];
  items.forEach((item, i) => {
    const text = item + (i + 1 < items.length ? ',' : '');
    if (i > 0 && lines[lines.length - 1].length + text.length >= LINE_WIDTH) lines.push(continuation + text);
    else lines[lines.length - 1] += i > 0 ? ` ${text}` : text;
  });
  lines[lines.length - 1] += close;
  return lines;
}
