import { TopiError } from '../support/errors.ts';

// Reads a build's files from a disk or a server. Node's modules are asked for, not imported, so bundlers see none.

export const isNode = (): boolean => globalThis.process?.getBuiltinModule !== undefined;

export const damaged = (what: string): TopiError =>
  new TopiError('artifact', `${what} is damaged: its checksum is not the build's; copy or download it again`);

export function asBytes(given: ArrayBuffer | ArrayBufferView, option: string): Uint8Array {
  if (ArrayBuffer.isView(given)) return new Uint8Array(given.buffer, given.byteOffset, given.byteLength);
  if (typeof given?.byteLength === 'number') return new Uint8Array(given);
  throw new TopiError('usage', `the option ${option} must hold a file's bytes, as an ArrayBuffer or a typed array`);
}

/** Copies the start of a file into `parts`, one after another, and gives the file's length. */
export type FileReader = (parts: readonly Uint8Array[]) => Promise<number>;

/** Gives a function that takes a file's chunks in order, fills `parts` with them, and returns the length so far. */
function filling(parts: readonly Uint8Array[]): (chunk: Uint8Array) => number {
  let length = 0;
  return (chunk) => {
    let start = 0;
    for (const part of parts) {
      const piece = chunk.subarray(Math.max(0, start - length), Math.max(0, start + part.length - length));
      if (piece.length > 0) part.set(piece, Math.max(0, length - start));
      start += part.length;
    }
    length += chunk.length;
    return length;
  };
}

/** Reads a file that is already in memory, in pieces. */
export const readerOf =
  (chunks: readonly Uint8Array[]): FileReader =>
  async (parts) =>
    chunks.map(filling(parts)).at(-1) ?? 0;

async function reading<T>(url: URL, fromDisk: () => T, fromResponse: (response: Response) => Promise<T>): Promise<T> {
  try {
    if (url.protocol === 'file:' && isNode()) return fromDisk();
    const response = await fetch(url);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    return await fromResponse(response);
  } catch (cause) {
    throw new TopiError('artifact', `cannot read ${url}: ${(cause as Error).message}`, { cause });
  }
}

export function readWhole(url: URL): Promise<BufferSource> {
  return reading<BufferSource>(
    url,
    () => process.getBuiltinModule('node:fs').readFileSync(url) as BufferSource,
    (response) => response.arrayBuffer(),
  );
}

function readFromDisk(url: URL, parts: readonly Uint8Array[]): number {
  const fs = process.getBuiltinModule('node:fs');
  const file = fs.openSync(url, 'r');
  try {
    for (const part of parts) {
      for (let done = 0, count = 1; done < part.length && count > 0; done += count) {
        count = fs.readSync(file, part.subarray(done, done + 2 ** 30));
      }
    }
    return fs.fstatSync(file).size;
  } finally {
    fs.closeSync(file);
  }
}

export async function readFromResponse({ body }: Response, parts: readonly Uint8Array[]): Promise<number> {
  const [stream, fill] = [(body as ReadableStream<Uint8Array>).getReader(), filling(parts)];
  let length = 0;
  for (let next = await stream.read(); !next.done; next = await stream.read()) length = fill(next.value);
  return length;
}

/** Reads a file straight to where it is needed, so that large weights are never held twice. */
export const readerAt =
  (url: URL): FileReader =>
  (parts) =>
    reading(
      url,
      () => readFromDisk(url, parts),
      (response) => readFromResponse(response, parts),
    );
