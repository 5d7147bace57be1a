import { type FileReader, readFromResponse } from '../../runtime/files.ts';
import { isCacheFile, pastLimit, type Store } from './cache.ts';

/** The Cache API wants URLs as keys. Nothing is ever fetched from these. */
const PREFIX = 'https://topi-ts.invalid/';

/** One of the origin's caches, which its tabs and workers share. It lists its files in the order of their writing. */
export class BrowserStore implements Store {
  readonly place: string;
  readonly limit: number;

  constructor(name: string, limit: number) {
    this.place = name;
    this.limit = limit;
  }

  async read(name: string): Promise<BufferSource> {
    return (await this.#response(name)).arrayBuffer();
  }

  readerOf(name: string): FileReader {
    return async (parts) => readFromResponse(await this.#response(name), parts);
  }

  async write(name: string, pieces: readonly Uint8Array[]): Promise<void> {
    const blob = new Blob([...pieces] as BlobPart[]);
    const response = new Response(blob, { headers: { 'Content-Length': String(blob.size) } });
    await (await caches.open(this.place)).put(PREFIX + name, response);
  }

  async trim(): Promise<void> {
    const cache = await caches.open(this.place);
    const requests = (await cache.keys()).filter(({ url }) => isCacheFile(url.replace(PREFIX, '')));
    const files = await Promise.all(
      requests.map(async (request) => {
        const response = await cache.match(request);
        return { request, size: Number(response?.headers.get('Content-Length') ?? 0) };
      }),
    );
    await Promise.all(pastLimit(files, this.limit).map(({ request }) => cache.delete(request)));
  }

  async #response(name: string): Promise<Response> {
    const response = await caches.match(PREFIX + name, { cacheName: this.place });
    if (!response) throw new Error(`${name} is not in the cache`);
    return response;
  }
}
