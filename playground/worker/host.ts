import { BARE_HOST, type Host } from '../../compile/host.ts';
import type { Contents } from '../../support/contents.ts';
import { quote, TopiError } from '../../support/errors.ts';
import { MANIFEST_FILE, manifestText } from '../../target/manifest.ts';
import type { UserProgram } from '../program.ts';

export interface MemoryHost extends Host {
  /** The files of the build that was last written. */
  readonly written: Map<string, Contents>;
}

/** A host whose files are the program and what was opened with it. */
export async function hostFor({ name, text, files = [] }: UserProgram): Promise<MemoryHost> {
  const contents = new Map<string, Uint8Array>();
  for (const file of files) contents.set(file.name, new Uint8Array(await file.arrayBuffer()));
  if (text !== undefined) contents.set(name, new TextEncoder().encode(text));
  const readFile = (path: string): Uint8Array => {
    // A browser does not tell which folder a file came from.
    const bytes = contents.get(path.split(/[/\\]/).at(-1) as string);
    if (bytes) return bytes;
    throw new TopiError('file', `cannot read ${quote(path)}; open or drop that file too`);
  };
  const written = new Map<string, Contents>();
  return {
    ...BARE_HOST,
    written,
    readFile,
    fileBeside(_, file) {
      const bytes = readFile(file);
      const size = bytes.length;
      return { size, read: (offset = 0, length = size - offset) => bytes.slice(offset, offset + length) };
    },
    standaloneRuntime: async (target) => STANDALONE_RUNTIMES[target],
    async writeBuild(_, manifest, built) {
      for (const [file, content] of built) written.set(file, content);
      written.set(MANIFEST_FILE, manifestText(manifest));
    },
  };
}
