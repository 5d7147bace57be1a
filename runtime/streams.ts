import { copyOf, type GivenTensor, type TensorValue, zeros } from '../ir/dtype.ts';
import { quote, TopiError } from '../support/errors.ts';
import { bindSymbols, checkedTensor, checkRunOptions, orderedInputs } from './inputs.ts';
import type { PortInfo, Signature } from './manifest.ts';
import type { DeviceTensor, GivenTensors, RunOptions, Stream } from './model.ts';
import { type Dims, sizeEvaluator } from './sizes.ts';

// What a stream does on any target. The target keeps the state's memory, and this keeps track of what is in it.

/** A tensor that lies with the target. */
export interface Kept {
  readonly shape: readonly number[];
  readonly data?: undefined;
}

/** Whether a tensor is a state that the target keeps, and not one that is given or returned. */
export const isKept = (value: TensorValue | DeviceTensor | Kept): boolean => !('dtype' in value);

/** The positions of the outputs that a run gives back, since they are not state. */
export const returnedOutputs = ({ outputs, states = [] }: Signature): number[] =>
  [...outputs.keys()].filter((i) => !states.some(({ output }) => output === i));

export interface RunRequest extends RunOptions {
  /** Whether the outputs are to be `DeviceTensor`s. */
  readonly onDevice?: boolean;
  readonly inputs: readonly (TensorValue | Kept)[];
  readonly dims: Dims;
  /** If given, each kernel's milliseconds are added here, and the state stays as it was. */
  readonly times?: number[];
}

/** One stream's memory on a target. */
export interface Session {
  /** For a target with memory of its own: checks an input, which may lie there. */
  readonly checkOnEitherSide?: (port: PortInfo, given: GivenTensor) => TensorValue | DeviceTensor;
  /** Gives all the outputs, of which it keeps those that are state. If it fails, it keeps what it had. */
  run(request: RunRequest): Promise<(TensorValue | Kept)[]>;
  /** A copy of what it keeps for the state at this position. */
  read(state: number, shape: readonly number[]): Promise<TensorValue>;
  close(): Promise<void>;
}

/** Has the calls on one model take turns, since a run may pause. One that need not wait starts at once. */
export class Queue {
  #last: Promise<unknown> = Promise.resolve();
  #pending = 0;

  get isBusy(): boolean {
    return this.#pending > 0;
  }

  /** If `signal` aborts while the action waits, the promise is rejected at once. The action must then do nothing. */
  add<T>(action: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => reject(signal?.reason);
      const start = async (): Promise<T> => {
        signal?.removeEventListener('abort', giveUp);
        return action();
      };
      if (signal?.aborted) giveUp();
      signal?.addEventListener('abort', giveUp);
      const started = this.#pending++ > 0 ? this.#last.then(start) : start();
      this.#last = started.finally(() => this.#pending--).then(resolve, reject);
    });
  }
}

/** The bits of the count of runs that lie below the number of a stream. */
const RUN_BITS = 36n;

export class StateStream implements Stream {
  readonly #signature: Signature;
  readonly #session: Session;
  readonly #queue: Queue;
  /** The inputs that are state, and the value of each unless it is still zeros. */
  readonly #ports: readonly PortInfo[];
  #state: Map<PortInfo, TensorValue | Kept>;
  /** What `reset` leaves of that. */
  readonly #initial: ReadonlyMap<PortInfo, TensorValue>;
  /** The outputs that are not state. */
  readonly #returned: readonly number[];
  #isDisposed = false;

  /** `number` tells the streams of a model apart, so that each draws its own random numbers. */
  constructor(signature: Signature, session: Session, queue: Queue, number: number) {
    this.#signature = signature;
    this.#session = session;
    this.#queue = queue;
    this.#ports = (signature.states ?? []).map(({ input }) => signature.inputs[input]);
    this.#returned = returnedOutputs(signature);
    const counter = number > 0 ? this.#ports.filter((_, i) => signature.states?.[i].countsRuns) : [];
    const first: TensorValue = { dtype: 'int64', shape: [], data: BigInt64Array.of(BigInt(number) << RUN_BITS) };
    this.#initial = new Map(counter.map((port) => [port, first]));
    this.#state = new Map(this.#initial);
  }

  async run(
    inputs: GivenTensors,
    options: Pick<RunRequest, keyof RunOptions | 'onDevice'> = {},
  ): Promise<Record<string, TensorValue>> {
    checkRunOptions(options, this.#session.checkOnEitherSide && ['onDevice']);
    const { outputs, states = [] } = this.#signature;
    const { signal, maxTurns, onDevice } = options ?? {};
    return this.#start(inputs, { signal, maxTurns, onDevice }, (results) => {
      for (let i = 0; i < states.length; i++) this.#state.set(this.#ports[i], results[states[i].output]);
      return Object.fromEntries(this.#returned.map((i) => [outputs[i].name, results[i] as TensorValue]));
    });
  }

