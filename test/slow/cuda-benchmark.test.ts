import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { ROOT, temporaryFolder } from '../support/folders.ts';
import { describeWith } from '../support/installed.ts';

const hasTorch = spawnSync('python3', ['-c', 'import torch']).status === 0;

describeWith('g++', 'the CUDA benchmark', () => {
  (hasTorch ? test : test.skip)('checks its cases and variants on the emulator (needs PyTorch)', () => {
    const folder = temporaryFolder();
    execFileSync(process.execPath, [
      join(ROOT, 'dist/bench/cuda/main.js'),
      '--small',
      '--only',
      'transpose',
      '-o',
      folder,
    ]);
    const printed = execFileSync('python3', [join(folder, 'run.py'), '--emulate'], { encoding: 'utf8' });
    expect(printed).toContain('2 of 2 cases are right; tried 6 of 6 variants');
  });
});
