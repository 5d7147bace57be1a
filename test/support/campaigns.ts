import { TopiError } from '../../index.ts';
import { sendWarningsTo } from '../../support/warnings.ts';
import { batchesOf, batchNumber, findingText, KINDS, seedsFrom, seedsOf, shrink } from './cases.ts';
import { checkTogether, checkTrial } from './differential.ts';
import { checkControl, controlTrial } from './random-control.ts';
import { graphTrial } from './random-graphs.ts';
import { scheduleTrial } from './random-schedules.ts';
import { Tally } from './tally.ts';

// Random programs are full of what is legal but probably not meant.
sendWarningsTo(() => {});

/** A schedule's case defines a stage with its first step and with every fifth, and schedules with the others. */
const STAGE_EVERY = 5;

export function trialOf(given) {
  const { seed, steps } = seedsOf(given);
  const seeds = (test = () => true) => steps.filter(test).map((step) => step.seed);
  const target = given.kind.startsWith('emulat') ? 'cuda' : given.kind.startsWith('webgpu') ? 'webgpu' : 'wasm';
  if (given.kind.endsWith('control')) return controlTrial({ seed, steps: seeds() }, target);
  if (!given.kind.endsWith('schedules')) return graphTrial({ seed, steps: seeds() }, target);
  const isStage = ({ position }, i) => i === 0 || position % STAGE_EVERY === 0;
  return scheduleTrial(
    { seed, stages: seeds(isStage), steps: seeds((step, i) => !isStage(step, i)) },
    target,
    `p${given.seed}`,
  );
}

export const describeTrial = ({ description, options, onnx }) =>
  `${description}\n${JSON.stringify(options)}${onnx ? ', from ONNX' : ''}`;

/** The findings of a batch of cases: `{ case, message, description }` for each that fails. */
export async function findingsOf(cases, tally = new Tally()) {
  const trials = [];
  try {
    trials.push(...cases.map(trialOf));
    if (KINDS[cases[0].kind].batch > 1) await checkTogether(trials, tally, batchNumber(cases[0]));
    else await (cases[0].kind.endsWith('control') ? checkControl : checkTrial)(trials[0], tally);
    return [];
  } catch (error) {
    // A crash does not say whose kernel it was.
    const alone = [];
    for (const each of cases.length > 1 ? cases : []) alone.push(...(await findingsOf([each])));
    if (alone.length > 0) return alone;
    const cause = error.cause ?? error;
    const isPlain = cause instanceof TopiError || cause.code === 'ERR_ASSERTION';
    const frames = isPlain ? [] : (cause.stack?.match(/^\s+at .*/gm) ?? []).slice(0, 5);
    const description = trials[0] ? describeTrial(trials[0]) : 'in the generator';
    return [{ case: cases[0], message: [error.message, ...frames].join('\n'), description }];
  }
}

/** Checks the cases of a kind with the first `count` seeds and `more`, and gives the tally. Throws a finding, shrunk. */
export async function campaign(kind, count, more = []) {
  const tally = new Tally();
  for (const cases of batchesOf(kind, [...seedsFrom(0, count), ...more])) {
    const [finding] = await findingsOf(cases, tally);
    if (finding) throw new Error(findingText(await shrink(finding, async (each) => (await findingsOf([each]))[0])));
  }
  return tally;
}
