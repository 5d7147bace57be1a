import type { Tensors } from '../../runtime/model.ts';
import { firstDifference } from '../../tune/compare.ts';
import { median } from '../../tune/timing.ts';

/** One runtime with one model loaded, and its inputs at hand. */
export interface Runner {
  /** What is timed: a whole run, with its copies in and out. */
  run(): Promise<unknown>;
  outputs(): Promise<Tensors>;
  dispose(): Promise<void>;
}

export interface Timing {
  readonly ms: number;
  /** Its time over the first runner's: the median of the ratios of the laps. */
  readonly ratio: number;
}

/** ONNX Runtime's sigmoid gives 0 where the answer is about this small. */
const PEER_ERROR = 1e-6;
const LAP_MS = 60;
const LAP_RUNS = 3;

async function lap(runner: Runner): Promise<number> {
  const times: number[] = [];
  for (let total = 0; times.length < LAP_RUNS || total < LAP_MS; total += times[times.length - 1]) {
    const start = performance.now();
    await runner.run();
    times.push(performance.now() - start);
  }
  return median(times);
}

/** Checks that all the runners agree with the first, then times them in turns. The first lap only warms them up. */
export async function race(
  runners: ReadonlyMap<string, Runner>,
  laps: number,
  threads: number,
): Promise<Map<string, Timing>> {
  const [[firstName, first], ...others] = runners;
  const expected = await first.outputs();
  for (const [name, runner] of others) {
    const difference = firstDifference(await runner.outputs(), expected, PEER_ERROR);
    if (difference) throw new Error(`${name} disagrees with ${firstName}: ${difference}`);
  }
  const times = [...runners].map((): number[] => []);
  for (let turn = 0; turn <= laps; turn++) {
    for (const [i, runner] of [...runners.values()].entries()) {
      if (threads > 1) await new Promise((resolve) => setTimeout(resolve, 100)); // until the last runner's threads have stopped spinning
      const ms = await lap(runner);
      if (turn > 0) times[i].push(ms);
    }
  }
  const timing = (own: number[]): Timing => ({
    ms: median(own),
    ratio: median(own.map((ms, turn) => ms / times[0][turn])),
  });
  return new Map([...runners.keys()].map((name, i) => [name, timing(times[i])]));
}
