import { isGpuAxis, THREAD_AXES } from '../../ir/stmt.ts';
import { unconditionalParts } from '../../schedule/primitives/caching.ts';
import { attachPointOf, modeOf, tensorsRead } from '../../schedule/record.ts';
import { stagesOf } from '../../te/definition.ts';
import { factorsOf } from '../../te/patterns.ts';
import { INTRINSICS } from './intrinsics.ts';

const FACTORS = [1, 2, 2, 3, 3, 4, 4, 4, 5, 8, 8, 16, 40];

/** Applies primitives the way a user might: mostly where they make sense, and now and then anywhere. */
export class Scheduler {
  constructor(schedule, dice, gpu) {
    Object.assign(this, { schedule, dice, gpu });
  }

  /** One of `items`, nearly always one that passes `test`. */
  choose(items, test) {
    return this.dice.pick(this.dice.chance(0.03) ? items : items.filter(test));
  }

  stage(test = () => true) {
    return this.choose(this.schedule.stages, (stage) => stage.record.placement !== 'inline' && test(stage, this));
  }

  /** A serial loop with one of these roles, which computeWith has not tied. */
  loop(stage, roles = ['data', 'coupled', 'reduce', 'ordered'], test = () => true) {
    const { record } = stage;
    return this.choose(
      stage.loops,
      (axis) => modeOf(record, axis) === 'serial' && roles.includes(record.roles.get(axis)) && test(axis),
    );
  }

  by() {
    return { [this.dice.chance(0.75) ? 'factor' : 'parts']: this.dice.pick(FACTORS) };
  }

  scope() {
    return this.dice.pick(['local', 'shared', 'shared', 'global']);
  }

  readers(tensor) {
    return this.schedule.stages.filter(({ record }) => tensorsRead(record).some(({ op }) => op === tensor.op));
  }

  hosts(stage) {
    return this.schedule.stages.some(
      ({ record }) => attachPointOf(record)?.parent === stage.record || record.computedWith?.parent === stage.record,
    );
  }

  /** Computes `stage` in a loop of its reader, or of a stage further down. */
  attach(stage) {
    const { dice } = this;
    const readers = this.readers(stage.record.op.outputs[0]);
    let host = readers.at(-1);
    if (!host || (readers.length > 1 && dice.chance(0.9))) return;
    while (host.record.placement === 'inline' || (attachPointOf(host.record) && dice.chance(0.15))) {
      host = this.readers(host.record.op.outputs[0])[0];
    }
    const vector = host.loops.findIndex((axis) => modeOf(host.record, axis) === 'vectorized');
    const replaced = host.loops.indexOf(host.record.tensorized?.axis);
    const isOutside = (each) => [vector, replaced].every((depth) => depth < 0 || host.loops.indexOf(each) < depth);
    const axis = this.choose(host.loops, isOutside);
    if (!axis) return;
    stage.computeAt(host, axis);
    if (this.gpu && stage.record.scope === 'shared' && dice.chance(0.7)) this.spread(stage, ['threadIdx.x']);
    if (stage.record.scope === 'shared' && !host.record.tensorized && dice.chance(0.3))
      stage.swizzle(dice.pick([1, 2, 4]));
    if (stage.record.scope !== 'shared' || dice.chance(0.65)) return;
    if (dice.chance(0.5)) stage.doubleBuffer();
    else stage.pipeline(dice.int(2, 4));
  }

  /** Binds the inner part of a data loop to threads, and if asked the outer part to blocks. */
  spread(stage, [thread, block]) {
    const replaced = stage.record.tensorized ? stage.loops.slice(-2) : [];
    const [axis] = [['data'], ['coupled', 'reduce']].flatMap(
      (roles) => this.loop(stage, roles, (each) => !replaced.includes(each)) ?? [],
    );
    if (!axis) return;
    const [outer, inner] = stage.split(axis, { factor: this.dice.pick([2, 3, 4, 8, 32, 40]) });
    if (![...stage.record.modes.values()].includes(thread)) stage.bind(inner, thread);
    if (block && stage.record.roles.get(outer) === 'data' && ![...stage.record.modes.values()].includes(block))
      stage.bind(outer, block);
  }

