// Runs campaigns from fresh seeds, on every core. docs/testing.md has the flags.

import { randomInt } from 'node:crypto';
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { batchesOf, findingText, KINDS, parseCase, seedsFrom, shrink } from '../support/cases.ts';
import { Tally } from '../support/tally.ts';
import { Checker } from './checker.ts';

const DEFAULT_COUNTS = {
  wasm: 1000,
  emulator: 100,
  control: 300,
  'emulated-control': 30,
  schedules: 500,
  'emulated-schedules': 100,
};
const PROGRESS_SECONDS = 30;
/** One fault can fail many cases, and shrinking them all would tell nothing new. */
const MAX_SHRUNK = 20;

function readFlags() {
  const names = [...Object.keys(KINDS), 'seed', 'jobs', 'replay'];
  const { values } = parseArgs({ options: Object.fromEntries(names.map((name) => [name, { type: 'string' }])) });
  const whole = (name, fallback, least = 0) => {
    const text = values[name] ?? String(fallback);
    if (/^\d+$/.test(text) && Number(text) >= least) return Number(text);
    throw new Error(`--${name} takes a whole number from ${least}, not "${text}"`);
  };
  const hasCounts = Object.keys(KINDS).some((kind) => kind in values);
  return {
    counts: Object.keys(KINDS).map((kind) => [kind, whole(kind, hasCounts ? 0 : (DEFAULT_COUNTS[kind] ?? 0))]),
    seed: whole('seed', randomInt(2 ** 31)),
    jobs: whole('jobs', availableParallelism(), 1),
    replay: values.replay && parseCase(values.replay),
  };
}

async function replay(given) {
  const checker = new Checker();
  const [finding] = await checker.findingsOf([given]);
  console.log(finding ? findingText(finding) : `${await checker.describe(given)}\nThis case passes.`);
  checker.stop();
  return finding ? 1 : 0;
}

/** Gives the number of findings. */
async function run({ counts, seed, jobs }) {
  const campaigns = counts
    .filter(([, count]) => count > 0)
    .map(([kind, count]) => ({ kind, count, done: 0, tally: new Tally() }));
  // The kinds advance together, so a run that is cut short has had some of each.
  const queue = campaigns
    .flatMap((campaign) =>
      batchesOf(campaign.kind, seedsFrom(seed, campaign.count)).map((cases) => ({ campaign, cases })),
    )
    .map((batch) => ({ ...batch, share: (batch.cases[0].seed - seed) / batch.campaign.count }))
    .sort((a, b) => b.share - a.share);
  let found = 0;
  const progress = () => {
    const done = campaigns.map(({ kind, done, count }) => `${kind} ${done}/${count}`);
    console.log(`${Math.round(performance.now() / 1000)} s: ${done.join(', ')}; findings: ${found}`);
  };
  const work = async () => {
    const checker = new Checker();
    const findingOf = async (each) => (await checker.findingsOf([each]))[0];
    while (queue.length > 0) {
      const { campaign, cases } = queue.pop();
      for (const finding of await checker.findingsOf(cases, campaign.tally))
        console.log(`\nFinding: ${findingText(found++ < MAX_SHRUNK ? await shrink(finding, findingOf) : finding)}\n`);
      campaign.done += cases.length;
    }
    checker.stop();
  };

  console.log(`Seeds from ${seed} (--seed repeats them), in ${jobs === 1 ? 'one process' : `${jobs} processes`}`);
  const timer = setInterval(progress, PROGRESS_SECONDS * 1000);
  await Promise.all(Array.from({ length: jobs }, work));
  clearInterval(timer);
  for (const { kind, tally } of campaigns) console.log(`\n${kind}\n${tally}`);
  console.log();
  progress();
  return found;
}

try {
  const flags = readFlags();
  process.exitCode = (await (flags.replay ? replay(flags.replay) : run(flags))) > 0 ? 1 : 0;
} catch ({ message }) {
  console.error(message);
  process.exit(2);
}
