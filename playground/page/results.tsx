import { sizesText, timeText } from '../../report/page/measures.ts';
import { counted } from '../../support/errors.ts';
import type { TargetName } from '../../target/backends.ts';
import type { Problem, Run } from '../protocol.ts';
import type { Outcome } from './outcome.ts';

const MAX_NAMED = 4;
const HOW_TO_USE: Readonly<Record<TargetName, string>> = {
  wasm: "const model = await (await import('./model.mjs')).load()",
  webgpu: "const model = await (await import('./model.mjs')).load()",
  cuda: 'nvcc -O2 -arch=native -c model.cu',
};

interface Props {
  readonly outcome: Outcome;
  readonly target: TargetName;
  readonly onRun: () => void;
  readonly onStop: () => void;
  readonly onGoTo: (problem: Problem) => void;
}

function statusOf({ doing, isStopped, problem, isBuilt, data, hasRun }: Outcome): string {
  if (doing) return `${doing}…`;
  if (isStopped) return 'Stopped. Edit the program, or press Run.';
  if (!isBuilt || !data) return problem ? 'Not built' : '';
  const built = `Built ${counted(data.kernels.length, 'kernel')}`;
  return hasRun || problem ? built : `${built}. Press Run to check and time it.`;
}

function Ran({ run: { outputs, random, profile }, check }: { readonly run: Run; readonly check: Outcome['check'] }) {
  const named = random.length > MAX_NAMED ? counted(random.length, 'input') : random.join(', ');
  const sizes = sizesText(profile?.sizes ?? []);
  return (
    <>
      <p class="verdict">
        {!check && <b>Not checked yet</b>}
        {check && !check.difference && <b class="good">✓ Agrees with the reference evaluator</b>}
        {check?.difference && <b class="bad">✗ Differs from the reference evaluator: {check.difference}</b>}
        {profile && (
          <span>
            {timeText(profile.times.reduce((a, b) => a + b, 0))} a run{sizes && ` at ${sizes}`}
          </span>
        )}
      </p>
      <dl class="outputs">
        {outputs.map(({ name, type, values }) => (
          <div key={name}>
            <dt>
              <b>{name}</b> <code>{type}</code>
            </dt>
            <dd>
              <code>{values}</code>
            </dd>
          </div>
        ))}
      </dl>
      <p class="aside">
        {random.length > 0 && `With random values for ${named}. `}
        {!profile && 'Not timed: CUDA is interpreted here, thread by thread, and WebGPU needs timestamp queries.'}
      </p>
    </>
  );
}

/** What became of the program: errors, warnings, what it printed, and its outputs. */
export function Results({ outcome, target, onRun, onStop, onGoTo }: Props) {
  const { doing, problem, warnings = [], printed = [], run, hasRun, check, saved } = outcome;
  const note = (kind: 'error' | 'warning', each: Problem) => (
    <div class={`problem ${kind}`} role={kind === 'error' ? 'alert' : undefined}>
      {each.line && (
        <button type="button" class="link" onClick={() => onGoTo(each)}>
          Line {each.line}
        </button>
      )}
      <pre>{each.message}</pre>
    </div>
  );
  return (
    <section class="results" aria-label="Results" aria-busy={doing !== undefined}>
      <header>
        <button type="button" class="primary" title="Ctrl+Enter" onClick={onRun}>
          Run
        </button>
        <button type="button" disabled={!doing} onClick={onStop}>
          Stop
        </button>
        <p class="status">{statusOf(outcome)}</p>
      </header>
      <div class="told">
        {problem && note('error', problem)}
        {saved && (
          <p class="saved">
            Saved <b>{saved}</b>. Unpack it, and then: <code>{HOW_TO_USE[target]}</code>
          </p>
        )}
        {warnings.map((each) => note('warning', each))}
        {run && !problem && (
          <div class={hasRun ? 'ran' : 'ran stale'}>
            <Ran run={run} check={check} />
          </div>
        )}
        {printed.length > 0 && <pre class="printed">{printed.join('\n')}</pre>}
      </div>
    </section>
  );
}
