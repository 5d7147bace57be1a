import type { ExplorerData } from '../../report/explorer-data.ts';
import type { Problem, Report, Run } from '../protocol.ts';

/** All that the worker has told of the program. What is out of date stays until something replaces it, so nothing flickers. */
export interface Outcome {
  readonly doing?: string;
  readonly isStopped?: boolean;
  readonly problem?: Problem;
  readonly printed?: readonly string[];
  readonly warnings?: readonly Problem[];
  /** Of the last build that worked. */
  readonly data?: ExplorerData;
  /** Whether `data` is of the program as it is now. */
  readonly isBuilt?: boolean;
  /** Whether a build has failed, or was stopped, since that of `data`. */
  readonly isStale?: boolean;
  readonly run?: Run;
  /** Whether `run` is of the program and the sizes as they are now. */
  readonly hasRun?: boolean;
  readonly check?: { readonly difference?: string };
  readonly saved?: string;
}

export type Change = Report | { readonly kind: 'opened' | 'edited' | 'asked' | 'resized' | 'stopped' };

export function outcomeAfter(outcome: Outcome, change: Change): Outcome {
  const started = { ...outcome, doing: 'Waiting', isStopped: false, problem: undefined, saved: undefined };
  switch (change.kind) {
    case 'opened':
      return {};
    case 'edited':
      return { ...started, isBuilt: false, hasRun: false };
    case 'resized':
      return { ...started, hasRun: false };
    case 'asked':
      return started;
    case 'stopped':
      return { ...outcome, doing: undefined, isStopped: true, isStale: !outcome.isBuilt };
    case 'busy':
      return { ...outcome, doing: change.doing };
    case 'defined':
      return { ...outcome, printed: change.printed };
    case 'built':
      return { ...outcome, data: change.data, warnings: change.warnings, isBuilt: true, isStale: false };
    case 'ran':
      return { ...outcome, run: change.run, hasRun: true, check: undefined };
    case 'checked':
      return { ...outcome, check: change };
    case 'packed':
      return { ...outcome, saved: change.name };
    case 'failed':
      return { ...outcome, problem: change.problem, ...(!outcome.isBuilt && { isStale: true, warnings: [] }) };
    case 'done':
      return { ...outcome, doing: undefined, run: outcome.hasRun ? outcome.run : undefined };
    default:
      return outcome;
  }
}
