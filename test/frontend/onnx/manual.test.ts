import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CONVERTERS } from '../../../frontend/onnx/converters/index.ts';
import { MICROSOFT_CONVERTERS, UNOFFICIAL_CONVERTERS } from '../../../frontend/onnx/converters/microsoft/index.ts';
import { ML_CONVERTERS } from '../../../frontend/onnx/converters/ml/index.ts';
import { ROOT } from '../../support/folders.ts';

test.each([
  ['Operators', [CONVERTERS]],
  ["ONNX Runtime's own operators", [MICROSOFT_CONVERTERS, UNOFFICIAL_CONVERTERS]],
])('the table "%s" lists exactly those that have a converter', (title, tables) => {
  const manual = readFileSync(join(ROOT, 'docs/onnx.md'), 'utf8');
  const table = manual
    .split(`## ${title}`)[1]
    .split('\n## ')[0]
    .split('\n')
    .filter((line) => line.startsWith('|'));
  const listed = [...table.join().matchAll(/`(\w+)`/g)].map(([, name]) => name);
  expect(listed.sort()).toEqual(tables.flatMap((each) => [...each.keys()]).sort());
});

test('the manual lists exactly the operators of ai.onnx.ml that are imported', () => {
  const manual = readFileSync(join(ROOT, 'docs/onnx-ml.md'), 'utf8');
  const table = manual.split('## Operators')[1].split('\n## ')[0];
  const listed = [...table.matchAll(/^\| (`.*?) \|/gm)].flatMap(([, cell]) => cell.match(/\w+/g));
  expect([...listed, 'ZipMap'].sort()).toEqual([...ML_CONVERTERS.keys()].sort());
});
