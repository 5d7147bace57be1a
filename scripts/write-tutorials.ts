// Rewrites the stale pages and pictures of all tutorials or, given numbers, those of these tutorials with fresh timings.
import { writeFileSync } from 'node:fs';
import { runTutorial, stored, tutorialNames, withoutMeasurements } from './tutorials.ts';

const chosen = process.argv.slice(2).map(Number);
for (const name of tutorialNames('.')) {
  if (chosen.length > 0 && !chosen.includes(Number.parseInt(name, 10))) continue;
  for (const [path, text] of runTutorial(process.cwd(), name)) {
    if (chosen.length === 0 && withoutMeasurements(text) === withoutMeasurements(stored('.', path))) continue;
    writeFileSync(`tutorials/${path}`, text);
    console.log(`wrote tutorials/${path}`);
  }
}
