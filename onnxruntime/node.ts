// `topi-ts/onnxruntime` as Node gets it. Only the worker imports the compiler.

import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Worker } from 'node:worker_threads';
import { Tensor } from 'onnxruntime-common';
import { fileBeside, readUserFile } from '../node/read-file.ts';
import { DiskStore, usualFolder } from './cache/disk.ts';
import { Compiler, type StartWorker } from './compiler/client.ts';
import { env } from './env.ts';
import { fetchFile, ModelFile } from './files.ts';
import { sessionFactory } from './inference-session.ts';
import type { OnnxRuntime } from './types.ts';

const startWorker: StartWorker = async ({ onReply, onFailure }) => {
  // Without the parent's options, which could make it preload or re-run the parent's program.
  const worker = new Worker(createRequire(import.meta.url).resolve('#compiler-worker'), { execArgv: [] });
  worker.on('message', onReply).on('error', onFailure);
  worker.on('exit', (code) => onFailure(new Error(`it ended with the code ${code}`)));
  return {
    send: (job, transfer) => worker.postMessage(job, transfer),
    keepAlive: (isBusy) => (isBusy ? worker.ref() : worker.unref()),
    stop: () => void worker.terminate(),
  };
};

async function open(location: string | URL): Promise<ModelFile> {
  const text = String(location);
  if (/^(https?|data|blob):/i.test(text)) return fetchFile(text);
  const path = /^file:/i.test(text) ? fileURLToPath(text) : text;
  // The process may have changed its folder by the time that a file is read again.
  const absolute = resolve(path);
  const beside = async (file: string): Promise<ModelFile> => {
    const reread = (): Uint8Array => fileBeside(absolute, file).read();
    return new ModelFile(file, reread(), { reread });
  };
  return new ModelFile(path, readUserFile(path), { reread: () => readUserFile(absolute), beside });
}

export const InferenceSession = sessionFactory({
  compiler: new Compiler(startWorker),
  moduleUrl: import.meta.url,
  open,
  storeAt: (folder, limit) => new DiskStore(folder ?? usualFolder(), limit),
});

export { env, Tensor };
export default { InferenceSession, Tensor, env } satisfies OnnxRuntime;
