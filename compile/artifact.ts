import type { FusionGroup } from '../fuse/report.ts';
import { type DrawingFormat, draw } from '../report/draw.ts';
import type { Drawable, DrawOptions } from '../report/drawable.ts';
import { explainGroups } from '../report/explain.ts';
import type { CudaManifest, Manifest } from '../runtime/manifest.ts';
import type { Model } from '../runtime/model.ts';
import type { Package } from '../target/backend.ts';
import type { Host } from './host.ts';

/** A compiled model. */
export interface ArtifactOf<Described extends Manifest, Options, Loaded extends Model> {
  /** What `manifest.json` holds. */
  readonly manifest: Described;
  /** The fusion groups, in the order of the manifest's `kernels`. */
  readonly groups: readonly FusionGroup[];
  /** Writes the build into `folder`, in place of an earlier one. Other files stay, and a failure changes nothing. */
  write(folder: string): Promise<void>;
  /** Makes the model ready to run in this process. */
  load(options?: Options): Promise<Loaded>;
  /** The groups as a table of at most `width` columns, with the reason for each boundary. */
  explain(width?: number): string;
  /** The groups as a Graphviz source, a picture or a self-contained page. */
  draw(format: DrawingFormat, options?: DrawOptions): Promise<string>;
}

export function createArtifact<Described extends Manifest, Options, Loaded extends Model>(
  host: Host,
  drawable: Drawable,
  packaged: Package<Described, Options, Loaded>,
): ArtifactOf<Described, Options, Loaded> {
  const { groups } = drawable;
  const costs = groups.map(({ operations, bytes, within }) => ({
    operations,
    bytes,
    ...(within && { perCall: true as const }),
  }));
  const manifest = { ...packaged.manifest, costs };
  return {
    manifest,
    groups: groups.map(({ counts: _, ...plain }) => plain),
    write: async (folder) => host.writeBuild(folder, manifest, await packaged.files()),
    load: async (options) => packaged.load(options, manifest),
    explain: (width = 100) => explainGroups(groups, width, (manifest as Partial<CudaManifest>).launches),
    draw: (format, options) => draw(drawable, format, options),
  };
}
