import { readFileSync } from 'node:fs';
import { tags, te } from '../../index.ts';
import { checkExamples } from '../support/manual.ts';

test('the examples of the page on tensor expressions print what it says', async () => {
  expect((await checkExamples('te.md')).length).toBeGreaterThan(0);
});

test('that page names everything in te and in tags', () => {
  const words = new Set(readFileSync(new URL('../../docs/te.md', import.meta.url), 'utf8').match(/\w+/g));
  expect([...Object.keys(te), ...Object.keys(tags)].filter((name) => !words.has(name))).toEqual([]);
});
