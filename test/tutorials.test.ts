import { runTutorial, stored, tutorialNames, withoutMeasurements } from '../scripts/tutorials.ts';
import { ROOT } from './support/folders.ts';
import { describeWith } from './support/installed.ts';

for (const name of tutorialNames(ROOT)) {
  const group = name.includes('cuda') ? describeWith.bind(null, 'g++') : describe;
  group(name, () => {
    test('runs, and its page is fresh; if it is not, run `npm run tutorials`', () => {
      for (const [path, text] of runTutorial(ROOT, name, { ...process.env, TUTORIAL_SECONDS: '0' }))
        expect(withoutMeasurements(stored(ROOT, path))).toBe(withoutMeasurements(text));
      expect(stored(ROOT, 'README.md')).toContain(`(${name}.md)`);
    });
  });
}

test('a page may differ in its timings and its samples, and in nothing else', () => {
  const page = (nest, time, machine) =>
    withoutMeasurements(`\`\`\`text output 1\n${nest}\n${time}\n\`\`\`\n\n\`\`\`text sample\n${machine}\n\`\`\`\n`);
  expect(page('0..64', '9.5 ms, 28.1 GFLOP/s', 'EPYC')).toBe(page('0..64', '12.0 ms, 3.0 GFLOP/s', 'M4'));
  expect(page('0..64', '9.5 ms', 'EPYC')).not.toBe(page('0..32', '9.5 ms', 'EPYC'));
});
