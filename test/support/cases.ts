import { Dice } from './dice.ts';

// A case of a campaign is `{ kind, seed, without }`: a seed gives a list of steps, less those at the positions `without`.

/** For each kind: the most steps, and how many cases go into one `model.cu`. */
export const KINDS = {
  wasm: { steps: 5, batch: 1 },
  emulator: { steps: 6, batch: 1 },
  webgpu: { steps: 6, batch: 1 },
  'webgpu-control': { steps: 5, batch: 1 },
  'webgpu-schedules': { steps: 18, batch: 1 },
  control: { steps: 5, batch: 1 },
  'emulated-control': { steps: 5, batch: 1 },
  schedules: { steps: 18, batch: 1 },
  'emulated-schedules': { steps: 18, batch: 20 },
};

/** The seed of a case's generator, and those of the steps that are left, each with its position. */
export function seedsOf({ kind, seed, without = [] }) {
  const dice = new Dice(seed);
  const [own, count] = [dice.seed(), dice.int(1, KINDS[kind].steps)];
  const steps = Array.from({ length: count }, (_, position) => ({ position, seed: dice.seed() }));
  return { seed: own, steps: steps.filter(({ position }) => !without.includes(position)) };
}

export const seedsFrom = (first, count) => Array.from({ length: count }, (_, i) => first + i);

/** The cases with these seeds, in the batches that they are checked in. */
export function batchesOf(kind, seeds) {
  const batches = new Map();
  for (const seed of seeds) {
    const key = batchNumber({ kind, seed });
    batches.set(key, [...(batches.get(key) ?? []), { kind, seed }]);
  }
  return [...batches.values()];
}

export const batchNumber = ({ kind, seed }) => Math.floor(seed / KINDS[kind].batch);

export const replayCommand = ({ kind, seed, without = [] }) =>
  `npm run fuzz -- --replay ${[kind, seed, ...without].join(':')}`;

/** The case that a replay command names. */
export function parseCase(text) {
  const [kind, ...numbers] = text.split(':');
  if (!Object.hasOwn(KINDS, kind) || numbers.length === 0 || !numbers.every((number) => /^\d+$/.test(number)))
    throw new Error(`"${text}" is not a case; give what a finding printed, such as wasm:12:0:3`);
  const [seed, ...without] = numbers.map(Number);
  return { kind, seed, without };
}

/** Drops steps from a finding's case for as long as `findingOf` the smaller case gives a finding too. */
export async function shrink(finding, findingOf) {
  const { steps } = seedsOf(finding.case);
  for (const { position } of steps.length > 1 ? steps.toReversed() : []) {
    const without = [...(finding.case.without ?? []), position].sort((a, b) => a - b);
    const smaller = await findingOf({ ...finding.case, without });
    if (smaller) return shrink(smaller, findingOf);
  }
  return finding;
}

export const findingText = (finding) => `${finding.message}\n${finding.description}\n${replayCommand(finding.case)}`;
