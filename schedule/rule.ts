import type { Expr } from '../ir/expr.ts';
import { TopiError } from '../support/errors.ts';
import type { Compute } from '../te/definition.ts';
import type { AssembledGroup } from '../te/group.ts';
import { createSchedule, type Schedule } from './schedule.ts';
import type { Stage } from './stage.ts';

/** Declares a tunable choice, like AutoTVM's `define_knob`. Gives the tuned value, or else `usual`. */
export type Knob = (name: string, usual: number, candidates: readonly number[]) => number;

/** A schedule for an equivalent group, which reads the same inputs and fills the same destinations with other stages. */
export interface Rewritten {
  readonly group: AssembledGroup;
  readonly schedule: Schedule;
  /** A condition on sizes under which the next rule that fits is faster. Both are compiled, and each run takes one. */
  readonly unless?: Expr;
}

/** A default schedule for the groups of one structure, like a rule of TVM's DLight. */
export interface Rule {
  readonly name: string;
  /** Gives nothing for a group of another structure. */
  readonly apply: (group: AssembledGroup, knob: Knob) => Schedule | Rewritten | undefined;
}

/** A schedule of plain loops, for a rule to start from. */
export const scheduleFor = (group: AssembledGroup): Schedule => createSchedule([...group.outputs.keys()]);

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
  group: AssembledGroup,
  chosen: Readonly<Record<string, number>> = {},
): Scheduled {
  for (const rule of rules) {
    const knobs = new Map<string, KnobSetting>();
    const result = rule.apply(group, (name, usual, candidates) => {
      const value = Object.hasOwn(chosen, name) && candidates.includes(chosen[name]) ? chosen[name] : usual;
      knobs.set(name, { name, value, candidates });
      return value;
    });
    if (!result) continue;
    const rewritten = 'group' in result ? result : { group, schedule: result };
    return { ...rewritten, rule: rule.name, knobs: [...knobs.values()] };
  }
  throw new Error('the last rule of a target must fit every group');
}

export const rulesAfter = (rules: readonly Rule[], rule: string | undefined): Rule[] =>
  rules.slice(rules.findIndex(({ name }) => name === rule) + 1);

/** What a pass throws when a nest needs more memory or threads than the target has. */
export class TooLarge extends TopiError {
  /** How many times the limit it needs. */
  readonly excess: number;

  constructor(message: string, excess: number) {
    super('schedule', message);
    this.excess = excess;
  }
}

type Choices = Readonly<Record<string, number>>;

/** Each way to move one knob that was not `chosen` to a neighbouring value. */
function neighboursOf(knobs: readonly KnobSetting[], chosen: Choices): Choices[] {
  const current = Object.fromEntries(knobs.map(({ name, value }) => [name, value]));
  return knobs.flatMap(({ name, value, candidates }) => {
    const around = [candidates.findLast((other) => other < value), candidates.find((other) => other > value)];
    return Object.hasOwn(chosen, name)
      ? []
      : around.flatMap((other) => (other === undefined ? [] : [{ ...current, [name]: other }]));
  });
}

/**
 * Schedules `group` and lowers it. Only lowering shows how much memory a schedule needs. If that is too much, a hill
 * climb over the knobs reduces it, and if that stalls the next rule is tried.
 */
export function scheduleToFit<Lowered>(
  rules: readonly Rule[],
  group: AssembledGroup,
  lower: (scheduled: Scheduled) => Lowered,
  chosen: Choices = {},
): { readonly scheduled: Scheduled; readonly lowered: Lowered } {
  let best: { scheduled: Scheduled; error: TooLarge } | undefined;
  for (let pending = [chosen], before = best; pending.length > 0; before = best) {
    for (const choices of pending) {
      const scheduled = applyRules(rules, group, choices);
      try {
        return { scheduled, lowered: lower(scheduled) };
      } catch (error) {
        if (!(error instanceof TooLarge)) throw error;
        if (error.excess < (best?.error.excess ?? Infinity)) best = { scheduled, error };
      }
    }
    pending = best && best !== before ? neighboursOf(best.scheduled.knobs, chosen) : [];
  }
  const later = rulesAfter(rules, best?.scheduled.rule);
  // Choices that do not fit are refused, so that the tuner does not time something else under their name.
  if (later.length === 0 || Object.keys(chosen).length > 0) throw best?.error;
  return scheduleToFit(later, group, lower);
}
