import { assembleGroup } from '../fuse/assembly/assemble.ts';
import { fingerprint } from '../fuse/assembly/fingerprint.ts';
import { describeFusion, describeGroup } from '../fuse/describe.ts';
import { fuse } from '../fuse/fuse.ts';
import { kernelNameOf } from '../fuse/kernel-name.ts';
import type { CountedGroup } from '../fuse/report.ts';
import { verifyStores } from '../fuse/verify.ts';
import type { Graph } from '../graph/graph.ts';
import { limitRequirements } from '../ir/arith/index-range.ts';
import type { Requirement } from '../ir/requirement.ts';
import { postOrder } from '../ir/traverse.ts';
import { verifying } from '../ir/verify/violation.ts';
import { oversizedRegions } from '../schedule/analysis/oversized-regions.ts';
import { type KnobSetting, rulesAfter, type Scheduled, scheduleToFit } from '../schedule/rule.ts';
import type { Schedule } from '../schedule/schedule.ts';
import { digestOf } from '../support/digest.ts';
import { quote } from '../support/errors.ts';
import { uniqueNames } from '../support/names.ts';
import { warn } from '../support/warnings.ts';
import type { Target } from '../target/backend.ts';
import { type Compute, producersOf } from '../te/definition.ts';
import type { AssembledGroup } from '../te/group.ts';
import { withoutIds } from '../te/structure.ts';
import type { Tensor } from '../te/tensor.ts';
import { verifyAssembledGroup } from '../te/verify-group.ts';
import { eitherGroup, type LoweredGroup, lowerGroup, type PassListener, stepsOf } from './kernels.ts';
import type { Step } from './link.ts';

/** A distinct group, and the choices that its rule offers. */
export interface Tunable {
  /** A hash of its structure. */
  readonly key: string;
  /** The first group that has it. */
  readonly group: number;
  readonly rule: string;
  readonly knobs: readonly KnobSetting[];
}

export interface KnownGroup {
  readonly tunable: Tunable;
  readonly lowered: LoweredGroup;
  readonly parameters: readonly Tensor[];
}

export interface GroupOptions {
  readonly fuse?: boolean;
  readonly knobs?: (key: string) => Readonly<Record<string, number>> | undefined;
  readonly onPass?: PassListener;
  /** Makes a group's name distinct among all those of a build. */
  readonly nameFor?: (group: { readonly name: string }) => string;
  /** The groups that earlier parts of the build have lowered, by their structure. */
  readonly known?: Map<string, KnownGroup>;
  readonly onProgress?: (done: number, total: number) => void;
}

export interface LoweredGroups {
  readonly steps: readonly Step[];
  /** That each stored tensor has fewer than 2³¹ elements. One that is never stored may have more. */
  readonly requirements: readonly Requirement[];
  readonly groups: readonly CountedGroup[];
  readonly tunables: readonly Tunable[];
}

export const storageRequirements = (tensors: readonly Tensor[]): Requirement[] =>
  [...new Set(tensors)].flatMap(({ name, shape }) => limitRequirements(quote(name), shape));

const KEY_LENGTH = 24;

const digest = (text: string): string => digestOf(new TextEncoder().encode(text), KEY_LENGTH);

/** Schedules a group by the first rule that fits, and by the next one too if that is better for some sizes. */
function lowerByRules(
  assembled: AssembledGroup,
  name: string,
  target: Target,
  chosen: Readonly<Record<string, number>> | undefined,
  onPass: PassListener | undefined,
): Pick<Scheduled, 'rule' | 'knobs'> & { readonly lowered: LoweredGroup } {
  const subject = `the group ${quote(name)}`;
  verifying('assemble', subject, () => verifyAssembledGroup(assembled));
  const lowerAs =
    (kernel: string) =>
    ({ rule, schedule, group }: Scheduled): LoweredGroup => {
      if (group !== assembled) verifying(`${rule} rule`, subject, () => verifyAssembledGroup(group));
      return lowerGroup(kernel, schedule, group.outputs, target, onPass);
    };
  const { scheduled, lowered } = scheduleToFit(target.rules, assembled, lowerAs(name), chosen);
  const { rule, knobs, unless } = scheduled;
  if (!unless) return { rule, knobs, lowered };
  const other = scheduleToFit(rulesAfter(target.rules, rule), assembled, lowerAs(`${name}_other`), chosen);
  return { rule, knobs, lowered: eitherGroup(unless, other.lowered, lowered) };
}

