// The files of a model: where they come from, and what is kept of them for versions that are compiled later.

import { quote, TopiError } from '../support/errors.ts';
import { plainName } from '../support/given-files.ts';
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

export const giveData = (file: string): string =>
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
    // Node says only "fetch failed", and keeps the reason in that error's cause.
    const { message, cause: reason } = cause as Error & { readonly cause?: Error };
    throw new TopiError('file', `cannot read ${quote(name)}: ${reason?.message || message}`, { cause });
  }
}
