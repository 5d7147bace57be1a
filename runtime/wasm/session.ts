import { bytesIn, bytesOf, copyOf, elementCount, MAX_ELEMENTS, type TensorValue, zeros } from '../../ir/dtype.ts';
import { MOST_TURNS } from '../inputs.ts';
import type { StateInfo, WasmProgram } from '../manifest.ts';
import type { Kept, RunRequest, Session } from '../streams.ts';
import { disposed } from './engine.ts';
import { type Block, emptyBlock, exchange } from './heap.ts';
import type { Interpreter } from './interpreter.ts';

/** How long a run with a signal goes on before it lets the event loop turn. */
const SLICE_MS = 20;
/** The least room along the axis of a state that grows. */
const MIN_CAPACITY = 16;

/** Memory for a state. One that grows in place has room for `capacity` positions along its axis. */
interface Store extends Block {
  capacity: number;
}

/** A tensor as rows that end at `axis`, and the bytes of one position along that axis. */
function rowsOf(shape: readonly number[], axis: number, elementBytes: number): { rows: number; unit: number } {
  return { rows: elementCount(shape.slice(0, axis)), unit: elementCount(shape.slice(axis + 1)) * elementBytes };
}

/** One stream's state in the heap of an interpreter that all streams share. */
export class WasmSession implements Session {
  readonly #program: WasmProgram;
  readonly #states: readonly StateInfo[];
  readonly #stores: readonly Store[];
  /** The outputs that are state. */
  readonly #kept: ReadonlySet<number>;
  /** Gives nothing once the model has been disposed. */
  readonly #current: () => Interpreter | undefined;

  constructor(program: WasmProgram, current: () => Interpreter | undefined) {
    this.#program = program;
    this.#current = current;
    this.#states = program.states ?? [];
    this.#kept = new Set(this.#states.map(({ output }) => output));
    this.#stores = this.#states.map(() => ({ ...emptyBlock(this.#interpreter.heap.start), capacity: 0 }));
  }

  get #interpreter(): Interpreter {
    const interpreter = this.#current();
    if (!interpreter) throw disposed();
    return interpreter;
  }

  async run({ inputs, dims, times, signal, maxTurns = MOST_TURNS }: RunRequest): Promise<(TensorValue | Kept)[]> {
    const interpreter = this.#interpreter;
    const { heap, sizes, places } = interpreter;
    for (const [symbol, size] of dims) sizes.set(symbol, size);
    interpreter.checkRequirements();
    for (const [i, value] of inputs.entries()) {
      if (!value.data || this.#states.some(({ input, growth }) => input === i && growth)) continue;
      heap.grow(places.input[i], value.data.byteLength);
      heap.bytes.set(bytesIn(value), places.input[i].address);
    }
    const chosen = new Map<string, number>();
    const capacities = this.#states.map((state, i) =>
      this.#makeRoom(state, this.#stores[i], inputs[state.input], chosen),
    );
    // What is kept lies at its input's place while the run lasts.
    const lend = (): void => {
      for (const [i, { input }] of this.#states.entries())
        if (!inputs[input].data) exchange(this.#stores[i], places.input[input]);
    };
    lend();
    try {
      interpreter.begin(Math.min(maxTurns, MOST_TURNS), times);
      while (!interpreter.proceed(signal && Date.now() + SLICE_MS)) {
        await new Promise((resolve) => setTimeout(resolve));
        signal?.throwIfAborted();
      }
    } finally {
      lend();
    }
    for (const [i, { input, output, growth }] of times ? [] : this.#states.entries()) {
      if (!growth) exchange(this.#stores[i], places.output[output]);
      else if (inputs[input].data) exchange(this.#stores[i], places.input[input]);
      this.#stores[i].capacity = capacities[i];
    }
    return this.#program.outputs.map(({ dtype }, i) => {
      const shape = this.#shapeOf(i);
      return this.#kept.has(i) ? { shape } : copyOf(heap.view(places.output[i], dtype, shape));
    });
  }

  async read(position: number, shape: readonly number[]): Promise<TensorValue> {
    const { heap } = this.#interpreter;
    const [{ input, growth }, store] = [this.#states[position], this.#stores[position]];
    const { dtype } = this.#program.inputs[input];
    if (!growth) return copyOf(heap.view(store, dtype, shape));
    const value = zeros(dtype, [...shape]);
    const { rows, unit } = rowsOf(shape, growth.axis, bytesOf(dtype));
    const [bytes, length] = [bytesIn(value), shape[growth.axis] * unit];
    for (let row = 0, at = store.address; row < rows; row++, at += store.capacity * unit)
      bytes.set(heap.bytes.subarray(at, at + length), row * length);
    return value;
  }

  async close(): Promise<void> {
    for (const store of this.#stores) this.#current()?.heap.free(store);
  }

  #shapeOf(output: number): number[] {
    return this.#interpreter.outputShapes[output].map((extent) => extent());
  }

  /** Lays out a state that grows with room for what this run appends, and gives its capacity. `chosen` has those so far. */
  #makeRoom(
    { input, output, growth }: StateInfo,
    store: Store,
    value: TensorValue | Kept,
    chosen: Map<string, number>,
  ): number {
    if (!growth) return 0;
    const { heap, sizes, places } = this.#interpreter;
    const choose = (): number => {
      const needed = this.#shapeOf(output)[growth.axis];
      if (!value.data && needed <= store.capacity) return store.capacity;
      const most = Math.floor(
        MAX_ELEMENTS / Math.max(1, elementCount(value.shape.filter((_, axis) => axis !== growth.axis))),
      );
      return Math.max(needed, Math.min(Math.max(MIN_CAPACITY, Math.ceil(1.5 * needed)), most));
    };
    const capacity = chosen.get(growth.capacity) ?? choose();
    chosen.set(growth.capacity, capacity);
    sizes.set(growth.capacity, capacity);
    if (!value.data && capacity === store.capacity) return capacity;

    const { rows, unit } = rowsOf(value.shape, growth.axis, bytesOf(this.#program.inputs[input].dtype));
    const [place, length] = [places.input[input], value.shape[growth.axis] * unit];
    heap.grow(place, rows * capacity * unit);
    const [source, pitch] = value.data
      ? [bytesIn(value), length]
      : [heap.bytes.subarray(store.address), store.capacity * unit];
    for (let row = 0; row < rows && length > 0; row++)
      heap.bytes.set(source.subarray(row * pitch, row * pitch + length), place.address + row * capacity * unit);
    // A given state replaces the kept one only if the run succeeds.
    if (value.data) return capacity;
    exchange(store, place);
    heap.free(place);
    store.capacity = capacity;
    return capacity;
  }
}
