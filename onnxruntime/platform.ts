import type { Store } from './cache/cache.ts';
import type { Compiler } from './compiler/client.ts';
import type { ModelFile } from './files.ts';

/** All that differs between Node and a browser. */
export interface Platform {
  readonly compiler: Compiler;
  /** In Node, the URL from which the package `webgpu` is looked for. */
  readonly moduleUrl?: string;
  /** Opens a path or a URL. */
  open(location: string | URL): Promise<ModelFile>;
  /** The store at `place`, or at the usual one. Nothing where there is none. */
  storeAt(place: string | undefined, limit: number): Store | undefined;
}
