import fc from 'fast-check';
import { checkOnEmulator, checkOnWasm, Tally } from './differential.ts';
import { fuzz } from './fuzz.ts';

const { FUZZ_RUNS } = process.env;

/** How many trials go into one `model.cu`. */
const BATCH = 20;
/** A trial on the emulator takes several times as long, so FUZZ_RUNS asks for this many times fewer. */
const EMULATOR_SHARE = 10;

const seed = fc.noShrink(fc.noBias(fc.nat()));

/** Seeds for the steps of a generator. Shrinking drops some. */
const seeds = (minLength, maxLength) => fc.noBias(fc.array(seed, { minLength, maxLength, size: 'max' }));

export const scheduleCases = fc.record({ seed, stages: seeds(1, 4), steps: seeds(0, 14) });
export const graphCases = fc.record({ seed, nodes: seeds(1, 10) });

function reported(title, tally) {
  if (FUZZ_RUNS) process.stderr.write(`${title}: ${tally}\n`);
  return tally;
}

/** Checks `count` trials that `trialOf` makes from `cases`, or FUZZ_RUNS of them, and gives the tally. */
export async function campaignOnWasm(cases, trialOf, count) {
  const tally = new Tally();
  await fuzz(
    fc.asyncProperty(cases, (each) => checkOnWasm(trialOf(each, 'wasm'), tally)),
    count,
  );
  return reported(`${trialOf.name} on wasm`, tally);
}

/** The same in the emulator, a batch at a time. The failure names its trial, so it is not shrunk. */
export async function campaignOnEmulator(cases, trialOf, count) {
  const tally = new Tally();
  const batches = fc.noShrink(fc.tuple(fc.array(cases, { minLength: BATCH, maxLength: BATCH }), fc.nat()));
  const check = ([batch, threadOrder]) =>
    checkOnEmulator(
      batch.map((each, i) => trialOf(each, 'cuda', `p${i}`)),
      tally,
      threadOrder,
    );
  await fuzz(fc.asyncProperty(batches, check), count / BATCH, BATCH * EMULATOR_SHARE);
  return reported(`${trialOf.name} on the emulator`, tally);
}
