import type { Job, Report } from '../protocol.ts';

/** How long a job may go on once it has started, if a newer one waits. A new worker takes about as long to load. */
const GRACE_MS = 2000;

/** A worker that starts from a blob has the page's content security policy. One that starts from a URL would not. */
const WORKER_URL = URL.createObjectURL(
  new Blob([`import ${JSON.stringify(new URL('worker.js', location.href).href)};`], { type: 'text/javascript' }),
);

/** The page's side of the worker. It does one job at a time, and only the newest matters. */
export class Compiler {
  readonly #listener: (report: Report, job: Job) => void;
  #worker?: Worker;
  #isReady = false;
  #current?: Job;
  #waiting?: Job;
  #timer?: ReturnType<typeof setTimeout>;
  #isOverdue = false;

  constructor(listener: (report: Report, job: Job) => void) {
    this.#listener = listener;
  }

  request(job: Job): void {
    if (this.#isOverdue) this.stop();
    this.#waiting = job;
    if (!this.#current) this.#startNext();
  }

  /** Ends the worker, with all that a program has left in it. */
  stop(): void {
    this.#worker?.terminate();
    [this.#worker, this.#waiting, this.#isReady] = [undefined, undefined, false];
    this.#finish();
  }

  #finish(): void {
    clearTimeout(this.#timer);
    [this.#current, this.#isOverdue] = [undefined, false];
  }

  #startNext(): void {
    [this.#current, this.#waiting] = [this.#waiting, undefined];
    if (!this.#current) return;
    this.#worker ??= this.#newWorker();
    this.#worker.postMessage(this.#current);
    if (this.#isReady) this.#startClock();
    else this.#listener({ kind: 'busy', doing: 'Loading the compiler' }, this.#current);
  }

  #startClock(): void {
    this.#timer = setTimeout(() => {
      this.#isOverdue = true;
      if (this.#waiting) this.request(this.#waiting);
    }, GRACE_MS);
  }

  #receive(report: Report): void {
    if (!this.#current) return;
    this.#listener(report, this.#current);
    if (report.kind === 'ready') {
      this.#isReady = true;
      this.#startClock();
    } else if (report.kind === 'done') {
      this.#finish();
      this.#startNext();
    }
  }

  #newWorker(): Worker {
    const worker = new Worker(WORKER_URL, { type: 'module' });
    worker.onmessage = ({ data }: MessageEvent<Report>) => worker === this.#worker && this.#receive(data);
    worker.onerror = ({ message = 'it could not be loaded' }) => {
      const job = this.#waiting ?? this.#current;
      if (worker !== this.#worker || !job) return;
      this.stop();
      this.#listener({ kind: 'failed', problem: { message: `the compiler's worker failed: ${message}` } }, job);
      this.#listener({ kind: 'done' }, job);
    };
    return worker;
  }
}
