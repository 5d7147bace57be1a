// The files of a model: where they come from, and what is kept of them for versions that are compiled later.

import type { ExternalDataFileType, FileType } from 'onnxruntime-common';
import { quote, TopiError } from '../support/errors.ts';
import { plainName, viewOf } from '../support/given-files.ts';
import { digestOfBytes } from './digest.ts';

interface Origin {
  /** For a file on a disk. */
  readonly reread?: () => Uint8Array;
  /** Opens a file in or below the same folder. */
  readonly beside?: (file: string) => Promise<ModelFile>;
}

/** A model, or a file of its weights, as it was when the session was created. */
export class ModelFile {
  readonly name: string;
  readonly beside: Origin['beside'];
  readonly #reread: Origin['reread'];
  #bytes: Uint8Array | undefined;
  #digest: Promise<string> | undefined;

  /** Takes `bytes` as its own. */
  constructor(name: string, bytes: Uint8Array, { reread, beside }: Origin = {}) {
    this.name = name;
    this.beside = beside;
    this.#reread = reread;
    this.#bytes = bytes;
  }

  digest(): Promise<string> {
    this.#digest ??= digestOfBytes(this.#bytes as Uint8Array);
    return this.#digest;
  }

  /** Frees the bytes if they can be read again. */
  async forget(): Promise<void> {
    if (!this.#reread) return;
    await this.digest();
    this.#bytes = undefined;
  }

  /** The bytes, in memory of their own. */
  async copy(): Promise<Uint8Array> {
    if (this.#bytes) return new Uint8Array(this.#bytes);
    const bytes = new Uint8Array(this.#reread?.() ?? []);
    if ((await digestOfBytes(bytes)) === (await this.digest())) return bytes;
    throw new TopiError('file', `${quote(this.name)} has changed since the session was created; create it again`);
  }
}

/** A copy of the caller's bytes, which the caller may then reuse. */
export const copiedFile = (name: string, bytes: Uint8Array): ModelFile => new ModelFile(name, new Uint8Array(bytes));

const giveData = (file: string): string =>
  `give it in the option "externalData", as [{ path: ${quote(file)}, data: … }]`;

export async function fetchFile(url: string): Promise<ModelFile> {
  const name = /^(data|blob):/i.test(url) ? 'model.onnx' : url;
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    const beside = async (file: string): Promise<ModelFile> => {
      // By the URL that was asked for, since a redirection often leads to a store that has no folders.
      const folder = new URL('.', new URL(url, globalThis.location?.href)).href;
      const { href } = new URL(plainName(file).split('/').map(encodeURIComponent).join('/'), folder);
      if (href.startsWith(folder)) return fetchFile(href);
      throw new TopiError('file', `cannot read ${quote(file)}: it is outside the model's folder; ${giveData(file)}`);
    };
    return new ModelFile(name, new Uint8Array(await response.arrayBuffer()), name === url ? { beside } : {});
  } catch (cause) {
    throw new TopiError('file', `cannot read ${quote(name)}: ${(cause as Error).message}`, { cause });
  }
}

type Open = (location: string | URL) => Promise<ModelFile>;

async function givenFile(name: string, data: FileType | URL, open: Open): Promise<ModelFile> {
  if (typeof data === 'string' || data instanceof URL) return open(data);
  if (data instanceof Blob) return new ModelFile(name, new Uint8Array(await data.arrayBuffer()));
  const bytes = viewOf(data);
  if (bytes) return copiedFile(name, bytes);
  throw new TopiError('usage', `the data of ${quote(name)} in "externalData" must be a path, a URL, a Blob or bytes`);
}

/** The data file that `model` calls `name`: the one that the caller gave, or else the one beside the model. */
export async function dataFile(
  name: string,
  model: ModelFile,
  externalData: readonly ExternalDataFileType[],
  open: Open,
): Promise<ModelFile> {
  const entries = externalData.map((entry) => (typeof entry === 'string' ? { path: entry, data: entry } : entry));
  const given =
    entries.find(({ path }) => plainName(path) === plainName(name)) ??
    entries.find(({ path, data }) => path === data && plainName(path).endsWith(`/${plainName(name)}`));
  if (given) return givenFile(name, given.data, open);
  if (model.beside) return model.beside(name);
  throw new TopiError('file', `cannot read ${quote(name)}: a model given as bytes has no folder; ${giveData(name)}`);
}
