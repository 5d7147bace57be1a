import { SHADERS_FILE, WEIGHTS_FILE, type WebGpuManifest } from '../../runtime/manifest.ts';
import type { WebGpuLoadOptions, WebGpuModel } from '../../runtime/model.ts';
import { loadWebGpu, type WebGpuFiles } from '../../runtime/webgpu/load.ts';
import type { Contents } from '../../support/contents.ts';
import type { Backend } from '../backend.ts';
import { warnOfFewThreads } from '../gpu/few-threads.ts';
import { commonManifest } from '../manifest.ts';
import { emitWgsl, type Shader } from './emit/model.ts';
import { webGpuPackage } from './manifest.ts';
import { declarationText, moduleText } from './standalone.ts';
import { webGpuTarget } from './target.ts';

export const webGpuBackend: Backend<WebGpuManifest, WebGpuLoadOptions, WebGpuModel> = {
  language: 'WGSL',
  options: ['device'],
  target: webGpuTarget,
  engine: () => 'webgpu',

  async emit(program, _, host) {
    const code = emitWgsl(program);
    warnOfFewThreads(program);
    const source = new TextEncoder().encode(`${code.sections.join('\n\n')}\n`);
    const build = webGpuPackage(program, code, source);
    const binaries = new Map<string, Uint8Array>([[SHADERS_FILE, source]]);
    if (build.weightBytes > 0) binaries.set(WEIGHTS_FILE, program.weights);
    const { version, ...common } = commonManifest(program, ['model.mjs', 'model.d.mts', ...binaries.keys()]);
    const inMemory: WebGpuFiles = async (file) => binaries.get(file) as Uint8Array;
    return {
      manifest: { version, target: 'webgpu', ...common, ...build, launches: code.launches },
      files: async () =>
        new Map<string, Contents>([
          ['model.mjs', moduleText(build, await host.standaloneRuntime('webgpu'))],
          ['model.d.mts', declarationText(build)],
          ...[...binaries].map(([file, bytes]): [string, Contents] => [file, [bytes]]),
        ]),
      load: (options) => loadWebGpu(build, inMemory, host.moduleUrl, options),
      textOf: async (kernel) => (code.shaders.get(kernel) as Shader).sections.map((i) => code.sections[i]).join('\n\n'),
    };
  },

  load: (manifest, folder, options, host) =>
    loadWebGpu(manifest, async (file) => folder.read(file), host.moduleUrl, options),
};
