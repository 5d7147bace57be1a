import { readFileSync } from 'node:fs';
import { topi } from '../../index.ts';
import { referenceFiles } from '../../scripts/reference.ts';
import { operatorOf, snakeCase } from '../../topi/operator.ts';

test('the generated reference and schema are up to date ("npm run reference" rewrites them)', () => {
  for (const [path, text] of Object.entries(referenceFiles())) expect(readFileSync(path, 'utf8')).toBe(text);
});

test('each function of topi has its own name in graph.json, in snake_case', () => {
  const names = Object.values(topi).map((exported) => operatorOf(exported).name);
  expect(names).toEqual(Object.keys(topi).map(snakeCase));
});