  /** Mostly puts a new stage inside its reader, since that is what a cache is for. */
  place(tensor) {
    if (this.dice.chance(0.75)) this.attach(this.schedule.stage(tensor));
  }
}

export const isInner = ({ record }) => !record.isOutput;
const isPlain = ({ record }) => !record.definition.recurrence && !record.definition.scatter;
const isMovable = (stage) => isInner(stage) && !stage.record.computedWith;
export const isBound = ({ record }) => [...record.modes.values()].some(isGpuAxis);
const tensorOf = ({ record }) => record.op.outputs[0];
const isShort = ({ extent }) => extent.value <= 8;
const needs = (a, b) => stagesOf(tensorsRead(a.record)).includes(b.record.op);
const areAlike = (a, b, depth) => a.loops[depth] !== undefined && a.loops[depth].extent === b.loops[depth]?.extent;
const areSiblings = (a, b) =>
  a !== b &&
  [a, b].every(({ record }) => record.placement === 'root' && !record.computedWith) &&
  areAlike(a, b, 0) &&
  !needs(a, b) &&
  !needs(b, a);
const intrinsicFor = ({ record: { definition, tensorized } }) =>
  !tensorized &&
  factorsOf(definition)?.every(({ kind }) => kind === 'load') &&
  INTRINSICS[definition.reduction.sources[0].dtype];
const evenLoops = ({ loops, record }) =>
  ['data', 'reduce'].map((role) =>
    loops.findLast(
      (axis) => record.roles.get(axis) === role && modeOf(record, axis) === 'serial' && axis.extent.value % 2 === 0,
    ),
  );

