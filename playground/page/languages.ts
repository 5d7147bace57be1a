import { javascript, javascriptLanguage, scopeCompletionSource } from '@codemirror/lang-javascript';
import { json } from '@codemirror/lang-json';
import { HighlightStyle, StreamLanguage, syntaxHighlighting } from '@codemirror/language';
import type { Extension } from '@codemirror/state';
import { tags } from '@lezer/highlight';
import type { Format } from '../program.ts';

const COMPREHENSION_TOKENS: readonly (readonly [RegExp, string | null])[] = [
  [/^(#|\/\/).*/, 'comment'],
  [/^(def|where|in|exists|u?int\d*|float\d*|double|half|bool|long|byte)\b/, 'keyword'],
  [/^([+*]|max|min)=!?/, 'keyword'],
  [/^\d+(\.\d*)?(e[+-]?\d+)?/, 'number'],
  [/^\w+(?=\()/, 'variableName.function'],
  [/^(\w+|.)/, null],
];

const comprehensions = StreamLanguage.define({
  token: (stream) => COMPREHENSION_TOKENS.find(([pattern]) => stream.match(pattern))?.[1] ?? null,
  languageData: { commentTokens: { line: '#' } },
});

/** The explorer's colours, so that both follow the light or dark theme. */
const colours = HighlightStyle.define([
  { tag: tags.keyword, class: 'token-keyword' },
  { tag: [tags.number, tags.bool, tags.null], class: 'token-number' },
  { tag: tags.string, class: 'token-string' },
  { tag: [tags.function(tags.variableName), tags.function(tags.propertyName)], class: 'token-function' },
  { tag: tags.comment, class: 'token-comment' },
]);

/** Completes the members of the namespaces in `names`. */
function completions(names: Readonly<Record<string, readonly string[]>>): Extension {
  const spaces = Object.entries(names).map(([space, members]) => [
    space,
    Object.assign(Object.create(null), Object.fromEntries(members.map((member) => [member, null]))),
  ]);
  const scope = Object.assign(Object.create(null), Object.fromEntries(spaces));
  return javascriptLanguage.data.of({ autocomplete: scopeCompletionSource(scope) });
}

export function languageOf(format: Format | undefined, names: Readonly<Record<string, readonly string[]>>): Extension {
  const script = [javascript({ typescript: true }), completions(names)];
  return [format === 'script' ? script : format === 'json' ? json() : comprehensions, syntaxHighlighting(colours)];
}