/** Fuses the graph, and schedules each group by the target's rules. Groups of one structure are lowered once. */
export function automaticGroups(graph: Graph, target: Target, options: GroupOptions): LoweredGroups {
  const fusion = fuse(graph, target.limits, options.fuse);
  const names = fusion.groups
    .map(({ plan }) => ({ name: kernelNameOf(plan.members) }))
    .map(options.nameFor ?? uniqueNames());
  const { known = new Map<string, KnownGroup>() } = options;
  const tunables: Tunable[] = [];
  const rules: string[] = [];
  const stored = fusion.groups.flatMap(({ results }) => results.map(({ into }) => into));
  const requirements = storageRequirements(stored);
  verifying('fuse', 'the groups', () => verifyStores(fusion.groups));
  const steps = fusion.groups.flatMap((group, index) => {
    const { group: assembled, parameters } = assembleGroup(group);
    const structure = fingerprint(assembled);
    let first = known.get(digest(structure));
    if (!first) {
      const key = digest(withoutIds(structure));
      const { rule, knobs, lowered } = lowerByRules(
        assembled,
        names[index],
        target,
        options.knobs?.(key),
        options.onPass,
      );
      first = { tunable: { key, group: index, rule, knobs }, lowered, parameters: [...parameters.keys()] };
      known.set(digest(structure), first);
      tunables.push(first.tunable);
    }
    rules.push(first.tunable.rule);
    options.onProgress?.(index + 1, fusion.groups.length);
    const actual = [...parameters.values()].map(fusion.memoryOf);
    const argumentOf = new Map(first.parameters.map((parameter, i) => [parameter, actual[i]]));
    // A rule may bring constants of its own.
    return stepsOf(first.lowered, index, (tensor) => argumentOf.get(tensor) ?? tensor);
  });
  return {
    steps,
    requirements,
    groups: describeFusion(fusion, names, rules),
    tunables,
  };
}

/** A hand schedule is one group, and nothing is done to it but lowering. `memoryOf` gives the memory of its tensors. */
export function scheduledGroup(
  schedule: Schedule,
  memoryOf: (tensor: Tensor) => Tensor,
  target: Target,
  { onPass, nameFor = uniqueNames() }: GroupOptions,
): LoweredGroups {
  const name = nameFor({ name: 'scheduled' });
  const requirements = storageRequirements(schedule.outputs);
  const warnings = new Set<string>();
  const watch: PassListener = (pass, kernel, nest) => {
    for (const message of pass === 'lower' ? oversizedRegions(nest) : []) warnings.add(message);
    onPass?.(pass, kernel, nest);
  };
  const lowered = lowerGroup(name, schedule, new Map(), target, watch);
  for (const message of lowered.kernels.flatMap(({ body }) => target.shortfalls?.(body) ?? [])) warnings.add(message);
  for (const message of warnings) warn(message);
  return {
    steps: stepsOf(lowered, 0, memoryOf),
    requirements,
    groups: [describeGroup(name, 'hand', stagesIn(schedule), schedule.outputs)],
    tunables: [],
  };
}

/** The user's stages that a schedule covers, producers first. */
export function stagesIn({ outputs, inputs }: Schedule): Compute[] {
  const outside = producersOf(inputs);
  return postOrder(producersOf(outputs), (stage) => producersOf(stage.inputs).filter((op) => !outside.includes(op)));
}
