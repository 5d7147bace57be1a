import { bytesIn, bytesOf, elementCount, MAX_ELEMENTS, type TensorValue, zeros } from '../ir/dtype.ts';
import { MOST_TURNS } from './inputs.ts';
import type { Interpreter } from './interpreter.ts';
import type { Signature, StateInfo } from './manifest.ts';
import { disposed } from './streaming-model.ts';
import { isKept, type Kept, type RunRequest, returnedOutputs, type Session } from './streams.ts';

/** How long a run with a signal goes on before it lets the event loop turn. */
const SLICE_MS = 20;
/** The least room along the axis of a state that grows. */
const MIN_CAPACITY = 16;

/** Memory for a state. One that grows in place has room for `capacity` positions along its axis. */
interface Store<Block> {
  readonly block: Block;
  capacity: number;
}

/** A tensor as rows that end at `axis`, and the bytes of one position along that axis. */
function rowsOf(shape: readonly number[], axis: number, elementBytes: number): { rows: number; unit: number } {
  return { rows: elementCount(shape.slice(0, axis)), unit: elementCount(shape.slice(axis + 1)) * elementBytes };
}

/** One stream's state, in the memory of an interpreter that all streams share. */
export class InterpretedSession<Block> implements Session {
  readonly checkOnEitherSide: Session['checkOnEitherSide'];
  readonly #signature: Signature;
  readonly #states: readonly StateInfo[];
  readonly #stores: readonly Store<Block>[];
  readonly #returned: readonly number[];
  /** Gives nothing once the model has been disposed. */
  readonly #current: () => Interpreter<Block> | undefined;

  constructor(signature: Signature, current: () => Interpreter<Block> | undefined) {
    this.#signature = signature;
    this.#current = current;
    const { processor } = this.#interpreter;
    this.checkOnEitherSide = processor.checkOnEitherSide;
    this.#states = signature.states ?? [];
    this.#returned = returnedOutputs(signature);
    this.#stores = this.#states.map(() => ({ block: processor.empty(), capacity: 0 }));
  }

