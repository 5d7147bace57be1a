import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import type { Host } from '../compile/host.ts';
import { writeBuild } from './build-folder.ts';
import { loadCuda } from './cuda/load.ts';
import { fileBeside, readUserFile } from './read-file.ts';

const RUNTIMES = { wasm: '#standalone-runtime', webgpu: '#standalone-webgpu' };

export const NODE_HOST: Host = {
  engine: `v8-${process.versions.v8.split('.', 2).join('.')}-${process.arch}`,
  pathOf: fileURLToPath,
  readFile: readUserFile,
  fileBeside,
  writeBuild,
  moduleUrl: import.meta.url,
  standaloneRuntime: (target) => readFile(createRequire(import.meta.url).resolve(RUNTIMES[target]), 'utf8'),
  runCuda: loadCuda,
};
