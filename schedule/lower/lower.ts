import { load } from '../../ir/construct.ts';
import { quote } from '../../ir/errors.ts';
import { printStmt } from '../../ir/print-stmt.ts';
import { block, isBlockAxis, isGpuAxis, isThreadAxis, type Stmt } from '../../ir/stmt.ts';
import { loadsOf, postOrder } from '../../ir/traverse.ts';
import { exprsOf } from '../../ir/traverse-stmt.ts';
import { axesFor } from '../../te/compute.ts';
import { Compute, type Definition, mapDefinition } from '../../te/definition.ts';
import { inliner } from '../../te/inline.ts';
import type { Tensor } from '../../te/tensor.ts';
import * as primitives from '../loop-primitives.ts';
import { adviceForPlacing, producersIn } from '../placement.ts';
import {
  describeAxis,
  describeStage,
  listAxes,
  makeRecord,
  modeOf,
  refuse,
  type Site,
  type StageRecord,
  siteOf,
} from '../record.ts';
import type { Schedule } from '../schedule.ts';
import { checkTensorized } from '../tensorize.ts';
import { type Launch, rootNest } from './nest.ts';
import { wholeRegion } from './region.ts';
import { denseStorage, regionStorage, resolveLoads, type Storage } from './storage.ts';

/** The loops of one stage at the root, with everything that is computed inside them. */
export interface Nest {
  readonly name: string;
  readonly body: Stmt;
}

/** A lowered schedule. `String(lowered)` prints it. */
export class Lowered {
  /** To be run in order. */
  readonly nests: readonly Nest[];

  constructor(nests: readonly Nest[]) {
    this.nests = nests;
  }

  toString(): string {
    return printStmt(block(this.nests.map(({ body }) => body)));
  }
}

/** The stage whose nest holds this one. */
function rootOf(record: StageRecord): StageRecord {
  const host = siteOf(record) ?? record.leader;
  return host ? rootOf(host.stage) : record;
}

/** Followers run only in the blocks of the loops that they share. */
function checkBlocks(all: readonly StageRecord[], family: readonly StageRecord[]): void {
  const sites = family.flatMap(({ leader }) => leader ?? []);
  const depth = Math.min(...sites.map(({ stage, axis }) => stage.leaves.indexOf(axis) + 1));
  for (const record of family.filter((member) => primitives.sharedDepth(all, member) > 0)) {
    const late = record.leaves.slice(depth).find((leaf) => isBlockAxis(modeOf(record, leaf)));
    if (late)
      refuse(
        `bind ${describeAxis(record, late)} to a block`,
        'computeWith does not share that loop',
        'Share the loops down to the last one that is bound to a block',
      );
  }
}

/** With no binding, one GPU thread would do all the work, which nobody means. */
function checkBound(root: StageRecord, family: readonly StageRecord[]): void {
  const bindable = root.leaves.filter((leaf) => root.roles.get(leaf) !== 'ordered');
  if (bindable.length === 0 || family.some(({ modes }) => [...modes.values()].some(isGpuAxis))) return;
  const elsewhere = root.isOutput ? '' : ', or inline the stage, or compute it at an axis of its reader';
  refuse(
    `run ${describeStage(root)} on a GPU`,
    'none of its axes is bound',
    `Bind some of ${listAxes(bindable)} to blockIdx.x and threadIdx.x${elsewhere}`,
  );
}

const COPY_WIDTH = 128;

/** The stage that starts a scatter's output as a copy of its base, spread over the machine as the scatter is. */
function copyOfBase(record: StageRecord, base: Tensor): StageRecord {
  const axes = axesFor(base.shape);
  const copy = makeRecord(new Compute({ axes, values: [load(base, axes)] }, { name: `${record.op.name}.base` }), true);
  if (axes.length === 0) return copy;
  const [outer, inner] = primitives.split([copy], copy, primitives.fuse([copy], copy, axes), { factor: COPY_WIDTH });
  return Object.assign(copy, {
    modes: new Map([
      [outer, 'parallel'],
      [inner, 'vectorized'],
    ]),
  });
}

export interface LowerOptions {
  /** The storage of an input or an output; by default, a dense buffer of its own. */
  readonly storageOf?: (tensor: Tensor) => Storage | undefined;
  /** Whether the nests are for a GPU: each must be bound, and a scatter's first copy is bound for it. */
  readonly gpu?: boolean;
}