  get #interpreter(): Interpreter<Block> {
    const interpreter = this.#current();
    if (!interpreter) throw disposed();
    return interpreter;
  }

  async run(request: RunRequest): Promise<(TensorValue | Kept)[]> {
    const { processor, sizes, checkRequirements } = this.#interpreter;
    for (const [symbol, size] of request.dims) sizes.set(symbol, size);
    checkRequirements();
    try {
      return await this.#execute(request);
    } catch (error) {
      // A failure of queued work came first.
      await processor.settle();
      throw error;
    }
  }

  async #execute({
    inputs,
    times,
    signal,
    onDevice,
    maxTurns = MOST_TURNS,
  }: RunRequest): Promise<(TensorValue | Kept)[]> {
    const interpreter = this.#interpreter;
    const { processor, places } = interpreter;
    const [states, stores] = [this.#states, this.#stores];
    const capacities = this.#chooseCapacities(inputs);
    // A step of training has many small states, and loops that count cost less before the engine has optimised them.
    for (let input = 0; input < inputs.length; input++) {
      const value = inputs[input];
      if (isKept(value)) continue;
      const growing = states.findIndex((state) => state.input === input && state.growth);
      if (growing < 0) processor.put(places.input[input], value as TensorValue);
      else this.#layOutGiven(states[growing], value as TensorValue, capacities[growing]);
    }
    for (let i = 0; i < states.length; i++) {
      const value = inputs[states[i].input];
      if (capacities[i] !== stores[i].capacity && isKept(value))
        await this.#move(states[i], stores[i], value.shape, capacities[i]);
    }
    // What is kept lies at its input's place while the run lasts.
    const lend = (): void => {
      for (let i = 0; i < states.length; i++)
        if (isKept(inputs[states[i].input])) processor.exchange(stores[i].block, places.input[states[i].input]);
    };
    lend();
    try {
      interpreter.begin(Math.min(maxTurns, MOST_TURNS), times);
      let deadline = signal && Date.now() + SLICE_MS;
      for (let wait = interpreter.proceed(deadline); wait; wait = interpreter.proceed(deadline)) {
        await wait;
        signal?.throwIfAborted();
        if (deadline && Date.now() >= deadline) deadline = Date.now() + SLICE_MS;
      }
    } finally {
      lend();
    }
    const { outputs } = this.#signature;
    const results: (TensorValue | Kept)[] = outputs.map((_, i) => ({ shape: this.#shapeOf(i) }));
    const returned = times ? [] : this.#returned;
    const copies = await processor.collect(
      returned.map((i) => ({ block: places.output[i], dtype: outputs[i].dtype, shape: results[i].shape })),
      onDevice,
    );
    for (const [position, i] of returned.entries()) results[i] = copies[position];
    // Only now is the run known to have succeeded.
    for (let i = 0; i < states.length && !times; i++) {
      const { input, output, growth } = states[i];
      if (!growth) processor.exchange(stores[i].block, places.output[output]);
      else if (!isKept(inputs[input])) processor.exchange(stores[i].block, places.input[input]);
      stores[i].capacity = capacities[i];
    }
    return results;
  }

  async read(position: number, shape: readonly number[]): Promise<TensorValue> {
    const [{ input, growth }, { block, capacity }] = [this.#states[position], this.#stores[position]];
    const { dtype } = this.#signature.inputs[input];
    const stored = { block, dtype, shape: shape.map((extent, axis) => (axis === growth?.axis ? capacity : extent)) };
    const [whole] = (await this.#interpreter.processor.collect([stored])) as TensorValue[];
    if (!growth) return whole;
    const value = zeros(dtype, [...shape]);
    const { rows, unit } = rowsOf(shape, growth.axis, bytesOf(dtype));
    const [to, from, length] = [bytesIn(value), bytesIn(whole), shape[growth.axis] * unit];
    for (let row = 0, at = 0; row < rows; row++, at += capacity * unit)
      to.set(from.subarray(at, at + length), row * length);
    return value;
  }

  async close(): Promise<void> {
    for (const { block } of this.#stores) this.#current()?.processor.free(block);
  }

  #shapeOf(output: number): number[] {
    return this.#interpreter.outputShapes[output].map((extent) => extent());
  }

  /** For each state that grows, the room that it has in this run. Several may share one size for that. */
  #chooseCapacities(inputs: RunRequest['inputs']): number[] {
    const chosen = new Map<string, number>();
    return this.#states.map(({ input, output, growth }, i) => {
      if (!growth) return 0;
      const [value, { capacity: held }] = [inputs[input], this.#stores[i]];
      const choose = (): number => {
        const needed = this.#shapeOf(output)[growth.axis];
        if (isKept(value) && needed <= held) return held;
        const most = Math.floor(
          MAX_ELEMENTS / Math.max(1, elementCount(value.shape.filter((_, axis) => axis !== growth.axis))),
        );
        return Math.max(needed, Math.min(Math.max(MIN_CAPACITY, Math.ceil(1.5 * needed)), most));
      };
      const capacity = chosen.get(growth.capacity) ?? choose();
      chosen.set(growth.capacity, capacity);
      this.#interpreter.sizes.set(growth.capacity, capacity);
      return capacity;
    });
  }

  /** Copies a state that grows from `source` to its input's place, where it has room for `capacity` positions. */
  #layOut({ input, growth }: StateInfo, shape: readonly number[], source: Store<Block>, capacity: number): void {
    const { processor, places } = this.#interpreter;
    const axis = growth?.axis as number;
    const { rows, unit } = rowsOf(shape, axis, bytesOf(this.#signature.inputs[input].dtype));
    processor.grow(places.input[input], rows * capacity * unit);
    const pitches = { toPitch: capacity * unit, fromPitch: source.capacity * unit };
    processor.copyRows(places.input[input], source.block, {
      count: rows,
      length: shape[axis] * unit,
      start: 0,
      ...pitches,
    });
  }

  /** A given state replaces the kept one only if the run succeeds. */
  #layOutGiven(state: StateInfo, value: TensorValue, capacity: number): void {
    const { processor } = this.#interpreter;
    const block = processor.empty();
    try {
      processor.put(block, value);
      this.#layOut(state, value.shape, { block, capacity: value.shape[state.growth?.axis as number] }, capacity);
    } finally {
      processor.free(block);
    }
  }

  async #move(state: StateInfo, store: Store<Block>, shape: readonly number[], capacity: number): Promise<void> {
    const { processor, places } = this.#interpreter;
    this.#layOut(state, shape, store, capacity);
    // The old memory is given up only once the new is known to exist.
    await processor.settle();
    processor.exchange(store.block, places.input[state.input]);
    processor.free(places.input[state.input]);
    store.capacity = capacity;
  }
}
