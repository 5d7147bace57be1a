import type { Counted } from '../fuse/counts.ts';
import type { FusionGroup } from '../fuse/report.ts';
import type { SizeTree } from '../runtime/sizes.ts';

// All that the explorer shows, as JSON. Kernels and listings are referred to by their positions.

export interface Cost {
  readonly size: SizeTree;
  /** For one that depends on a symbol. */
  readonly formula?: string;
}

export interface KernelData extends Pick<FusionGroup, 'name' | 'rule' | 'within' | 'members' | 'merges' | 'folded'> {
  readonly reads: readonly { readonly name: string; readonly kind: 'input' | 'weight' | 'value' }[];
  readonly writes: readonly string[];
  readonly costs: Counted<Cost>;
  readonly listing: number;
}

export interface BoundaryData extends Omit<FusionGroup['boundaries'][number], 'group'> {
  readonly from: number;
  readonly to: number;
  /** The table's own words for its row, and whether that row allows a merge. */
  readonly rowSays: string;
  readonly rowAllows: boolean;
}

/** A loop nest after a pass. It has no text if the pass changed nothing. */
export interface NestListing {
  readonly pass: string;
  readonly text?: string;
}

/** The code of all the kernels that have one structure. It has the names of the `first`. */
export interface Listing {
  readonly first: number;
  readonly nests: readonly NestListing[];
  readonly code: string;
}

export interface Box {
  readonly x: number;
  readonly y: number;
  readonly width: number;
  readonly height: number;
}

export interface PictureNode extends Box {
  readonly name: string;
  readonly lines: readonly string[];
  /** An input or an output of the model has neither. */
  readonly kernel?: number;
  readonly colour?: number;
  /** Whether it stands for a node that is far away. */
  readonly isCopy?: boolean;
}

export interface PictureEdge extends Pick<Box, 'y' | 'height'> {
  /** The outlines of its curve and of its head, as SVG paths. */
  readonly curve: string;
  readonly head: string;
  readonly title: string;
  readonly boundary?: number;
}

export interface Picture {
  readonly width: number;
  readonly height: number;
  readonly kernels: readonly Box[];
  readonly nodes: readonly PictureNode[];
  readonly edges: readonly PictureEdge[];
}

export type Sizes = ReadonlyMap<string, number>;

/** The milliseconds of each kernel, and the sizes at which they were measured. */
export interface Profile {
  readonly times: readonly number[];
  readonly sizes: readonly (readonly [symbol: string, size: number])[];
}

export interface ExplorerData {
  readonly title: string;
  readonly language: string;
  readonly nodeCount: number;
  /** Each free size, and the value that it starts with. */
  readonly symbols: Profile['sizes'];
  readonly sharedSizes: readonly SizeTree[];
  readonly kernels: readonly KernelData[];
  readonly boundaries: readonly BoundaryData[];
  readonly listings: readonly Listing[];
  /** A graph that is too large to lay out has none. */
  readonly picture?: Picture;
  readonly profile?: Profile;
}
