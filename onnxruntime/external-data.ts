// Finds each file of a model's weights: among those that the caller gave, or else beside the model.

import type { ExternalDataFileDescription, FileType } from 'onnxruntime-common';
import { quote, TopiError } from '../support/errors.ts';
import { plainName, viewOf } from '../support/given-files.ts';
import { copiedFile, giveData, ModelFile } from './files.ts';
import type { Settings } from './options.ts';
import type { Platform } from './platform.ts';

/** Which of a model's `names` an entry is for. A path or a URL alone is for the longest name that it ends with. */
function nameFor({ path, data }: ExternalDataFileDescription, names: readonly string[]): string | undefined {
  const given = plainName(path.replace(/^(https?:[^?#]*).*/i, '$1'));
  const fitting = names.filter((name) => given === name || (path === data && given.endsWith(`/${name}`)));
  return fitting.sort((a, b) => b.length - a.length)[0];
}

async function givenFile(name: string, data: FileType | URL, open: Platform['open']): Promise<ModelFile> {
  if (typeof data === 'string' || data instanceof URL) return open(data);
  if (data instanceof Blob) return new ModelFile(name, new Uint8Array(await data.arrayBuffer()));
  const bytes = viewOf(data);
  if (bytes) return copiedFile(name, bytes);
  throw new TopiError('usage', `the data of ${quote(name)} in "externalData" must be a path, a URL, a Blob or bytes`);
}

/** The data files that `model` calls `names`, in that order. */
export function openDataFiles(
  names: readonly string[],
  model: ModelFile,
  { externalData, warn }: Settings,
  open: Platform['open'],
): Promise<ModelFile[]> {
  const entries = externalData
    .map((entry) => (typeof entry === 'string' ? { path: entry, data: entry } : entry))
    .map((entry) => ({ ...entry, name: nameFor(entry, names.map(plainName)) }));
  const pathsOf = (some: typeof entries): string => some.map(({ path }) => quote(path)).join(' and ');
  const unused = pathsOf(entries.filter(({ name }) => name === undefined));

  const openOne = async (name: string): Promise<ModelFile> => {
    const given = entries.filter((entry) => entry.name === plainName(name));
    if (given.some(({ data }) => data !== given[0].data))
      throw new TopiError('usage', `"externalData" has both ${pathsOf(given)} for ${quote(name)}; leave one`);
    if (given.length > 0) return givenFile(name, given[0].data, open);
    if (!model.beside)
      throw new TopiError(
        'file',
        `cannot read ${quote(name)}: a model given as bytes has no folder; ${giveData(name)}`,
      );
    if (unused)
      warn(`${model.name}: it reads ${quote(name)} from its folder, and has no use for ${unused} in "externalData"`);
    return model.beside(name);
  };
  return Promise.all(names.map(openOne));
}
