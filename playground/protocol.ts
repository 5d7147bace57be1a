import type { ExplorerData, Profile, Sizes } from '../report/explorer-data.ts';
import type { UserProgram } from './program.ts';

// What the page and its worker say to each other. A job holds all that it needs, so any worker can take it.

export interface Job {
  /** `build` also runs the program, if that will be quick. */
  readonly task: 'build' | 'run' | 'download';
  readonly program: UserProgram;
  /** Equal for jobs that have the same program, which then is built once. */
  readonly version: number;
  readonly sizes: Sizes;
}

/** An error or a warning. Lines and columns count from 1. */
export interface Problem {
  readonly message: string;
  readonly line?: number;
  readonly column?: number;
}

export interface Output {
  readonly name: string;
  readonly type: string;
  readonly values: string;
}

export interface Run {
  readonly outputs: readonly Output[];
  /** The inputs that got random values. */
  readonly random: readonly string[];
  /** Absent for a GPU's kernels, which were interpreted. */
  readonly profile?: Profile;
}

export type Report =
  | { readonly kind: 'ready'; readonly names: Readonly<Record<string, readonly string[]>> }
  | { readonly kind: 'busy'; readonly doing: string }
  | { readonly kind: 'defined'; readonly printed: readonly string[] }
  | { readonly kind: 'built'; readonly data: ExplorerData; readonly warnings: readonly Problem[] }
  | { readonly kind: 'ran'; readonly run: Run }
  | { readonly kind: 'checked'; readonly difference?: string }
  | { readonly kind: 'packed'; readonly name: string; readonly zip: Blob }
  | { readonly kind: 'failed'; readonly problem: Problem }
  | { readonly kind: 'done' };

export type Tell = (report: Report) => void;
