import type { Compute } from '../te/definition.ts';
import type { Kernel } from '../te/kernel.ts';
import { createSchedule, type Schedule } from './schedule.ts';
import type { Stage } from './stage.ts';

/** Declares a choice that the tuner may make otherwise, and gives the value to use. */
export type Knob = (name: string, usual: number, candidates: readonly number[]) => number;

/** A schedule for an equivalent kernel, which reads the same inputs and fills the same destinations with other stages. */
export interface Rewritten {
  readonly kernel: Kernel;
  readonly schedule: Schedule;
}

/** A way to schedule the kernels of one structure. */
export interface Rule {
  readonly name: string;
  /** Gives nothing for a kernel of another structure. */
  readonly apply: (kernel: Kernel, knob: Knob) => Schedule | Rewritten | undefined;
}

/** A schedule of plain loops, for a rule to start from. */
export const scheduleFor = (kernel: Kernel): Schedule => createSchedule([...kernel.outputs.keys()]);

export const stageOf = (schedule: Schedule, compute: Compute): Stage => schedule.stage(compute.outputs[0]);

export interface KnobSetting {
  readonly name: string;
  readonly value: number;
  readonly candidates: readonly number[];
}

export interface Scheduled extends Rewritten {
  readonly rule: string;
  readonly knobs: readonly KnobSetting[];
}

/** Applies the first rule that fits. A chosen value that the rule no longer offers is passed over. */
export function applyRules(
  rules: readonly Rule[],
  kernel: Kernel,
  chosen: Readonly<Record<string, number>> = {},
): Scheduled {
  for (const rule of rules) {
    const knobs = new Map<string, KnobSetting>();
    const result = rule.apply(kernel, (name, usual, candidates) => {
      const value = Object.hasOwn(chosen, name) && candidates.includes(chosen[name]) ? chosen[name] : usual;
      knobs.set(name, { name, value, candidates });
      return value;
    });
    if (!result) continue;
    const rewritten = 'kernel' in result ? result : { kernel, schedule: result };
    return { ...rewritten, rule: rule.name, knobs: [...knobs.values()] };
  }
  throw new Error('the last rule of a target must fit every kernel');
}
