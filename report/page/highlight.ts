import Prism from 'prismjs';
import 'prismjs/components/prism-c.js';
import 'prismjs/components/prism-wasm.js';
import 'prismjs/components/prism-wgsl.js';

export const LOOP_NEST = 'Loop nest';

const GRAMMARS: ReadonlyMap<string, Prism.Grammar> = new Map([
  ['WebAssembly', Prism.languages.wasm],
  ['WGSL', Prism.languages.wgsl],
  [
    LOOP_NEST,
    {
      comment: /^#.*/m,
      string: /"(?:\\.|[^"\\])*"/,
      builtin: / \([a-z][\w. ]*\)(?=:$)/m,
      keyword: /(?<![\w./])(?:for|in|if|let|local|shared|barrier|reduce|across)(?![\w./[])/,
      function: /\b\w+(?=\()/,
      number: /(?<![\w/]|[^.]\.)\d+(?:\.\d+)?(?:e[+-]?\d+)?|\bInfinity\b/,
    },
  ],
]);

export interface Piece {
  readonly kind?: string;
  readonly text: string;
}

function piecesOf(stream: Prism.TokenStream, kind?: string): Piece[] {
  if (typeof stream === 'string') return [{ kind, text: stream }];
  if (Array.isArray(stream)) return stream.flatMap((token) => piecesOf(token, kind));
  return piecesOf(stream.content, ['punctuation', 'operator'].includes(stream.type) ? kind : stream.type);
}

/** The tokens of each line. A language without a grammar of its own is taken to look like C. */
export function linesOf(text: string, language: string): Piece[][] {
  const lines: Piece[][] = [[]];
  for (const { kind, text: whole } of piecesOf(Prism.tokenize(text, GRAMMARS.get(language) ?? Prism.languages.c))) {
    for (const [i, part] of whole.split('\n').entries()) {
      if (i > 0) lines.push([]);
      lines[lines.length - 1].push({ kind, text: part });
    }
  }
  return lines;
}
