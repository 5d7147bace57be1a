import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../../', import.meta.url));

const made = [];
afterAll(() => {
  for (const folder of made) rmSync(folder, { recursive: true, force: true });
});

/** An empty folder that lasts until the file's tests end. Its name has a space and an accent, as users' folders do. */
export function temporaryFolder() {
  made.push(mkdtempSync(join(tmpdir(), 'topi é ')));
  return made.at(-1);
}

/** The bytes of each file in `folder`, by name. */
export const contentsOf = (folder) =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name)).toString('base64')]));

/** Runs an ES module's text in a new Node. */
export const runScript = (text, cwd, flags = []) =>
  spawnSync(process.execPath, [...flags, '--input-type=module', '-e', text], {
    cwd,
    encoding: 'utf8',
    timeout: 60_000,
  });
