// Writes the playground as static files into out/playground, or the folder that is given. With --serve, also serves it.

import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { build, context } from 'esbuild';

const { values, positionals } = parseArgs({
  options: { serve: { type: 'boolean' }, port: { type: 'string' } },
  allowPositionals: true,
});
const [outdir = 'out/playground'] = positionals;

const filesIn = (folder) => readdirSync(folder).map((name) => `${folder}/${name}`);
const examples = ['tutorials/graph.json', ...filesIn('tutorials/models'), ...filesIn('playground/examples')];
// A path to the schema means nothing in the page.
const textOf = (path) =>
  readFileSync(path, 'utf8')
    .replaceAll('\r\n', '\n')
    .replace(/^ *"\$schema".*\n/m, '');

rmSync(join(outdir, 'chunks'), { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: {
    index: 'playground/index.html',
    page: 'playground/page/main.tsx',
    style: 'playground/page/style.css',
    worker: 'playground/worker/main.ts',
  },
  loader: { '.html': 'copy' },
  define: {
    EXAMPLE_FILES: JSON.stringify(Object.fromEntries(examples.map((path) => [path, textOf(path)]))),
    STANDALONE_RUNTIMES: JSON.stringify({
      wasm: readFileSync('dist/standalone-runtime.js', 'utf8'),
      webgpu: readFileSync('dist/standalone-webgpu.js', 'utf8'),
    }),
  },
  bundle: true,
  splitting: true,
  chunkNames: 'chunks/[name]-[hash]',
  format: 'esm',
  minify: true,
  target: ['es2022', 'chrome111', 'firefox120', 'safari17'],
  outdir,
  metafile: true,
  logLevel: 'warning',
});

// The bundles hold other people's code, so their licences go with them.
const packages = Object.keys(metafile.inputs).flatMap(
  (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
);
const licences = [...new Set([...packages, 'node_modules/binaryen', '.'])].sort().map((folder) => {
  const { name, license } = JSON.parse(textOf(`${folder}/package.json`));
  return [
    `== ${name}: ${license}`,
    ...filesIn(folder)
      .filter((path) => /\/licen[cs]e[^/]*$/i.test(path))
      .map(textOf),
  ].join('\n\n');
});
writeFileSync(join(outdir, 'licences.txt'), licences.join('\n\n'));
console.log(`Wrote the playground into ${outdir}`);

if (values.serve) {
  // A context with entry points would bundle them again for every request.
  const server = await context({});
  const { port } = await server.serve({
    servedir: outdir,
    host: '127.0.0.1',
    port: Number(values.port ?? 0) || undefined,
  });
  console.log(`It is served at http://127.0.0.1:${port}/ until you press Ctrl+C`);
}
