import type { FileReader } from '../../runtime/files.ts';
import { WEIGHTS_FILE } from '../../runtime/manifest.ts';
import type { WasmFiles } from '../../runtime/wasm/load.ts';
import { digestOfJson } from '../digest.ts';

/** Named files. Each appears whole or not at all, and may vanish at any time. What fails, throws. */
export interface Store {
  /** What to call it in messages. */
  readonly place: string;
  /** About how many bytes it may hold. */
  readonly limit: number;
  read(name: string): Promise<BufferSource>;
  readerOf(name: string): FileReader;
  write(name: string, pieces: readonly Uint8Array[]): Promise<void>;
  /** Drops the oldest files that are past the limit. */
  trim(): Promise<void>;
}

export type BuildFiles = Pick<WasmFiles, 'module' | 'weights'>;
export type Files = ReadonlyMap<string, readonly Uint8Array[]>;

const RECORD = 'json';
/** A store may lie in a folder that has other files too. */
export const isCacheFile = (name: string): boolean =>
  /^[0-9a-f]{64}\.(json|weights\.bin|kernels\.wgsl|model\.[\w.]+)\b/.test(name);

/** Trimming lists the whole store, so it follows a process's first write, and then each such part of the limit. */
const TRIMS_PER_LIMIT = 32;
const untrimmedBytes = new Map<string, number>();
const unwritable = new Set<string>();

/** Of `files`, oldest first, those that must go for the others to fit `limit`. */
export function pastLimit<T extends { readonly size: number }>(files: readonly T[], limit: number): T[] {
  let total = 0;
  return files.toReversed().filter(({ size }) => {
    total += size;
    return total > limit;
  });
}

/**
 * Records under keys, each with the files of a build if it is one. Nothing here is trusted: a record carries its own
 * digest, and the loader checks the files against the record. So no lock is needed, and whatever goes wrong is a miss.
 */
export class Cache {
  readonly #store: Store | undefined;
  readonly #warn: (message: string) => void;

  constructor(store: Store | undefined, warn: (message: string) => void) {
    this.#store = store;
    this.#warn = warn;
  }

  /** The key for all that an entry depends on, which is computed only if there is a store. */
  async keyOf(dependencies: () => Promise<unknown>): Promise<string> {
    return this.#store ? digestOfJson(await dependencies()) : '';
  }

  async read<T>(key: string): Promise<{ readonly record: T; readonly files: BuildFiles } | undefined> {
    const store = this.#store;
    if (!store) return undefined;
    try {
      const { record, digest } = JSON.parse(new TextDecoder().decode(await store.read(`${key}.${RECORD}`)));
      if (digest !== (await digestOfJson([key, record]))) return undefined;
      const module = (file: string): Promise<BufferSource> => store.read(`${key}.${file}`);
      return { record, files: { module, weights: store.readerOf(`${key}.${WEIGHTS_FILE}`) } };
    } catch {
      return undefined;
    }
  }

  async write(key: string, record: unknown, files: Files = new Map()): Promise<void> {
    const store = this.#store;
    if (!store) return;
    const text = JSON.stringify({ digest: await digestOfJson([key, record]), record });
    // The record comes last, so that a reader who finds it finds the files too.
    const all: Files = new Map([...files, [RECORD, [new TextEncoder().encode(text)]]]);
    const size = [...all.values()].flat().reduce((sum, { length }) => sum + length, 0);
    const { place, limit } = store;
    try {
      if (size > limit) throw new Error(`${size} bytes are more than env.topi.cacheBytes`);
      for (const [file, pieces] of all) await store.write(`${key}.${file}`, pieces);
      const untrimmed = (untrimmedBytes.get(place) ?? Infinity) + size;
      const isDue = untrimmed > limit / TRIMS_PER_LIMIT;
      untrimmedBytes.set(place, isDue ? 0 : untrimmed);
      if (isDue) await store.trim();
    } catch (error) {
      if (!unwritable.has(place))
        this.#warn(`cannot cache in ${place}, so the next start compiles again: ${(error as Error).message}`);
      unwritable.add(place);
    }
  }
}
