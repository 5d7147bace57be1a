// Packs the worker that compiles for `topi-ts/onnxruntime` in a browser, and writes the digest that keys its cache.

import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { buildSync } from 'esbuild';

const FOLDER = 'dist/onnxruntime';

const [{ contents: script }] = buildSync({
  entryPoints: [`${FOLDER}/compiler/worker.js`],
  bundle: true,
  minify: true,
  charset: 'utf8',
  target: 'es2022',
  external: ['@viz-js/viz', '#explorer'], // which only drawings load
  write: false,
}).outputFiles;

const hash = createHash('sha256').update(script);
const sessionFiles = readdirSync(FOLDER, { recursive: true }).filter((name) => name.endsWith('.js'));
for (const name of sessionFiles.sort()) hash.update(readFileSync(join(FOLDER, name)));

const NOTICE =
  '// The compiler of topi-ts and the libraries that it depends on, among them binaryen: see binaryen.LICENSE.';
const packed = gzipSync(script).toString('base64');
writeFileSync('dist/libraries/compiler-script.js', `${NOTICE}\nexport const packedScript = '${packed}';\n`);
writeFileSync('dist/libraries/compiler-digest.js', `export const compilerDigest = '${hash.digest('hex')}';\n`);