/** For each primitive: its weight, the stages that it suits, and how to apply it. */
export const MOVES = {
  split: [6, () => true, (s, stage) => s.loop(stage) && stage.split(s.loop(stage) ?? stage.loops[0], s.by())],
  fuse: [
    3,
    ({ loops }) => loops.length > 1,
    (s, stage) => {
      const { loops, record } = stage;
      const next = (axis) => loops[loops.indexOf(axis) + 1];
      const outer = s.loop(
        stage,
        undefined,
        (axis) => record.roles.get(axis) === record.roles.get(next(axis)) && modeOf(record, next(axis)) === 'serial',
      );
      if (next(outer) && outer) stage.fuse(outer, next(outer));
    },
  ],
  tile: [
    2,
    (stage) => stage.loops.length > 1 && isPlain(stage),
    (s, stage) => {
      const x = s.loop(stage);
      const y = s.loop(stage, undefined, (axis) => axis !== x);
      if (x && y) stage.tile(x, y, s.dice.pick(FACTORS.slice(0, -2)), s.dice.pick(FACTORS.slice(0, -2)));
    },
  ],
  reorder: [
    4,
    ({ loops }) => loops.length > 1,
    (s, stage) => stage.reorder(...s.dice.shuffle(stage.loops).slice(0, s.dice.int(2, 5))),
  ],
  vectorize: [
    5,
    ({ record }) => ![...record.modes.values()].includes('vectorized'),
    (s, stage) => {
      const sites = s.schedule.stages
        .map(({ record }) => attachPointOf(record))
        .filter((site) => site?.parent === stage.record);
      const depth = Math.max(-1, ...sites.map(({ axis }) => stage.loops.indexOf(axis)));
      const axis = s.loop(stage, ['data', 'coupled'], (each) => stage.loops.indexOf(each) > depth);
      if (axis)
        stage.vectorize(s.dice.chance(0.5) ? axis : stage.split(axis, { factor: s.dice.pick([2, 4, 4, 8]) })[1]);
    },
  ],
  unroll: [
    2,
    ({ record }) => ![...record.modes.values()].includes('unrolled'),
    (s, stage) => {
      const axis = s.loop(stage, undefined, isShort);
      if (axis && !(axis.extent.value > 8)) stage.unroll(axis);
    },
  ],
  parallel: [
    2,
    () => true,
    (s, stage) => {
      const axis = s.loop(stage, ['data']);
      if (axis) stage.parallel(axis);
    },
  ],
  bind: [
    5,
    () => true,
    (s, stage) => {
      const { record } = stage;
      const isRoot = record.placement === 'root';
      const roles = isRoot || record.scope !== 'local' ? ['data', 'coupled', 'reduce', 'reduce'] : ['reduce'];
      const axis = s.loop(stage, s.dice.chance(0.4) && stage.reduceAxes.length > 0 ? ['reduce'] : roles);
      const free = (names) => s.choose(names, (name) => ![...record.modes.values()].includes(name)) ?? names[0];
      if (!axis) return;
      if (isRoot && record.isOutput && record.roles.get(axis) === 'data' && s.dice.chance(0.3))
        stage.bind(axis, free(['blockIdx.x', 'blockIdx.y', 'blockIdx.z']));
      else
        stage.bind(
          isShort(axis) ? axis : stage.split(axis, { factor: s.dice.pick([2, 3, 4, 8, 32]) })[1],
          free(THREAD_AXES),
        );
    },
  ],
  virtualThreads: [
    2,
    ({ record }) => record.virtual.size < 2,
    (s, stage) => {
      const axis = s.loop(stage, ['data']);
      if (!axis) return;
      const [virtual] = stage.split(axis, { parts: s.dice.int(2, 3) });
      stage.bind(virtual, 'vthread');
      // Strided tiles need the virtual threads outside the real ones.
      const thread = stage.loops.find((leaf) => THREAD_AXES.includes(stage.record.modes.get(leaf)));
      if (thread) stage.reorder(virtual, thread);
    },
  ],
  launchEach: [
    10,
    ({ record }) => record.definition.recurrence && ![...record.modes.values()].includes('launched'),
    (s, stage) => {
      const steps = stage.loops.filter((axis) => stage.record.roles.get(axis) === 'ordered');
      stage.reorder(...steps, ...stage.loops.filter((axis) => !steps.includes(axis)));
      for (const axis of steps.slice(0, s.dice.chance(0.8) ? undefined : 1)) stage.launchEach(axis);
      const shared = s.loop(stage, ['coupled']);
      if (shared) stage.bind(shared, 'blockIdx.y');
    },
  ],
  computeAt: [6, isMovable, (s, stage) => s.attach(stage)],
  computeWith: [
    20,
    (stage, s) => s.schedule.stages.some((other) => areSiblings(stage, other)),
    (s, stage) => {
      const parent = s.stage((other) => areSiblings(stage, other));
      if (!parent?.loops.length) return;
      if (s.gpu && !isBound(parent) && !isBound(stage) && stage.loops.length > 0) {
        const factor = s.dice.pick([2, 3, 8]);
        const [[outer, inner]] = [parent, stage].map((each) => each.split(each.loops[0], { factor }));
        parent.bind(outer, 'blockIdx.x').bind(inner, 'threadIdx.x');
      }
      const lastBlock = parent.loops.findLastIndex((axis) => modeOf(parent.record, axis).startsWith('block'));
      stage.computeWith(parent, parent.loops[Math.max(lastBlock, areAlike(stage, parent, 1) ? s.dice.int(0, 1) : 0)]);
    },
  ],
  computeInline: [
    2,
    (stage) => isMovable(stage) && isPlain(stage) && stage.reduceAxes.length === 0,
    (_, stage) => stage.computeInline(),
  ],
  computeRoot: [1, ({ record }) => attachPointOf(record), (_, stage) => stage.computeRoot()],
  setScope: [1, isInner, (s, stage) => stage.setScope(s.scope())],
  doubleBuffer: [1, isInner, (_, stage) => stage.doubleBuffer()],
  pipeline: [1, isInner, (s, stage) => stage.pipeline(s.dice.int(2, 4))],
  swizzle: [2, isInner, (s, stage) => stage.swizzle(s.dice.pick([1, 1, 2, 4]))],
  storageAlign: [
    2,
    (stage) => isInner(stage) && stage.axes.length > 1 && !stage.record.layout,
    (s, stage) => {
      const factor = s.dice.pick([2, 4, 8, 32]);
      stage.storageAlign(s.dice.pick(stage.axes.slice(0, -1)), factor, s.dice.int(0, factor - 1));
    },
  ],
  transformLayout: [
    2,
    (stage) => isInner(stage) && stage.axes.length > 0 && !stage.record.layout && stage.record.alignments.size === 0,
    (s, stage) =>
      stage.transformLayout((...axes) => {
        const { dice } = s;
        const cut = (axis, by) => (dice.chance(0.4) ? [axis.floorDiv(by), axis.floorMod(by)] : [axis]);
        const [first, ...others] = dice.shuffle(axes.flatMap((axis) => cut(axis, dice.pick([2, 3, 4, 8]))));
        const joins = others[0]?.op === 'floorMod' && dice.chance(0.3);
        return joins ? [first.mul(others[0].b).add(others[0]), ...others.slice(1)] : first ? [first, ...others] : [];
      }),
  ],
  cacheRead: [
    4,
    () => true,
    (s, stage) => {
      const isPlaced = ({ op }) => s.schedule.stages.some(({ record }) => record.op === op && attachPointOf(record));
      const tensor = s.choose(tensorsRead(stage.record), (each) => each.op.kind !== 'previous' && !isPlaced(each));
      if (!tensor) return;
      const others = s.dice.chance(0.2)
        ? s.schedule.stages.filter((other) => other !== stage && tensorsRead(other.record).includes(tensor))
        : [];
      s.place(s.schedule.cacheRead(tensor, s.scope(), [stage, ...others]));
    },
  ],
  cacheWrite: [2, isPlain, (s, stage) => !s.hosts(stage) && s.place(s.schedule.cacheWrite(tensorOf(stage), s.scope()))],
  cacheExpression: [
    2,
    (stage, s) => !s.hosts(stage),
    (s, stage) => {
      const part = s.choose(
        unconditionalParts(stage.record.definition),
        ({ touchesMemory, vars }) => touchesMemory && vars.every(({ kind }) => kind !== 'value'),
      );
      const axes = [...stage.axes, ...stage.reduceAxes].filter(
        (axis) => part?.vars.includes(axis) || s.dice.chance(0.1),
      );
      if (part)
        s.place(
          s.schedule.cacheExpression(
            tensorOf(stage),
            part,
            s.dice.chance(0.7) ? axes : s.dice.shuffle(axes),
            s.scope(),
          ),
        );
    },
  ],
  rfactor: [
    3,
    (stage) => stage.reduceAxes.length > 0 && isPlain(stage),
    (s, stage) => {
      const axis = s.loop(stage, ['reduce']);
      if (!axis || s.hosts(stage)) return;
      s.place(s.schedule.rfactor(tensorOf(stage), s.dice.chance(0.3) ? axis : s.dice.pick(stage.split(axis, s.by()))));
    },
  ],
  tensorize: [
    30,
    (stage) => intrinsicFor(stage) && evenLoops(stage).every(Boolean),
    (_, stage) => {
      if (!intrinsicFor(stage) || !evenLoops(stage).every(Boolean)) return;
      const inner = evenLoops(stage).map((axis) => stage.split(axis, { factor: 2 })[1]);
      stage.reorder(...stage.loops.filter((axis) => !inner.includes(axis)), ...inner);
      stage.tensorize(inner[0], intrinsicFor(stage));
    },
  ],
};

export const FOREIGN = {
  wasm: ['bind', 'virtualThreads', 'tensorize', 'launchEach'],
  cuda: ['parallel'],
  webgpu: ['parallel', 'tensorize'],
};

/** The primitives that a trace names. `tile` is recorded as its splits and its reorder. */
export const primitivesOf = (target) =>
  Object.keys(MOVES).filter((name) => !['tile', 'virtualThreads'].includes(name) && !FOREIGN[target].includes(name));
