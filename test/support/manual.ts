import { readFileSync, writeFileSync } from 'node:fs';
import * as library from '../../index.ts';

const EXAMPLE = /^```js\n((?:(?!^```).)*)^```\n(\n```text\n((?:(?!^```).)*)^```\n)?/gms;
const AsyncFunction = (async () => {}).constructor;

/** What an example logs, and then the message of the user error that ends it, if one does. */
async function outputOf(setup, code) {
  const lines = [];
  const console = { log: (...values) => lines.push(values.map(String).join(' ')) };
  const body = `${setup.replace(/^import [^;]*;$/gm, '')}\n{\n${code}\n}`;
  try {
    await new AsyncFunction('console', ...Object.keys(library), body)(console, ...Object.values(library));
  } catch (error) {
    if (!(error instanceof library.TopiError)) throw error;
    lines.push(`TopiError: ${error.message}`);
  }
  return lines.map((line) => `${line}\n`).join('');
}

/**
 * Runs each `js` block of a page after the page's first, and checks that it prints the `text` block that follows it.
 * With UPDATE_DOCS set, it first rewrites those. Gives the code of the examples.
 */
export async function checkExamples(name) {
  const file = new URL(`../../docs/${name}`, import.meta.url);
  const page = readFileSync(file, 'utf8');
  const [setup, ...examples] = [...page.matchAll(EXAMPLE)].map(([, code]) => code);
  const outputs = [''];
  for (const code of examples) outputs.push(await outputOf(setup, code));
  const fenced = (language, text) => `\`\`\`${language}\n${text}\`\`\`\n`;
  const current = page.replace(EXAMPLE, (_, code) => {
    const output = outputs.shift();
    return fenced('js', code) + (output && `\n${fenced('text', output)}`);
  });
  if (process.env.UPDATE_DOCS) writeFileSync(file, current);
  expect(readFileSync(file, 'utf8')).toBe(current);
  return examples;
}
