import fc from 'fast-check';

const { FUZZ_RUNS, FUZZ_SEED } = process.env;

if (FUZZ_RUNS) import.meta.jest.setTimeout(2 ** 31 - 1);

/**
 * Checks a property on `runs` cases from a fixed seed, or on FUZZ_RUNS cases from a fresh one.
 * A failure prints its seed, and FUZZ_SEED replays it.
 */
export function fuzz(property, runs) {
  const seed = FUZZ_SEED ? Number(FUZZ_SEED) : FUZZ_RUNS ? Date.now() % 2 ** 31 : 1;
  return fc.assert(property, { seed, numRuns: Number(FUZZ_RUNS ?? runs), includeErrorInReport: true });
}
