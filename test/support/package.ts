import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, temporaryFolder } from './folders.ts';

/** Runs a program that must succeed, and gives what it printed. */
export function succeedIn(cwd, command, args, variables) {
  const env = { ...process.env, ...variables, NODE_ENV: undefined }; // which jest sets, and Vite would heed
  const { status, stdout, stderr } = spawnSync(command, args, { cwd, env, encoding: 'utf8' });
  if (status !== 0) throw new Error(`${command} ${args.join(' ')} failed:\n${stdout}${stderr}`);
  return stdout;
}

/** Writes the package's tarball into `home`, and gives its manifest. */
export function packInto(home) {
  // From a copy without scripts: npm 10 runs `prepare` whatever it is told, which would rewrite dist under other tests.
  const { scripts: _, ...manifest } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  const copy = temporaryFolder();
  writeFileSync(join(copy, 'package.json'), JSON.stringify(manifest));
  for (const path of manifest.files)
    if (path[0] !== '!') cpSync(join(ROOT, path), join(copy, path), { recursive: true });
  succeedIn(copy, 'npm', ['pack', '--pack-destination', home]);
  return manifest;
}

/** Makes `home` a project with the package's tarball unpacked beside links to its declared dependencies alone. */
export function installPackage(home) {
  const [manifest, installed] = [packInto(home), join(home, 'node_modules/topi-ts')];
  mkdirSync(installed, { recursive: true });
  succeedIn(home, 'tar', [
    '-xzf',
    readdirSync(home).find((name) => name.endsWith('.tgz')),
    '-C',
    installed,
    '--strip-components=1',
  ]);
  for (const name of Object.keys(manifest.dependencies)) {
    mkdirSync(join(home, 'node_modules', name, '..'), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), join(home, 'node_modules', name));
  }
  writeFileSync(join(home, 'package.json'), '{ "type": "module" }');
}
