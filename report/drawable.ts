import type { CountedGroup, OutputEdge } from '../fuse/report.ts';
import type { Expr, Size } from '../ir/expr.ts';
import type { Kernel, Program } from '../ir/program.ts';
import type { SizeTree } from '../runtime/sizes.ts';
import type { NestHistory } from './nest-history.ts';

/** What the drawings need to know of a build. */
export interface Drawable {
  readonly name?: string;
  readonly language: string;
  readonly program: Program;
  readonly groups: readonly CountedGroup[];
  readonly outputEdges: readonly OutputEdge[];
  readonly history: NestHistory;
  /** Turns sizes into JSON, as for a manifest. */
  readonly sizes: {
    readonly shared: readonly SizeTree[];
    readonly write: (size: Expr) => SizeTree;
    readonly nameOf: (size: Size) => string;
  };
  readonly textOf: (kernel: Kernel) => Promise<string>;
}

/** What the page may be told besides. Pictures show none of it. */
export interface DrawOptions {
  /** The model's name; its graph's unless given. */
  readonly title?: string;
  /** The sizes of symbols that the page starts with, and that `times` were measured at. */
  readonly sizes?: Readonly<Record<string, number>>;
  /** The milliseconds of each kernel, as `model.profile` gives them. */
  readonly times?: readonly number[];
}
