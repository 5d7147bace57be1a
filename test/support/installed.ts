import { spawnSync } from 'node:child_process';

/** `describe`, for tests that need a program. Without it they are skipped, or fail when CI is set. */
export function describeWith(tool, title, body) {
  if (spawnSync(tool, ['--version']).status === 0) return describe(title, body);
  if (!process.env.CI) return describe.skip(`${title} (skipped: ${tool} is not installed)`, body);
  return test(title, () => {
    throw new Error(`${tool} is not installed, and CI must run these tests`);
  });
}
