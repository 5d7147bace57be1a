import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { BODY_MANIFEST_VERSION, MANIFEST_VERSION, type Manifest } from '../runtime/manifest.ts';
import type { Contents } from '../support/contents.ts';
import { TopiError } from '../support/errors.ts';
import { TARGETS } from '../target/backends.ts';
import { MANIFEST_FILE, manifestText } from '../target/manifest.ts';
import { replaceFiles } from './replace-files.ts';
import { closeAbandonedStaging } from './staging.ts';

/** Enough to tell a build's manifest, of any version, from another tool's. Its files lie in the folder itself. */
const ANY_BUILD = z.looseObject({
  version: z.int(),
  target: z.enum(TARGETS),
  kernels: z.array(z.unknown()),
  files: z.array(z.string().regex(/^\w[\w.]*$/)),
});

function earlierBuild(folder: string): z.infer<typeof ANY_BUILD> | undefined {
  try {
    return ANY_BUILD.parse(JSON.parse(readFileSync(join(folder, MANIFEST_FILE), 'utf8')));
  } catch {
    return undefined;
  }
}

/** The manifest of the build in `folder`. */
export function readManifest(folder: string): Manifest {
  const manifest = earlierBuild(folder);
  if (!manifest) {
    throw new TopiError(
      'artifact',
      `${folder} has no ${MANIFEST_FILE} of a build; give a model, or a folder that topi-build wrote`,
    );
  }
  if (![MANIFEST_VERSION, BODY_MANIFEST_VERSION].includes(manifest.version)) {
    const versions = `has format version ${manifest.version}, and this topi-ts reads versions up to ${BODY_MANIFEST_VERSION}`;
    throw new TopiError('artifact', `the build in ${folder} ${versions}; build it again`);
  }
  return manifest as unknown as Manifest;
}

/** Replaces the build in `folder`, and touches no other file there. */
export async function writeBuild(
  folder: string,
  manifest: Manifest,
  files: ReadonlyMap<string, Contents>,
): Promise<void> {
  closeAbandonedStaging(folder); // which may hold the earlier build's manifest
  const earlier = earlierBuild(folder)?.files ?? [];
  const foreign = manifest.files.find((name) => !earlier.includes(name) && existsSync(join(folder, name)));
  if (foreign) {
    const problem = `${join(folder, foreign)} is not from an earlier build, and would be overwritten`;
    throw new TopiError('file', `${problem}; move it, or choose another folder`);
  }
  await replaceFiles(folder, new Map([...files, [MANIFEST_FILE, manifestText(manifest)]]), earlier);
}