  /** Gives the milliseconds of each of a model's `kernels` in one run, which leaves the state as it was. */
  async time(inputs: GivenTensors, kernels: number): Promise<number[]> {
    const times = new Array<number>(kernels).fill(0);
    return this.#start(inputs, { times }, () => times);
  }

  reset(): Promise<void> {
    return this.setState({});
  }

  async getState(): Promise<Record<string, TensorValue>> {
    return this.#inTurn(async () => {
      const entries: [string, TensorValue][] = [];
      for (const [port, value] of this.#state) {
        const copy = value.data ? copyOf(value) : await this.#session.read(this.#ports.indexOf(port), value.shape);
        entries.push([port.name, copy]);
      }
      return Object.fromEntries(entries);
    });
  }

  async setState(state: GivenTensors): Promise<void> {
    if (typeof state !== 'object' || state === null)
      throw new TopiError('input', 'setState takes an object that holds each state under its name');
    const values = Object.entries(state).map(([name, given]) => {
      const port = this.#ports.find((each) => each.name === name);
      if (port) return [port, copyOf(checkedTensor(port, given))] as const;
      const known = this.#ports.map((each) => quote(each.name)).join(', ') || 'none';
      throw new TopiError('input', `there is no state ${quote(name)}; the model's states are ${known}`);
    });
    return this.#inTurn(async () => {
      this.#state = new Map([...this.#initial, ...values]);
    });
  }

  async dispose(): Promise<void> {
    if (this.#isDisposed) return;
    const closed = this.#inTurn(() => this.#session.close());
    this.#isDisposed = true;
    return closed;
  }

  checkUsable(): void {
    if (this.#isDisposed) throw new TopiError('usage', 'the model or the stream has been disposed');
  }

  #inTurn<T>(action: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    this.checkUsable();
    return this.#queue.add(action, signal);
  }

  #start<T>(
    given: GivenTensors,
    options: Omit<RunRequest, 'inputs' | 'dims'>,
    finish: (results: readonly (TensorValue | Kept)[]) => T,
  ): Promise<T> {
    const checked = orderedInputs(this.#signature, given, this.#ports, this.#session.checkOnEitherSide);
    const values = this.#queue.isBusy ? checked.map((value) => (value?.data ? copyOf(value) : value)) : checked;
    return this.#inTurn(async () => {
      options.signal?.throwIfAborted();
      const inputs = withZeros(
        this.#signature,
        values.map((value, i) => value ?? this.#state.get(this.#signature.inputs[i])),
      );
      return finish(await this.#session.run({ ...options, inputs, dims: this.#bind(inputs, values) }));
    }, options.signal);
  }

  #bind(inputs: RunRequest['inputs'], given: readonly unknown[]): Dims {
    try {
      return bindSymbols(this.#signature, inputs);
    } catch (error) {
      const kept = this.#signature.inputs.filter((port, i) => !given[i] && this.#state.has(port));
      if (!(error instanceof TopiError) || !kept.some(({ name }) => error.message.includes(quote(name)))) throw error;
      throw new TopiError(error.code, `${error.message}. That is the state which the model has kept; reset drops it`);
    }
  }
}

/** `values`, with zeros for each input that has none. A size that no other input gives is 0. */
export function withZeros<T extends TensorValue | Kept>(
  { inputs, sharedSizes }: Signature,
  values: readonly (T | undefined)[],
): (T | TensorValue)[] {
  if (!values.includes(undefined)) return values as T[];
  const dims = new Map<string, number>();
  for (const [i, { shape, binds }] of inputs.entries()) {
    const value = values[i];
    for (const [axis, extent] of value?.shape.entries() ?? [])
      if (typeof shape[axis] === 'string') dims.set(shape[axis], extent);
    if (binds !== undefined && value?.data) dims.set(binds, Number(value.data[0]));
  }
  const sizeOf = sizeEvaluator(sharedSizes, dims);
  const extentOf = (dim: PortInfo['shape'][number]): number => Math.max(0, sizeOf(dim));
  return inputs.map(({ dtype, shape }, i) => values[i] ?? zeros(dtype, shape.map(extentOf)));
}

/** What a model with no state does as a stream. */
export function stateless(run: Stream['run']): Stream {
  const setState = async (state: GivenTensors): Promise<void> => {
    const [name] = Object.keys(state);
    if (name !== undefined) throw new TopiError('input', `there is no state ${quote(name)}; the model has none`);
  };
  return { run, setState, reset: async () => {}, getState: async () => ({}), dispose: async () => {} };
}
