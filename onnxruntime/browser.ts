// `topi-ts/onnxruntime` as browsers and their workers get it. The compiler is fetched when something must be compiled.

import { Tensor } from 'onnxruntime-common';
import { BrowserStore } from './cache/browser.ts';
import { Compiler, type StartWorker } from './compiler/client.ts';
import { env } from './env.ts';
import { fetchFile } from './files.ts';
import { sessionFactory } from './inference-session.ts';
import type { OnnxRuntime } from './types.ts';

/** The worker comes as data in a module, since that is the one form that every bundler carries along unaided. */
async function workerScript(): Promise<Blob> {
  const text = atob((await import('#compiler-script')).packedScript);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream('gzip'));
  return new Response(unpacked, { headers: { 'Content-Type': 'text/javascript' } }).blob();
}

const startWorker: StartWorker = async ({ onReply, onFailure }) => {
  const url = URL.createObjectURL(await workerScript());
  const worker = new Worker(url);
  worker.onmessage = ({ data }) => onReply(data);
  worker.onerror = ({ message }) =>
    onFailure(new Error(message || "the page's security policy may forbid blob: workers"));
  return {
    send: (job, transfer) => worker.postMessage(job, transfer),
    stop() {
      worker.terminate();
      URL.revokeObjectURL(url);
    },
  };
};

export const InferenceSession = sessionFactory({
  compiler: new Compiler(startWorker),
  open: (location) => fetchFile(String(location)),
  // A page that is not served securely has neither caches nor digests.
  storeAt: (name, limit) => ('caches' in globalThis ? new BrowserStore(name ?? 'topi-ts', limit) : undefined),
});

export { env, Tensor };
export default { InferenceSession, Tensor, env } satisfies OnnxRuntime;
