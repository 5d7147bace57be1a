import { useEffect, useLayoutEffect, useMemo, useReducer, useRef, useState } from 'preact/hooks';
import type { Sizes } from '../../report/explorer-data.ts';
import type { UserProgram } from '../program.ts';
import type { Job } from '../protocol.ts';
import { Compiler } from './compiler.ts';
import { type Outcome, outcomeAfter } from './outcome.ts';

const TYPING_PAUSE_MS = 300;

export interface Compilation {
  readonly outcome: Outcome;
  /** The members of `te`, `topi` and `tags`. */
  readonly names: Readonly<Record<string, readonly string[]>>;
  readonly ask: (task: Job['task']) => void;
  readonly stop: () => void;
  /** Forgets the program before. With `isPrivate`, nothing that an earlier program left behind can see the next. */
  readonly reset: (isPrivate: boolean) => void;
}

function save(name: string, zip: Blob): void {
  const href = URL.createObjectURL(zip);
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Builds `program` after each change, unless it is held. */
export function useCompiler(program: UserProgram, sizes: Sizes, isHeld: boolean): Compilation {
  const [outcome, change] = useReducer(outcomeAfter, {});
  const [names, setNames] = useState({});
  const version = useRef(0);
  const timer = useRef<ReturnType<typeof setTimeout>>(undefined);
  const latest = useRef<Job | undefined>(undefined);
  const compiler = useMemo(
    () =>
      new Compiler((report, job) => {
        if (report.kind === 'ready') setNames(report.names);
        if (report.kind === 'packed') save(report.name, report.zip);
        // A build serves every job of its version, and the worker tells of it only once.
        const isOfBuild = report.kind === 'built' || report.kind === 'defined';
        const isWanted = isOfBuild ? job.version === version.current : job === latest.current;
        if (isWanted || (report.kind === 'busy' && latest.current)) change(report);
      }),
    [],
  );
  const cancel = (): void => {
    clearTimeout(timer.current);
    latest.current = undefined;
  };
  const request = (task: Job['task'], delay: number): void => {
    cancel();
    const job = { task, program, sizes, version: version.current };
    latest.current = job;
    timer.current = setTimeout(() => compiler.request(job), delay);
  };

  useLayoutEffect(() => {
    version.current++;
    if (isHeld) return cancel();
    change({ kind: 'edited' });
    request('build', outcome.data || outcome.problem || outcome.doing ? TYPING_PAUSE_MS : 0);
  }, [program, isHeld]);
  useEffect(() => {
    if (isHeld || sizes.size === 0) return;
    change({ kind: 'resized' });
    request('build', TYPING_PAUSE_MS);
  }, [sizes]);

  return {
    outcome,
    names,
    ask(task) {
      change({ kind: 'asked' });
      request(task, 0);
    },
    stop() {
      cancel();
      compiler.stop();
      change({ kind: 'stopped' });
    },
    reset(isPrivate) {
      cancel();
      if (isPrivate) compiler.stop();
      change({ kind: 'opened' });
    },
  };
}
