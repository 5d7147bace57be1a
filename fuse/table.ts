import { BROADCAST, COMM_REDUCE, ELEMWISE, INJECTIVE, OPAQUE } from '../tags/index.ts';
import { CONTRACTION, ONE_TO_ONE, type ReadTag, SEQUENTIAL, STENCIL, type StageTag } from '../tags/refined.ts';

// Start here. The tags of a producer, of one read of it, and of the consumer decide whether the two stages may share a
// kernel, and how. The first row that matches applies. Proofs (legality.ts) and costs (cost.ts) can only refuse more.
// A map that follows a reduction in its group counts as that reduction, so a whole epilogue is judged by what it follows.

export type Merge = 'inline' | 'epilogue' | 'shared rows' | 'attention' | 'tiles' | 'siblings' | 'never';

/** Stands for the read between two stages that do not read each other, but read one tensor. */
export const NO_READ = 'none';
export const ANY = undefined;
export const MAP: readonly StageTag[] = [ELEMWISE, BROADCAST, INJECTIVE];

type TableRow = readonly [
  producer: readonly StageTag[] | typeof ANY,
  read: readonly (ReadTag | typeof NO_READ)[] | typeof ANY,
  consumer: readonly StageTag[] | typeof ANY,
  merge: Merge,
  why: string,
];

// biome-ignore format: a table
export const FUSION_TABLE: readonly TableRow[] = [
  // producer             read                    consumer               merge
  [[OPAQUE],              ANY,                    ANY,                   'never',       'an opaque stage runs alone'],
  [ANY,                   ANY,                    [OPAQUE],              'never',       'an opaque stage runs alone'],
  [[...MAP, COMM_REDUCE], [NO_READ],              [...MAP, COMM_REDUCE], 'siblings',    'one pass over a tensor serves both'],
  [[CONTRACTION],         [NO_READ],              [CONTRACTION],         'siblings',    'one pass over their common factor serves both'],
  [ANY,                   [NO_READ],              ANY,                   'never',       'tiled loops serve one stage'],
  [MAP,                   ANY,                    ANY,                   'inline',      'a map is a formula of its index'],
  [[SEQUENTIAL],          ANY,                    ANY,                   'never',       'a scan or a scatter stores its results, since its later steps read them'],
  [ANY,                   ANY,                    [SEQUENTIAL],          'never',       'a scan or a scatter takes in only maps'],
  [ANY,                   [ELEMWISE, ONE_TO_ONE], MAP,                   'epilogue',    'each result is used once, while it is in a register'],
  [[STENCIL],             ANY,                    [...MAP, STENCIL],     'tiles',       'outside a tiled chain, a stencil takes only an epilogue'],
  [[STENCIL],             ANY,                    ANY,                   'never',       'a stencil is computed in tiles, and takes only an epilogue'],
  [ANY,                   ANY,                    [STENCIL],             'never',       'a stencil reads results from other tiles'],
  [[COMM_REDUCE],         ANY,                    [...MAP, COMM_REDUCE], 'shared rows', 'the results of one row stay at hand'],
  [[CONTRACTION],         ANY,                    MAP,                   'attention',   'outside an attention, a contraction takes only an epilogue, which reads each result once'],
  [[CONTRACTION],         ANY,                    [CONTRACTION],         'attention',   'outside an attention, each contraction needs tiled loops of its own'],
  [ANY,                   ANY,                    ANY,                   'attention',   'outside an attention, a contraction works on a few results and a reduction on whole rows'],
];

/** The row of the table that applies to three tags. */
export interface Verdict {
  /** Counted from 1, as in docs/fusion.md. */
  readonly row: number;
  readonly tags: readonly [producer: StageTag, read: ReadTag | typeof NO_READ, consumer: StageTag];
  readonly merge: Merge;
}

export function lookUp(...tags: Verdict['tags']): Verdict {
  const matches = (row: TableRow): boolean =>
    tags.every((tag, column) => (row[column] as readonly string[] | typeof ANY)?.includes(tag) ?? true);
  const index = FUSION_TABLE.findIndex(matches);
  return { row: index + 1, tags, merge: FUSION_TABLE[index][3] };
}

/** Whether the two ends of an edge stay apart, unless their whole group is an attention or a tiled chain. */
export const forbids = (merge: string): boolean => ['never', 'attention', 'tiles'].includes(merge);
