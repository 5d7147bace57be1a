import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { ROOT } from './support/folders.ts';

const CORE = ['support', 'ir', 'tags', 'te'];
const TARGET = [
  ...CORE,
  'graph',
  'schedule',
  'runtime',
  'target/backend.ts',
  'target/program-writer.ts',
  'target/module-text.ts',
  'target/manifest.ts',
  'target/size-writer.ts',
];
const COMPILER = [
  ...CORE,
  'graph',
  'frontend',
  'fuse',
  'schedule',
  'runtime',
  'report',
  'target/backend.ts',
  'target/backends.ts',
  'target/size-writer.ts',
];

/** What each folder may import besides itself. docs/architecture.md has the same table. */
const ALLOWED = {
  support: [],
  ir: ['support'],
  tags: [],
  te: ['support', 'ir', 'tags'],
  topi: CORE,
  graph: CORE,
  frontend: [...CORE, 'topi', 'graph'],
  fuse: [...CORE, 'graph'],
  schedule: CORE,
  runtime: ['support/errors.ts', 'support/checksum.ts', 'ir/dtype.ts'],
  'target/gpu': [...CORE, 'graph', 'schedule', 'target/backend.ts'],
  'target/cuda': [...TARGET, 'target/gpu'],
  'target/webgpu': [...TARGET, 'target/gpu'],
  'target/wasm': TARGET,
  report: ['support', 'ir', 'tags', 'fuse', 'runtime'],
  compile: [...COMPILER, 'target/wasm'], // which computes the constants of every target
  node: [...COMPILER, 'compile', 'target/manifest.ts', 'target/cuda'],
  tune: [...COMPILER, 'compile', 'node'],
  cli: [...COMPILER, 'topi', 'compile', 'node', 'tune'],
  onnxruntime: [...COMPILER, 'compile', 'target/webgpu', 'target/wasm', 'node/read-file.ts'],
  playground: [
    ...COMPILER,
    'portable.ts',
    'compile',
    'target/manifest.ts',
    'tune/compare.ts',
    'tune/random-inputs.ts',
    'tune/run-values.ts',
    'tune/timing.ts',
  ],
};
const NEED_NODE = ['node', 'tune', 'cli', 'onnxruntime'];

function importsOf(folder, skipped = '') {
  const files = readdirSync(join(ROOT, folder), { recursive: true }).filter((name) => /\.tsx?$/.test(name));
  return files.flatMap((name) => {
    const file = posix.join(folder, name.replaceAll('\\', '/'));
    const text = readFileSync(join(ROOT, file), 'utf8').replace(skipped, '');
    const found = text.matchAll(/(?:\bfrom |^import |\bimport\()'([^']+)'/gm);
    return [...found].map(([, what]) => ({ file, what: what[0] === '.' ? `./${posix.join(file, '..', what)}` : what }));
  });
}

const isInside = (what, place) => what === `./${place}` || what.startsWith(`./${place}/`);

test.each(Object.keys(ALLOWED))('%s imports only the layers below it', (folder) => {
  const isAllowed = ({ what }) =>
    what[0] === '.'
      ? [folder, ...ALLOWED[folder]].some((place) => isInside(what, place))
      : folder !== 'runtime' && (NEED_NODE.includes(folder) || !what.startsWith('node:'));
  expect(importsOf(folder).filter((found) => !isAllowed(found))).toEqual([]);
});

test('no code outside a backend goes by the name of a target', () => {
  const folders = Object.keys(ALLOWED).filter(
    (folder) => !['target/cuda', 'target/wasm', 'target/webgpu', 'runtime', 'onnxruntime'].includes(folder),
  );
  const files = new Set(folders.flatMap((folder) => importsOf(folder).map(({ file }) => file)));
  expect(
    [...files].filter((file) => /[=!]== '(wasm|cuda|webgpu)'/.test(readFileSync(join(ROOT, file), 'utf8'))),
  ).toEqual([]);
});

test('the check sees imports', () => {
  expect(importsOf('runtime')).toContainEqual({ file: 'runtime/inputs.ts', what: './support/errors.ts' });
});

const TYPE_IMPORTS = /^(?:import|export) type [^;']* from '[^']+';/gm;

/** The files that import themselves, through any number of others. */
function filesInCycles(imports) {
  const targets = new Map();
  for (const { file, what } of imports) targets.set(`./${file}`, [...(targets.get(`./${file}`) ?? []), what]);
  return [...targets.keys()].filter((file) => {
    const reached = new Set(targets.get(file));
    for (const other of reached) for (const next of targets.get(other) ?? []) reached.add(next);
    return reached.has(file);
  });
}

test('no files import values from each other in a cycle', () => {
  const { include } = JSON.parse(readFileSync(join(ROOT, 'tsconfig.json'), 'utf8'));
  const folders = include.filter((name) => !name.endsWith('.ts'));
  const imports = folders.flatMap((folder) => importsOf(folder, TYPE_IMPORTS));
  expect(filesInCycles(imports.filter(({ file }) => !file.includes('node_modules')))).toEqual([]);
});

test('the check sees a cycle, such as the one that the types of tensors and stages form', () => {
  expect(filesInCycles(importsOf('te'))).toContain('./te/tensor.ts');
});
