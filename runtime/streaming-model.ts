import type { TensorValue } from '../ir/dtype.ts';
import { TopiError } from '../support/errors.ts';
import type { ProgramInfo, Signature } from './manifest.ts';
import type { GivenTensors, Model, RunOptions, Stream } from './model.ts';
import { Queue, type Session, StateStream } from './streams.ts';

export const disposed = (): TopiError => new TopiError('usage', 'the model has been disposed; load it again');

/** How many times a profile has: one for each fusion group, up to the last that has a call. */
export const kernelCount = ({ calls }: ProgramInfo<unknown>): number =>
  calls.reduce((count, { kernel }) => Math.max(count, kernel + 1), 0);

/** What a target gives a model whose runs lay out their memory as they go. */
export interface Sessions {
  /** How many fusion groups the model has. */
  readonly kernels: number;
  open(): Session;
  /** Frees all that the model holds, its sessions too. */
  close(): Promise<void>;
}

/** A model with control flow, late sizes or state. It is its own first stream. */
export class StreamingModel implements Model {
  readonly #signature: Signature;
  readonly #sessions: Sessions;
  readonly #queue = new Queue();
  readonly #own: StateStream;
  #streams = 0;

  constructor(signature: Signature, sessions: Sessions) {
    this.#signature = signature;
    this.#sessions = sessions;
    this.#own = new StateStream(signature, sessions.open(), this.#queue, this.#streams++);
  }

  run(inputs: GivenTensors, options?: RunOptions): Promise<Record<string, TensorValue>> {
    return this.#own.run(inputs, options);
  }

  profile(inputs: GivenTensors): Promise<number[]> {
    return this.#own.time(inputs, this.#sessions.kernels);
  }

  reset(): Promise<void> {
    return this.#own.reset();
  }

  getState(): Promise<Record<string, TensorValue>> {
    return this.#own.getState();
  }

  setState(state: GivenTensors): Promise<void> {
    return this.#own.setState(state);
  }

  async createStream(): Promise<Stream> {
    this.#own.checkUsable();
    return new StateStream(this.#signature, this.#sessions.open(), this.#queue, this.#streams++);
  }

  async dispose(): Promise<void> {
    await this.#own.dispose();
    await this.#queue.add(() => this.#sessions.close());
  }
}
