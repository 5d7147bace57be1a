// Writes the WebGPU benchmark as static files into out/bench-webgpu, and serves them.

import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { build, context } from 'esbuild';

const outdir = 'out/bench-webgpu';
const common = { bundle: true, format: 'esm', minify: true, target: 'es2022', logLevel: 'warning' };

await build({
  ...common,
  entryPoints: ['bench/webgpu/index.html', 'bench/webgpu/page.ts'],
  loader: { '.html': 'copy' },
  splitting: true,
  outdir,
});
await build({
  ...common,
  stdin: { contents: "export * from '@jax-js/jax';", resolveDir: 'bench' },
  outfile: join(outdir, 'jax.js'),
});
for (const file of ['ort.webgpu.bundle.min.mjs', 'ort-wasm-simd-threaded.asyncify.wasm'])
  copyFileSync(join('bench/node_modules/onnxruntime-web/dist', file), join(outdir, file));

const { port } = await (await context({})).serve({ servedir: outdir, host: '127.0.0.1' });
console.log(`Wrote ${outdir}. It is served at http://127.0.0.1:${port}/ until you press Ctrl+C`);
