import fc from 'fast-check';

const { FUZZ_RUNS, FUZZ_SEED } = process.env;

if (FUZZ_RUNS) import.meta.jest.setTimeout(2 ** 31 - 1);

/**
 * Checks a property on `runs` cases from a fixed seed, or on FUZZ_RUNS / `cost` cases from a fresh one.
 * A failure prints its seed, and FUZZ_SEED replays it.
 */
export function fuzz(property, runs, cost = 1) {
  const seed = FUZZ_SEED ? Number(FUZZ_SEED) : FUZZ_RUNS ? Date.now() % 2 ** 31 : 1;
  return fc.assert(property, {
    seed,
    numRuns: FUZZ_RUNS ? Math.ceil(FUZZ_RUNS / cost) : runs,
    includeErrorInReport: true,
  });
}
