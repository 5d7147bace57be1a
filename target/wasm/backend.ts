import type { WasmManifest } from '../../runtime/manifest.ts';
import type { WasmLoadOptions, WasmModel } from '../../runtime/model.ts';
import { filesAt, loadWasm } from '../../runtime/wasm/load.ts';
import { workerScript } from '../../runtime/wasm/team.ts';
import type { Backend } from '../backend.ts';
import { emitWasm } from './emit.ts';
import { packageWasm } from './package.ts';
import { wasmTarget } from './target.ts';

export const wasmBackend: Backend<WasmManifest, WasmLoadOptions, WasmModel> = {
  language: 'WebAssembly',
  options: ['wide', 'int8Activations', 'threads'],
  target: ({ wide = false, int8Activations }) => wasmTarget(wide, int8Activations),
  engine: ({ wide }, host) => `${host.engine}${wide ? '-wide' : ''}`,
  emit: async (program, { wide = false }, host) => packageWasm(program, await emitWasm(program, { wide }), wide, host),
  load: (manifest, folder, options) => loadWasm(manifest, filesAt(folder.urlOf, workerScript()), options),
};
