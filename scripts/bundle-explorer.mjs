// Bundles the explorer's page into a module of two strings, which `artifact.draw('html')` puts into each page.

import { writeFileSync } from 'node:fs';
import { buildSync } from 'esbuild';

const { outputFiles } = buildSync({
  entryPoints: ['report/page/main.tsx', 'report/page/explorer.css'],
  bundle: true,
  minify: true,
  target: ['es2022', 'chrome111', 'firefox120', 'safari17'],
  banner: { js: '/*! Includes Preact (c) Jason Miller and Prism (c) Lea Verou, both under the MIT licence. */' },
  outdir: 'unused',
  write: false,
});
const textOf = (extension) => outputFiles.find(({ path }) => path.endsWith(extension)).text;
// Inside a script element, `<!--` would change where the element ends. It occurs only in strings and patterns.
const script = textOf('.js').replaceAll('<!--', '\\x3c!--');

writeFileSync(
  'dist/libraries/explorer.js',
  `export const script = ${JSON.stringify(script)};\nexport const style = ${JSON.stringify(textOf('.css'))};\n`,
);
