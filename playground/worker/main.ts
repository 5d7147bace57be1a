import { loadBinaryen } from '#libraries';
import { tags, te, topi } from '../../portable.ts';
import { backendOf } from '../../target/backends.ts';
import type { Job, Tell } from '../protocol.ts';
import { type Build, buildProgram } from './build.ts';
import { zipOf } from './download.ts';
import { problemOf } from './problems.ts';
import { isQuick, runAndCheck } from './run.ts';

// The compiler and the user's code run here, where the page can stop them.

const tell: Tell = (report) => postMessage(report);
let last: { readonly version: number; readonly build: Build } | undefined;

async function work({ task, program, version, sizes }: Job): Promise<void> {
  if (last?.version !== version) last = { version, build: await buildProgram(program, tell) };
  const { build } = last;
  if (task === 'download') {
    tell({ kind: 'busy', doing: 'Packing the build' });
    const name = `${program.name.replace(/\.\w+$/, '')}-${program.target}.zip`;
    tell({ kind: 'packed', name, zip: await zipOf(build) });
  } else if (task === 'run' || isQuick(build, sizes)) await runAndCheck(build, sizes, tell);
}

/** The page gives a job only so long before a newer one replaces it, and the time to load must not count. */
async function loadFor({ program }: Job): Promise<void> {
  if (!backendOf(program.target).target({}).gpu) await loadBinaryen();
  tell({ kind: 'ready', names: { te: Object.keys(te), topi: Object.keys(topi), tags: Object.keys(tags) } });
}
let loaded: Promise<void> | undefined;

addEventListener('message', async ({ data: job }: MessageEvent<Job>) => {
  try {
    loaded ??= loadFor(job);
    await loaded;
    await work(job);
  } catch (error) {
    tell({ kind: 'failed', problem: problemOf(error, job.program) });
  }
  tell({ kind: 'done' });
});
