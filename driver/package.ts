import type { Routine } from '../ir/program.ts';
import type { Manifest } from '../runtime/manifest.ts';
import type { Model } from '../runtime/model.ts';

/** A file's contents: text, or bytes in pieces, so that large weights need not be joined. */
export type Contents = string | readonly Uint8Array[];

/** What a target makes of a program. */
export interface Package<Described extends Manifest, Options, Loaded extends Model> {
  readonly manifest: Described;
  /** By file name: all that `manifest.files` lists, but for the manifest itself. */
  files(): Promise<ReadonlyMap<string, Contents>>;
  load(options?: Options): Promise<Loaded>;
  /** The code that a routine became, for people to read. */
  textOf(routine: Routine): Promise<string>;
}
