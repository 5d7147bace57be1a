// The worker's program, in Node and in a browser. It is the only part of a session that imports the compiler.

import { BARE_HOST } from '../../compile/host.ts';
import { compile } from '../../compile/pipeline.ts';
import { decodeModel } from '../../frontend/onnx/decode.ts';
import type { Program } from '../../ir/program.ts';
import { withFlags } from '../../support/advice.ts';
import { TopiError } from '../../support/errors.ts';
import { onWarning, sendWarningsTo, warn } from '../../support/warnings.ts';
import type { TargetName } from '../../target/backends.ts';
import { emitWasm } from '../../target/wasm/emit.ts';
import { packageWasm } from '../../target/wasm/package.ts';
import { webGpuBackend } from '../../target/webgpu/backend.ts';
import { describe } from './describe.ts';
import type { Compiled, Job, Order, Reply } from './protocol.ts';
import { specialise } from './specialise.ts';

const nodePort = globalThis.process?.getBuiltinModule?.('node:worker_threads').parentPort;
const port = (nodePort ?? globalThis) as unknown as MessagePort;
const reply = (message: Reply, transfer: Transferable[] = []): void => port.postMessage(message, transfer);

/** A way out that needs `readGraph`'s options is open to a session's user through the command. */
function forSessions(message: string): string {
  const flagged = withFlags(message);
  return flagged === message ? message : `${flagged} (when building ahead, with topi-build)`;
}

/** A session loads the binaries itself, and needs no model.mjs. */
const HOST = { ...BARE_HOST, standaloneRuntime: async () => '' };

async function forWasm(program: Program, relaxed: readonly boolean[]): Promise<ReturnType<typeof packageWasm>> {
  const variants = relaxed.flatMap((each) => [false, true].map((threads) => ({ relaxed: each, threads })));
  return packageWasm(program, await emitWasm(program, { variants }), false, HOST);
}

/** ONNX Runtime too leaves to the CPU what a provider cannot do. */
async function unlessBeyondWebGpu<T>(attempt: () => Promise<T>): Promise<T | undefined> {
  try {
    return await attempt();
  } catch (error) {
    if (!(error instanceof TopiError) || !['unsupported', 'limit'].includes(error.code)) throw error;
    warn(`the model runs as WebAssembly on the CPU, since ${error.message.split(';')[0]}`);
    return undefined;
  }
}

async function compiled({ model, dataFiles }: Job, { known, relaxed, isForGpu }: Order): Promise<Compiled> {
  // An import that ends in a question is made again, and would say the same things again.
  const warnings = new Set<string>();
  const graph = onWarning(
    (message) => warnings.add(message),
    () => specialise(decodeModel(model), dataFiles, known),
  );
  if ('refusal' in graph) return { outcome: { ...graph, refusal: forSessions(graph.refusal) }, files: new Map() };
  for (const message of warnings) warn(message);

  const onProgress = (done: number, total: number): void =>
    reply({ kind: 'step', step: { phase: 'compiling', done, total } });
  const programFor = async (target: TargetName): Promise<Program> => {
    const { program, groups } = await compile(graph, { target, onProgress });
    reply({ kind: 'step', step: { phase: 'emitting', done: groups.length, total: groups.length } });
    return program;
  };
  const packaged =
    (isForGpu && (await unlessBeyondWebGpu(async () => webGpuBackend.emit(await programFor('webgpu'), {}, HOST)))) ||
    (await forWasm(await programFor('wasm'), relaxed));
  const binaries = [...(await packaged.files())].flatMap(([name, contents]) =>
    typeof contents === 'string' ? [] : [[name, contents] as const],
  );
  return { outcome: packaged.manifest, files: new Map(binaries) };
}

sendWarningsTo((message) => reply({ kind: 'warning', message: forSessions(message) }));

port.onmessage = async ({ data: job }: MessageEvent<Job>) => {
  try {
    if (!job.order) return reply({ kind: 'result', result: describe(decodeModel(job.model)) });
    const result = await compiled(job, job.order);
    const buffers = [...result.files.values()].flat().map(({ buffer }) => buffer as ArrayBuffer);
    reply({ kind: 'result', result }, [...new Set(buffers)]);
  } catch (error) {
    const { message = String(error), stack } = error as Error;
    const code = error instanceof TopiError ? error.code : undefined;
    reply({ kind: 'failure', message: forSessions(message), code, stack });
  }
};
