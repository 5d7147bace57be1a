import assert from 'node:assert/strict';
import { createSchedule, lower, replaySchedule, TopiError } from '../../index.ts';
import { postOrder } from '../../ir/traverse.ts';
import { exprsIn, producersOf, stagesOf } from '../../te/definition.ts';
import { Dice } from './dice.ts';
import { exactExpectation } from './expectations.ts';
import { INTRINSICS } from './intrinsics.ts';
import { randomDefinitions } from './random-definitions.ts';
import { randomGraph } from './random-graphs.ts';
import { FOREIGN, isBound, isInner, MOVES, Scheduler } from './random-primitives.ts';

/** Tells whether `action` was accepted. Anything but a refusal in a user's terms is an internal error. */
function attempt(action) {
  try {
    action();
    return true;
  } catch (error) {
    if (error instanceof TopiError && error.code === 'schedule') return false;
    throw error;
  }
}

function definitionText(op) {
  const { axes, reduction } = op.definition;
  const loops = (list) => list.map(({ name, extent }) => `${name} < ${extent}`).join(', ');
  return `${op.name}[${loops(axes)}]${reduction ? ` over ${loops(reduction.axes)}` : ''}: ${exprsIn(op.definition).map(String).join('; ')}`;
}

function definitionsFor(seed, stages, prefix) {
  if (seed % 5 === 0) return randomGraph(seed, stages, { prefix });
  const { graph, runs } = randomDefinitions(seed, stages, prefix);
  return { graph, expectations: () => runs.map((inputs) => exactExpectation(graph, inputs)) };
}

/** Some of the stages behind `outputs`, as the arguments of `createSchedule`. The build schedules the others. */
function partOf(outputs, dice) {
  const stages = stagesOf(outputs);
  const last = dice.pick(stages);
  if (!last) return [outputs, {}];
  const readersOf = (stage) => stages.filter(({ inputs }) => producersOf(inputs).includes(stage));
  const isPrivate = (stage) => readersOf(stage).length === 1 && !producersOf(outputs).includes(stage);
  const own = postOrder([last], ({ inputs }) => producersOf(inputs).filter((op) => isPrivate(op) && dice.chance(0.7)));
  return [last.outputs, { inputs: own.flatMap(({ inputs }) => inputs).filter(({ op }) => !own.includes(op)) }];
}

/** Random definitions, or now and then those of a few random operators, under a random schedule. */
export function scheduleTrial({ seed, stages, steps }, target, prefix = '') {
  const { graph, expectations } = definitionsFor(seed, stages, prefix);
  const all = Object.values(graph.outputs);
  const isPartial = seed % 7 === 0;
  const [outputs, options] = isPartial ? partOf(all, new Dice(seed)) : [all, {}];
  const schedule = createSchedule(outputs, options);
  const definitions = stagesOf(all).map(definitionText).join('\n');
  const gpu = target !== 'wasm';
  let refusedCalls = 0;
  const bindAll = (test) => {
    const scheduler = new Scheduler(schedule, new Dice(seed), gpu);
    for (const stage of schedule.stages.filter(
      (each) => gpu && each.record.placement === 'root' && !isBound(each) && test(each),
    )) {
      attempt(() => scheduler.spread(stage, ['threadIdx.x', 'blockIdx.x']));
    }
  };
  // With the threads bound first, what is then computed inside their loops needs barriers.
  bindAll((stage) => !isInner(stage) && seed % 3 !== 1);
  for (const stepSeed of schedule.stages.length > 0 ? steps : []) {
    const scheduler = new Scheduler(schedule, new Dice(stepSeed), gpu);
    const isOpen = ([name, [, suits]]) =>
      !FOREIGN[target].includes(name) && schedule.stages.some((stage) => suits(stage, scheduler));
    const moves = Object.fromEntries(Object.entries(MOVES).filter(isOpen));
    const [, suits, apply] = moves[scheduler.dice.weighted(moves)];
    const stage = scheduler.stage(suits);
    if (stage && !attempt(() => apply(scheduler, stage))) refusedCalls++;
  }
  bindAll(() => true);
  const trace = JSON.stringify(schedule);
  return {
    graph: { ...graph, schedule },
    expectations,
    options: { target },
    variants: target === 'webgpu' ? [{ hasFeatures: seed % 2 === 0 }] : [{ relaxed: false }, { relaxed: true }],
    interpret: seed % 4 === 0 ? (passes) => new Dice(seed).pick(passes) : undefined,
    features: {
      primitive: schedule.toJSON().steps.map(({ op }) => op),
      covers: [isPartial ? 'some stages' : 'all stages'],
      builds: refusedCalls > 0 ? [] : ['accepted with every call'],
    },
    description: `${definitions}\ntrace: ${trace}`,
    // A refused call is not in the trace, so this also shows that it changed nothing. A third of the trials do.
    verify: () =>
      seed % 3 > 0 ||
      assert.equal(
        String(lower(replaySchedule(outputs, JSON.parse(trace), Object.values(INTRINSICS), options))),
        String(lower(schedule)),
      ),
  };
}
