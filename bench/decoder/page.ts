import type { WasmModel } from '../../runtime/model.ts';
import { type Decoder, type Laps, ourDecoder, raceDecoders } from './generate.ts';

// The race in a browser. Its files lie beside the page.

/** What is used of wllama, which only bench/package.json installs. */
interface Wllama {
  loadModel(files: Blob[], options: object): Promise<void>;
  kvClear(): Promise<void>;
  decode(tokens: readonly number[], options: object): Promise<unknown>;
  getLogits(count: number): Promise<{ token: number; p: number }[]>;
}

const beside = (file: string): string => new URL(file, location.href).href;

async function wllamaDecoder(threads: number): Promise<Decoder> {
  const library = await import(beside('wllama/index.js'));
  const modules = ['single', 'multi'].map((kind) => `${kind}-thread/wllama.wasm`);
  const paths = Object.fromEntries(modules.map((file) => [file, beside(`wllama/${file}`)]));
  const wllama: Wllama = new library.Wllama(paths, { suppressNativeLog: true });
  await wllama.loadModel([await (await fetch(beside('model.gguf'))).blob()], { n_ctx: 2048, n_threads: threads });
  return {
    reset: () => wllama.kvClear(),
    feed: async (tokens) => void (await wllama.decode(tokens, {})),
    probabilities: async () => new Map((await wllama.getLogits(5)).map(({ token, p }) => [token, p])),
  };
}

export async function raceInPage(threads: number, laps: number): Promise<Record<string, Laps>> {
  const model: WasmModel = await (await import(beside('build/model.mjs'))).load({ threads });
  if (model.threads < threads) throw new Error(model.threadsReason);
  return raceDecoders({ 'topi-ts': ourDecoder(model), wllama: await wllamaDecoder(threads) }, laps);
}
