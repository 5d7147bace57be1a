import { Queue } from '../../runtime/streams.ts';
import { TopiError } from '../../support/errors.ts';
import type { Description } from '../description.ts';
import type { ModelFile } from '../files.ts';
import type { Settings } from '../options.ts';
import type { Compiled, Job, Order, Reply, Step } from './protocol.ts';

interface Listeners {
  onReply(reply: Reply): void;
  onFailure(error: Error): void;
}

interface CompilingWorker {
  send(job: Job, transfer: ArrayBuffer[]): void;
  /** Whether the worker keeps the process from ending. */
  keepAlive?(isBusy: boolean): void;
  stop(): void;
}

export type StartWorker = (listeners: Listeners) => Promise<CompilingWorker>;

/** An idle worker waits this long for the next model, and then gives its memory back. */
const IDLE_MS = 10_000;

type Audience = Pick<Settings, 'onProgress' | 'warn'>;

/** The compiler, in one worker that all sessions share. It is started by the first job, and takes one at a time. */
export class Compiler {
  readonly #start: StartWorker;
  readonly #jobs = new Queue();
  #worker: CompilingWorker | undefined;
  /** Those of the present job. */
  #listeners: Listeners | undefined;
  #idle: ReturnType<typeof setTimeout> | undefined;

  constructor(start: StartWorker) {
    this.#start = start;
  }

  describe(model: ModelFile, audience: Audience): Promise<Description> {
    return this.#jobs.add(() => this.#run(model, [], undefined, audience)) as Promise<Description>;
  }

  compile(model: ModelFile, dataFiles: readonly ModelFile[], order: Order, audience: Audience): Promise<Compiled> {
    return this.#jobs.add(() => this.#run(model, dataFiles, order, audience)) as Promise<Compiled>;
  }

  async #run(
    file: ModelFile,
    others: readonly ModelFile[],
    order: Order | undefined,
    { onProgress, warn }: Audience,
  ): Promise<unknown> {
    const { name } = file;
    let last: Step = { phase: 'reading', done: 0, total: 0 };
    const report = (step: Step): void => {
      last = step;
      // In a task of its own, so that a listener that throws cannot leave the worker with half a job.
      if (onProgress) queueMicrotask(() => onProgress({ model: name, ...step }));
    };
    const lost = (cause: Error): TopiError => {
      const advice = 'build the model ahead with topi-build instead';
      return new TopiError('environment', `${name}: the compiler's worker failed: ${cause.message}; ${advice}`, {
        cause,
      });
    };
    clearTimeout(this.#idle);
    report(last);
    try {
      const copies = await Promise.all([file, ...others].map((each) => each.copy()));
      const worker = await this.#started().catch((cause) => Promise.reject(lost(cause)));
      return await new Promise((resolve, reject) => {
        const onReply = (reply: Reply): void => {
          if (reply.kind === 'step') report(reply.step);
          else if (reply.kind === 'warning') warn(`${name}: ${reply.message}`);
          else if (reply.kind === 'result') resolve(reply.result);
          else if (reply.code) reject(new TopiError(reply.code, `${name}: ${reply.message}`));
          else {
            this.#stop(); // after a fault of its own, the compiler may be in any state
            reject(new Error(`${name}: ${reply.message}`, { cause: reply.stack }));
          }
        };
        this.#listeners = { onReply, onFailure: (cause) => reject(lost(cause)) };
        const [model, ...dataFiles] = copies;
        worker.keepAlive?.(true);
        worker.send(
          { model, dataFiles, order },
          copies.map(({ buffer }) => buffer as ArrayBuffer),
        );
      });
    } finally {
      report({ ...last, phase: 'done' });
      this.#rest();
    }
  }

  async #started(): Promise<CompilingWorker> {
    if (this.#worker) return this.#worker;
    const worker = await this.#start({
      onReply: (reply) => this.#listeners?.onReply(reply),
      onFailure: (error) => {
        if (worker !== this.#worker) return;
        this.#stop();
        this.#listeners?.onFailure(error);
      },
    });
    this.#worker = worker;
    return worker;
  }

  #rest(): void {
    this.#listeners = undefined;
    this.#worker?.keepAlive?.(false);
    this.#idle = setTimeout(() => this.#stop(), IDLE_MS);
    this.#idle.unref?.();
  }

  #stop(): void {
    this.#worker?.stop();
    this.#worker = undefined;
  }
}
