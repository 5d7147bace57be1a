import { isNode } from '../files.ts';

// What differs between Node and a browser. Node's modules are asked for, not imported, so bundlers see none.

// Browsers limit what may be compiled synchronously. In Node the promises are the slower way: with nothing else to
// wait for, it settles them only once all its background work has ended, which after a build is half a second.
export const compileModule = async (bytes: BufferSource): Promise<WebAssembly.Module> =>
  isNode() ? new WebAssembly.Module(bytes) : WebAssembly.compile(bytes);

export const instantiateModule = async (
  module: WebAssembly.Module,
  imports: WebAssembly.Imports,
): Promise<WebAssembly.Instance> =>
  isNode() ? new WebAssembly.Instance(module, imports) : WebAssembly.instantiate(module, imports);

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
