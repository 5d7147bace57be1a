import { zipSync } from 'fflate';
import type { Build } from './build.ts';

/** The folder that `topi-build` would write. Weights hardly compress, so the files are only stored. */
export async function zipOf({ artifact, host }: Build): Promise<Blob> {
  await artifact.write('.');
  const files: Record<string, Uint8Array> = {};
  for (const [name, contents] of host.written)
    files[name] = new Uint8Array(await new Blob([contents].flat() as BlobPart[]).arrayBuffer());
  return new Blob([zipSync(files, { level: 0 }) as BlobPart], { type: 'application/zip' });
}
