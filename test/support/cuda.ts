import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildWith } from '../../driver/build.ts';
import { placeholder } from '../../te/sources.ts';
import { expectAgreement } from './agreement.ts';
import { temporaryFolder } from './folders.ts';

/** `describe`, for tests that need a program. Without it they are skipped, or fail when CI is set. */
export function describeWith(tool, title, body) {
  if (spawnSync(tool, ['--version']).status === 0) return describe(title, body);
  if (!process.env.CI) return describe.skip(`${title} (skipped: ${tool} is not installed)`, body);
  return test(title, () => {
    throw new Error(`${tool} is not installed, and CI must run these tests`);
  });
}

export const input = (name, shape, dtype = 'float32') => placeholder(shape, { name, dtype });

/** Builds for CUDA. `knobs` are given to every kernel. */
export async function buildCuda(graph, { knobs, ...options } = {}) {
  const built = await buildWith(graph, { target: 'cuda', ...options }, { knobs: () => knobs });
  return { ...built, rules: built.artifact.groups.map(({ rule }) => rule) };
}

/** Writes a build, and gives its folder and the text of its `model.cu`. */
export async function written(artifact) {
  const folder = temporaryFolder();
  await artifact.write(folder);
  return { folder, source: readFileSync(join(folder, 'model.cu'), 'utf8') };
}

/** Runs a graph on the emulator, once for each of `dims` or of `runs`, and compares with the reference evaluator. */
export async function expectRight(graph, { dims, runs, tolerance, threadOrder, ...options } = {}) {
  const built = await buildCuda(graph, options);
  await expectAgreement(await built.artifact.load({ emulate: true, threadOrder }), graph, { dims, runs, tolerance });
  return built;
}
