import { TopiError } from '../../support/errors.ts';

// All that differs between Node and a browser. Node's modules are asked for, not imported, so bundlers see none.

const isNode = (): boolean => globalThis.process?.getBuiltinModule !== undefined;

// Browsers limit what may be compiled synchronously. In Node the promises are the slower way: with nothing else to
// wait for, it settles them only once all its background work has ended, which after a build is half a second.
export const compileModule = async (bytes: BufferSource): Promise<WebAssembly.Module> =>
  isNode() ? new WebAssembly.Module(bytes) : WebAssembly.compile(bytes);

export const instantiateModule = async (
  module: WebAssembly.Module,
  imports: WebAssembly.Imports,
): Promise<WebAssembly.Instance> =>
  isNode() ? new WebAssembly.Instance(module, imports) : WebAssembly.instantiate(module, imports);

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

/** How many threads can run at once here, and what to tell a user who asks for more. */
export function threadLimit(): { readonly most: number; readonly reason: string } {
  if (!isNode() && typeof Worker === 'undefined') return { most: 1, reason: 'this host cannot start workers' };
  if (typeof SharedArrayBuffer === 'undefined') {
    return { most: 1, reason: 'shared memory needs a page that is served with the COOP and COEP headers' };
  }
  const most = isNode() ? process.getBuiltinModule('node:os').availableParallelism() : navigator.hardwareConcurrency;
  return { most, reason: `this machine runs ${most} at once` };
}

export interface HostWorker {
  /** Settles when the worker has answered its message, or has failed before that. */
  readonly ready: Promise<unknown>;
  stop(): Promise<unknown>;
}

/** Starts a worker and sends it `message`. Once ready, it does not keep Node alive. */
export function startWorker(script: string, message: unknown): HostWorker {
  if (isNode()) {
    const { Worker } = process.getBuiltinModule('node:worker_threads');
    // Without the parent's options, which could make it preload or re-run the parent's program.
    const worker = new Worker(new URL(`data:text/javascript,${encodeURIComponent(script)}`), { execArgv: [], env: {} });
    worker.postMessage(message);
    const ready = new Promise((resolve, reject) => {
      worker.once('message', resolve).on('error', reject);
      worker.once('exit', () => reject(new Error('it ended at once')));
    });
    return { ready: ready.then(() => worker.unref()), stop: () => worker.terminate() };
  }
  const url = URL.createObjectURL(new Blob([script], { type: 'text/javascript' }));
  const worker = new Worker(url);
  worker.postMessage(message);
  const ready = new Promise((resolve, reject) => {
    worker.onmessage = resolve;
    worker.onerror = ({ message }) =>
      reject(new Error(message || "the page's security policy may forbid blob: workers"));
  });
  return { ready: ready.finally(() => URL.revokeObjectURL(url)), stop: async () => worker.terminate() };
}
