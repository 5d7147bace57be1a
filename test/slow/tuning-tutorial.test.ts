import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { ROOT } from '../support/folders.ts';

test('the tuning tutorial searches, resumes, and builds with its records', () => {
  const ran = spawnSync(process.execPath, [join(ROOT, 'dist/tutorials/08-tuning.js')], { encoding: 'utf8' });
  expect(ran).toMatchObject({
    status: 0,
    stderr: '',
    stdout: expect.stringMatching(/Tried [1-9][\s\S]*\ntuned: \d+ µs/),
  });
});
