import { readFileSync, writeFileSync } from 'node:fs';
import * as library from '../../index.ts';

const EXAMPLE = /^```js\n((?:(?!^```).)*)^```\n(\n```text\n((?:(?!^```).)*)^```\n)?/gms;
const AsyncFunction = (async () => {}).constructor;

export const blocksOf = (page) => [...page.matchAll(EXAMPLE)].map(([, code]) => code);

/** What an example logs, and then the message of the user error that ends it, if one does. */
async function outputOf(setup, code, scope) {
  const lines = [];
  const console = { log: (...values) => lines.push(values.map(String).join(' ')) };
  const body = `${setup.replace(/^import [^;]*;$/gm, '')}\n{\n${code}\n}`;
  try {
    await new AsyncFunction('console', ...Object.keys(scope), body)(console, ...Object.values(scope));
  } catch (error) {
    if (!(error instanceof library.TopiError)) throw error;
    lines.push(`TopiError: ${error.message}`);
  }
  return lines.map((line) => `${line}\n`).join('');
}

/**
 * Runs each `js` block of a page after the page's first, and checks that it prints the `text` block that follows it.
 * With UPDATE_DOCS set, it first rewrites those. Gives the code of the examples. A page that goes on from another
 * is given that one's first block as `start`, and `tools` are names that it may use besides the library's.
 */
export async function checkExamples(name, { start, tools } = {}) {
  const file = new URL(`../../docs/${name}`, import.meta.url);
  const page = readFileSync(file, 'utf8');
  const [setup, ...examples] = [...(start ? [start] : []), ...blocksOf(page)];
  const outputs = start ? [] : [''];
  for (const code of examples) outputs.push(await outputOf(setup, code, { ...library, ...tools }));
  const fenced = (language, text) => `\`\`\`${language}\n${text}\`\`\`\n`;
  const current = page.replace(EXAMPLE, (_, code) => {
    const output = outputs.shift();
    return fenced('js', code) + (output && `\n${fenced('text', output)}`);
  });
  if (process.env.UPDATE_DOCS) writeFileSync(file, current);
  expect(readFileSync(file, 'utf8')).toBe(current);
  return examples;
}
