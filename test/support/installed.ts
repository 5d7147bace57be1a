import { spawnSync } from 'node:child_process';

export function describeIf(isInstalled, name, title, body) {
  if (isInstalled) return describe(title, body);
  if (!process.env.CI) return describe.skip(`${title} (skipped: ${name} is not installed)`, body);
  return test(title, () => {
    throw new Error(`${name} is not installed, and CI must run these tests`);
  });
}

/** `describe`, for tests that need a program. Without it they are skipped, or fail when CI is set. */
export const describeWith = (tool, title, body) =>
  describeIf(spawnSync(tool, ['--version']).status === 0, tool, title, body);

/** The same for a module of Python. */
export const describeWithPython = (module, title, body) =>
  describeIf(spawnSync('python3', ['-c', `import ${module}`]).status === 0, `Python's ${module}`, title, body);
