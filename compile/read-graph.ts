import { readJson } from '../frontend/json/read.ts';
import { readOnnx } from '../frontend/onnx/read.ts';
import type { ReadOptions } from '../frontend/options.ts';
import type { FileBeside, ModelSource } from '../frontend/source.ts';
import { readComprehensions } from '../frontend/tc/read.ts';
import type { Graph } from '../graph/graph.ts';
import { quote, TopiError } from '../support/errors.ts';
import { plainName, viewOf } from '../support/given-files.ts';
import { checkOptions } from '../support/options.ts';
import { onWarning } from '../support/warnings.ts';
import { withOwnStreams } from '../te/scope.ts';
import type { Host } from './host.ts';

type Reader = (source: ModelSource, options: ReadOptions) => Graph;

/** By the extension of their files. */
const READERS: ReadonlyMap<string, Reader> = new Map([
  ['json', readJson],
  ['onnx', readOnnx],
  ['tc', readComprehensions],
]);

const OPTIONS: readonly (keyof ReadOptions)[] = [
  'shapes',
  'dims',
  'constants',
  'entry',
  'outputs',
  'format',
  'externalData',
];

function filesIn(externalData: ReadOptions['externalData'] = {}): Map<string, FileBeside> {
  const refuse = (): never => {
    throw new TopiError('usage', '"externalData" must map file names to bytes, as { "model.onnx.data": bytes }');
  };
  if (Object.prototype.toString.call(externalData) !== '[object Object]') refuse();
  const files = Object.entries(externalData).map(([name, given]): [string, FileBeside] => {
    const bytes = viewOf(given) ?? refuse();
    const size = bytes.length;
    return [
      plainName(name),
      { size, read: (offset = 0, length = size - offset) => bytes.slice(offset, offset + length) },
    ];
  });
  return new Map(files);
}

function sourceOf(
  host: Host,
  model: unknown,
  path: string | undefined,
  format: string,
  options: ReadOptions,
): ModelSource {
  const given = filesIn(options.externalData);
  const readBeside = (file: string): FileBeside => {
    const found = given.get(plainName(file)) ?? (path !== undefined && host.fileBeside(path, file));
    if (found) return found;
    const advice = `give its bytes in the option "externalData", as { ${quote(file)}: … }`;
    throw new TopiError('file', `cannot read ${quote(file)}: a model given as bytes has no folder; ${advice}`);
  };
  if (path !== undefined) return { name: path, bytes: host.readFile(path), readBeside };
  const bytes = viewOf(model);
  if (!bytes)
    throw new TopiError(
      'usage',
      'readGraph takes the path of a model, or its bytes; fetch a URL, or read a Blob, and give its arrayBuffer()',
    );
  return { name: `model.${format}`, bytes: bytes.slice(), readBeside };
}

const extensionOf = (path: string): string => /\.([^./\\]*)$/.exec(path)?.[1].toLowerCase() ?? '';

/** The file's name, with its folder's where it says as little as `model.onnx` does. */
function modelNameOf(path: string): string {
  const parts = plainName(path).split('/');
  return parts.slice(/^(model|graph)\.\w+$/.test(parts[parts.length - 1]) ? -2 : -1).join('/');
}

/**
 * Reads a model: a `.json`, `.onnx` or `.tc` file, or its bytes. Dimensions that the options leave unbound stay
 * symbolic. What was legal but probably not meant is listed in the graph's `warnings`.
 */
export type ReadGraph = (model: string | URL | Uint8Array | ArrayBuffer, options?: ReadOptions) => Promise<Graph>;

export const graphReader =
  (host: Host): ReadGraph =>
  async (model, options = {}) =>
    readOn(host, model, options);

function readOn(host: Host, model: Parameters<ReadGraph>[0], options: ReadOptions): Graph {
  checkOptions('readGraph', options, OPTIONS);
  if (options.outputs && !Array.isArray(options.outputs)) throw new TopiError('usage', '"outputs" must be a list');
  const isFileUrl = model instanceof URL && model.protocol === 'file:';
  const path = isFileUrl ? host.pathOf(model) : typeof model === 'string' ? model : undefined;
  const format = options.format ?? (path === undefined ? 'onnx' : extensionOf(path));
  const source = sourceOf(host, model, path, format, options);
  const reader = READERS.get(format);
  if (!reader) {
    const advice = /^(mjs|wasm|cu|bin)$/.test(format) ? '; to run a build, give its folder' : '';
    throw new TopiError('model', `cannot read ${quote(source.name)}: a model is a .json, .onnx or .tc file${advice}`);
  }
  if (options.entry !== undefined && format !== 'tc') {
    throw new TopiError('input', `${source.name} has no entry ${quote(options.entry)}; only .tc files have entries`);
  }
  const warnings: string[] = [];
  const graph = onWarning(
    (message) => warnings.push(message),
    () => withOwnStreams(() => reader(source, options)),
  );
  const named = path === undefined ? {} : { name: modelNameOf(path) };
  return { ...graph, ...named, warnings: [...new Set([...warnings, ...(graph.warnings ?? [])])] };
}