/** Turns a schedule into loop nests, or says why it has no meaning. */
export function lowerSchedule(schedule: Schedule, options: LowerOptions = {}): Lowered {
  const all = schedule.stages.map(({ record }) => record);
  const byOp = new Map<Tensor['op'], StageRecord>(all.map((record) => [record.op, record]));
  const producers = new Map(all.map((record) => [record, producersIn(all, record)]));
  const ordered = postOrder(all, (record) => producers.get(record) ?? []);
  const inline = inliner(({ op }) => (byOp.get(op)?.placement === 'inline' ? byOp.get(op)?.definition : undefined));
  const definitionOf = (record: StageRecord): Definition => mapDefinition(record.definition, inline);

  const storages = new Map<Tensor, Storage>();
  const storageOf = (tensor: Tensor): Storage => {
    const record = byOp.get(tensor.op);
    if (!storages.has(tensor)) {
      const own = record && !record.isOutput ? regionStorage(record, wholeRegion(tensor.shape), 'global') : undefined;
      storages.set(
        tensor,
        own?.[record?.op.outputs.indexOf(tensor) ?? 0] ?? options.storageOf?.(tensor) ?? denseStorage(tensor),
      );
    }
    return storages.get(tensor) as Storage;
  };

  const nestOf = (root: StageRecord, storage: Launch['storageOf'] = storageOf): Nest => {
    const records = ordered.filter((record) => rootOf(record) === root).reverse();
    checkBlocks(all, records);
    if (options.gpu) checkBound(root, [root, ...records]);
    const threadAxes = [...new Set([root, ...records].flatMap(({ modes }) => [...modes.values()]))].filter(
      isThreadAxis,
    );
    const launch: Launch = { records, definitionOf, storageOf: storage, threadAxes, block: new Map() };
    const body = settleBlock(launch, root);
    const hidden = loadsOf(exprsOf(body))
      .map(({ source }) => byOp.get((source as Tensor).op))
      .find((record) => record && siteOf(record));
    if (hidden) {
      const { stage, axis } = siteOf(hidden) as Site;
      const cause = `a reader in the nest of ${quote(root.op.name)} could not see it there`;
      refuse(`compute ${describeStage(hidden)} at ${describeAxis(stage, axis)}`, cause, adviceForPlacing(all, hidden));
    }
    const resolved = resolveLoads(body, storageOf);
    checkTensorized(records, resolved, options.gpu);
    return { name: root.op.name, body: resolved };
  };

  // A nest needs whatever any stage in it needs.
  const needs = (root: StageRecord): StageRecord[] =>
    all.filter((record) => rootOf(record) === root).flatMap((record) => (producers.get(record) ?? []).map(rootOf));
  const roots = postOrder(ordered.map(rootOf), needs).filter(({ placement }) => placement === 'root');
  return new Lowered(
    roots.flatMap((root) => {
      const base = root.definition.scatter?.base;
      if (!base) return [nestOf(root)];
      const copy = copyOfBase(root, base);
      if (options.gpu)
        for (const [i, leaf] of copy.leaves.entries()) copy.modes.set(leaf, i === 0 ? 'blockIdx.x' : 'threadIdx.x');
      return [nestOf(copy, () => storageOf(root.op.outputs[0])), nestOf(root)];
    }),
  );
}

const MAX_BLOCK_ATTEMPTS = 4;

/** Every loop on a thread axis is padded to the longest, which is known only once they have all been made. */
function settleBlock(launch: Launch, root: StageRecord): Stmt {
  for (let attempt = 0; attempt < MAX_BLOCK_ATTEMPTS; attempt++) {
    const before = [...launch.block.values()].join();
    const body = rootNest(launch, root);
    if ([...launch.block.values()].join() === before) return body;
  }
  const cause = 'a stage inside it needs more threads the more threads the block has';
  return refuse(
    `size the blocks of ${describeStage(root)}`,
    cause,
    'Split the axes of that stage by a factor, and bind the inner parts',
  );
}

/** Turns a schedule into loop nests. `String(lower(s))` prints them. */
export function lower(schedule: Schedule): Lowered {
  return lowerSchedule(schedule);
}
