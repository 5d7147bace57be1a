import { mkdir, readdir, rename, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { type FileReader, readerAt, readWhole } from '../../runtime/files.ts';
import { piecesOf } from '../../support/contents.ts';
import { isCacheFile, pastLimit, type Store } from './cache.ts';

export const usualFolder = (): string =>
  process.env.TOPI_CACHE || join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'topi-ts', 'models');

/** A folder that any number of processes share. A file's time of change is that of its last use. */
export class DiskStore implements Store {
  readonly place: string;
  readonly limit: number;

  constructor(folder: string, limit: number) {
    this.place = resolve(folder);
    this.limit = limit;
  }

  read(name: string): Promise<BufferSource> {
    return readWhole(this.#used(name));
  }

  readerOf(name: string): FileReader {
    return (parts) => readerAt(this.#used(name))(parts);
  }

  async write(name: string, pieces: readonly Uint8Array[]): Promise<void> {
    // The cache holds code that will be run, so it is this user's alone.
    await mkdir(this.place, { recursive: true, mode: 0o700 });
    const partial = join(this.place, `${name}.${crypto.randomUUID()}`);
    try {
      await writeFile(partial, pieces.flatMap(piecesOf));
      await rename(partial, join(this.place, name));
    } finally {
      await rm(partial, { force: true });
    }
  }

  async trim(): Promise<void> {
    const paths = (await readdir(this.place)).filter(isCacheFile).map((name) => join(this.place, name));
    const files = await Promise.all(
      paths.map(async (path) => {
        const { size, mtimeMs } = await stat(path).catch(() => ({ size: 0, mtimeMs: Infinity })); // another has removed it
        return { path, size, mtimeMs };
      }),
    );
    files.sort((a, b) => a.mtimeMs - b.mtimeMs);
    await Promise.all(pastLimit(files, this.limit).map(({ path }) => rm(path, { force: true })));
  }

  #used(name: string): URL {
    const [url, now] = [pathToFileURL(join(this.place, name)), new Date()];
    utimes(url, now, now).catch(() => {}); // a cache that is read-only still serves
    return url;
  }
}
