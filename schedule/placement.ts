import { quote } from '../ir/errors.ts';
import type { Axis } from '../ir/expr.ts';
import { sameDim } from '../ir/shape.ts';
import { postOrder } from '../ir/traverse.ts';
import { isMap } from '../te/definition.ts';
import { leafPosition, sharedDepth } from './loop-primitives.ts';
import {
  describeAxis,
  describeStage,
  listAxes,
  modeOf,
  refuse,
  type StageRecord,
  siteOf,
  tensorsRead,
} from './record.ts';

// The primitives that say where a stage is computed.

export function producersIn(all: readonly StageRecord[], record: StageRecord): StageRecord[] {
  const ops = new Set(tensorsRead(record).map(({ op }) => op));
  return all.filter(({ op }) => ops.has(op));
}

const readersIn = (all: readonly StageRecord[], record: StageRecord): StageRecord[] =>
  all.filter((other) => tensorsRead(other).some(({ op }) => op === record.op));

const upstreamOf = (all: readonly StageRecord[], records: readonly StageRecord[]): StageRecord[] =>
  postOrder(records, (record) => producersIn(all, record));

const listStages = (records: readonly StageRecord[]): string => records.map(({ op }) => quote(op.name)).join(', ');

/** A stage that leaves the root must be an inner result that nothing else needs whole. */
function checkMovable(all: readonly StageRecord[], record: StageRecord, action: string): void {
  if (record.isOutput)
    refuse(action, 'it is an output, so all of it must be stored', 'Use cacheWrite, and move the cache');
  const { recurrence, scatter } = record.definition;
  if (recurrence || scatter) refuse(action, 'its elements depend on each other', 'Leave it at the root');
  if (sharedDepth(all, record) > 0) refuse(action, 'computeWith ties it to another stage', 'Leave it at the root');
}

export function computeInline(all: readonly StageRecord[], record: StageRecord): void {
  const action = `inline ${describeStage(record)}`;
  if (record.definition.reduction) {
    const cause = `it is a reduction over ${listAxes(record.definition.reduction.axes)}`;
    refuse(action, cause, `Use computeAt on a loop of its reader instead: ${listStages(readersIn(all, record))}`);
  }
  checkMovable(all, record, action);
  const attached = all.find((other) => siteOf(other)?.stage === record);
  if (attached) refuse(action, `${describeStage(attached)} is computed in its loops`, 'Move that stage first');
  record.placement = 'inline';
}

/** The stages in whose loops `record` could be computed: each of its readers can end up inside them. */
function possibleHosts(all: readonly StageRecord[], record: StageRecord): StageRecord[] {
  const readers = readersIn(all, record);
  return all.filter((host) => {
    if (host === record || host.placement === 'inline') return false;
    const family = all.filter((other) => other === host || other.leader?.stage === host);
    const inside = upstreamOf(all, family).filter((other) => family.includes(other) || !other.isOutput);
    return readers.every((reader) => inside.includes(reader));
  });
}

export function adviceForPlacing(all: readonly StageRecord[], record: StageRecord): string {
  const hosts = possibleHosts(all, record).map((host) => `${quote(host.op.name)} (${listAxes(host.leaves)})`);
  const elsewhere =
    hosts.length > 0 ? `, or compute it and all its readers inside one loop of: ${hosts.join('; ')}` : '';
  return `Leave it at the root${isMap(record.definition) ? ', or inline it' : ''}${elsewhere}`;
}

export function computeAt(all: readonly StageRecord[], record: StageRecord, stage: StageRecord, axis: Axis): void {
  const action = `compute ${describeStage(record)} at ${describeAxis(stage, axis)}`;
  leafPosition(stage, axis, `compute ${describeStage(record)} at`);
  checkMovable(all, record, action);
  const host = stage.leader && stage.leaves.indexOf(axis) < sharedDepth(all, stage) ? stage.leader.stage : stage;
  if (!possibleHosts(all, record).includes(host)) {
    const inside = upstreamOf(all, [stage]);
    const blind = readersIn(all, record).filter(
      (reader) => reader !== stage && (reader.isOutput || !inside.includes(reader)),
    );
    const cause =
      inside.includes(record) && stage !== record
        ? `its reader ${listStages(blind)} could not see it there`
        : 'that stage does not read it';
    refuse(action, cause, adviceForPlacing(all, record));
  }
  record.placement = { stage: host, axis: host.leaves[stage.leaves.indexOf(axis)] };
}

export function computeWith(all: readonly StageRecord[], record: StageRecord, stage: StageRecord, axis: Axis): void {
  const action = `compute ${describeStage(record)} with ${describeAxis(stage, axis)}`;
  const depth = leafPosition(stage, axis, `compute ${describeStage(record)} with`) + 1;
  if (record === stage || stage.leader || sharedDepth(all, record) > 0) {
    refuse(action, 'one of the two already shares its loops', 'Let every stage of the family follow one leader');
  }
  if (record.placement !== 'root' || stage.placement !== 'root') {
    refuse(action, 'both must be at the root', 'Use computeAt to put two producers in one loop of their reader');
  }
  // A family runs as one, so it needs whatever any member needs.
  const familyOf = (member: StageRecord): StageRecord[] => {
    const head = member.leader?.stage ?? member;
    return all.filter((other) => other === head || other.leader?.stage === head);
  };
  const needs = (member: StageRecord): StageRecord[] =>
    postOrder([member], (other) => [...familyOf(other), ...producersIn(all, other)]);
  if (needs(record).includes(stage) || needs(stage).includes(record)) {
    refuse(action, 'one needs the result of the other', 'Use computeAt to put a producer inside its reader');
  }
  for (const [position, theirs] of stage.leaves.slice(0, depth).entries()) {
    const mine = record.leaves[position];
    const isData = mine && record.roles.get(mine) === 'data' && stage.roles.get(theirs) === 'data';
    const mode = modeOf(stage, theirs);
    if (
      isData &&
      mode !== 'vectorized' &&
      sameDim(mine.extent, theirs.extent) &&
      [mode, 'serial'].includes(modeOf(record, mine))
    )
      continue;
    const loops = (member: StageRecord): string =>
      member.leaves.map(({ name, extent }) => `${name} (${extent})`).join(', ');
    const cause = `their loops at depth ${position} are not two unvectorized data axes of one extent and mode`;
    refuse(action, cause, `Make the outer loops alike; they are ${loops(record)} and ${loops(stage)}`);
  }
  if (record.definition.scatter || stage.definition.scatter) refuse(action, 'a scatter runs alone', 'Leave them apart');
  for (const [position, theirs] of stage.leaves.slice(0, depth).entries()) {
    const mine = record.leaves[position];
    record.modes.set(mine, modeOf(stage, theirs));
    for (const other of all)
      if (siteOf(other)?.stage === record && siteOf(other)?.axis === mine) other.placement = { stage, axis: theirs };
  }
  record.leader = { stage, axis };
}
