import { ARRAYS, bytesIn, copyOf, elementCount, isBigInteger, type TensorValue } from '../../ir/dtype.ts';
import { quote, TopiError } from '../../support/errors.ts';
import { bindSymbols, checkRequirements, namedSizes, orderedInputs } from '../inputs.ts';
import type { WasmProgram } from '../manifest.ts';
import type { GivenTensors, PreparedRun, RunOptions, Stream, Tensors, WasmModel } from '../model.ts';
import type { Dims } from '../sizes.ts';
import { disposed, kernelCount } from '../streaming-model.ts';
import { stateless } from '../streams.ts';
import { callKernel, type Engine, faultIn } from './engine.ts';
import { type Layout, layOut, type PlacedTensor } from './layout.ts';
import { reserve } from './memory.ts';

const MAX_LAYOUTS = 32;

/** The layout that the memory has now, with views of it. */
interface Installed {
  readonly layout: Layout;
  readonly dims: Dims;
  readonly inputs: readonly TensorValue[];
  readonly outputs: readonly TensorValue[];
  readonly fault: Int32Array;
}

type ArrayType = new (source: ArrayBufferLike | ArrayBufferView, address?: number, length?: number) => unknown;

const tensorLike = ({ dtype, shape }: Omit<TensorValue, 'data'>, data: unknown): TensorValue =>
  ({ dtype, shape: [...shape], data }) as TensorValue;

/** Runs a straight program on an engine, in memory that is laid out before the run. A run is synchronous inside, so calls that overlap cannot disturb each other. */
export class Machine implements WasmModel {
  readonly #stateless = stateless((inputs, options) => this.run(inputs, options));
  readonly reset = this.#stateless.reset;
  readonly getState = this.#stateless.getState;
  readonly setState = this.#stateless.setState;
  readonly #program: WasmProgram;
  readonly #layouts = new Map<string, Layout>();
  #engine: Engine | undefined;
  #installed: Installed | undefined;
  #prepared: PreparedRun | undefined;
  /** The layout of the latest run. */
  #lastRun: Layout | undefined;

  constructor(program: WasmProgram, engine: Engine) {
    this.#program = program;
    this.#engine = engine;
  }

  get threads(): number {
    return this.#engine?.pool?.threads ?? 1;
  }

  get threadsReason(): string | undefined {
    return this.#engine?.threadsReason;
  }

  async createStream(): Promise<Stream> {
    return this.#stateless;
  }

  async run(inputs: GivenTensors, options?: RunOptions): Promise<Record<string, TensorValue>> {
    // With no loop there is nothing for the options to stop, and released programs may pass anything here.
    options?.signal?.throwIfAborted();
    const installed = this.#copyIn(inputs);
    this.#execute(installed);
    const copies = installed.outputs.map(copyOf);
    return Object.fromEntries(this.#program.outputs.map(({ name }, i) => [name, copies[i]]));
  }

  async profile(inputs: GivenTensors): Promise<number[]> {
    const times = new Array<number>(kernelCount(this.#program)).fill(0);
    this.#execute(this.#copyIn(inputs), times);
    return times;
  }

  prepare(dims: Readonly<Record<string, number>> = {}): PreparedRun {
    const installed = this.#install(namedSizes(this.#program, dims));
    const ports = this.#program.inputs;
    for (const view of installed.inputs) bytesIn(view).fill(0);
    const sizeInputs = installed.inputs.flatMap((view, i) => {
      const { name, binds } = ports[i];
      if (binds === undefined) return [];
      view.data[0] = isBigInteger(view.dtype) ? BigInt(dims[binds]) : dims[binds];
      return [{ name, size: dims[binds], data: view.data }];
    });
    const named = (placed: readonly PlacedTensor[], views: readonly TensorValue[]): Tensors =>
      Object.fromEntries(views.map((view, i) => [placed[i].port.name, tensorLike(view, view.data)]));
    const prepared: PreparedRun = {
      inputs: named(installed.layout.inputs, installed.inputs),
      outputs: named(installed.layout.outputs, installed.outputs),
      run: () => {
        if (this.#prepared !== prepared) {
          throw new TopiError('usage', 'a later prepare, run or dispose has ended these views; call prepare again');
        }
        for (let i = 0; i < sizeInputs.length; i++) {
          const { name, size, data } = sizeInputs[i];
          if (Number(data[0]) === size) continue;
          throw new TopiError(
            'input',
            `input ${quote(name)} is a size, prepared as ${size}; call prepare to change it`,
          );
        }
        this.#execute(installed);
      },
    };
    this.#prepared = prepared;
    return prepared;
  }

  async dispose(): Promise<void> {
    const pool = this.#engine?.pool;
    this.#engine = this.#installed = this.#prepared = undefined;
    await pool?.stop();
  }

  #liveEngine(): Engine {
    if (!this.#engine) throw disposed();
    return this.#engine;
  }

  #copyIn(given: GivenTensors): Installed {
    const { buffer } = this.#liveEngine().memory;
    // Views from `prepare` could be overwritten, or detached, before they are read.
    const values = orderedInputs(this.#program, given).map((value) =>
      value.data.buffer === buffer ? tensorLike(value, value.data.slice()) : value,
    );
    const installed = this.#installedFor(values) ?? this.#install(bindSymbols(this.#program, values));
    this.#prepared = undefined;
    for (const [i, { data }] of values.entries()) installed.inputs[i].data.set(data as never);
    return installed;
  }

  /** The present layout, if `values` ask for the same sizes. */
  #installedFor(values: readonly TensorValue[]): Installed | undefined {
    const installed = this.#installed;
    const fits = installed?.layout.inputs.every(({ port, shape }, i) => {
      const given = values[i];
      if (port.binds !== undefined && Number(given.data[0]) !== installed.dims.get(port.binds)) return false;
      return given.shape.length === shape.length && shape.every((extent, axis) => extent === given.shape[axis]);
    });
    return fits ? installed : undefined;
  }

  #layoutFor(dims: Dims): Layout {
    const program = this.#program;
    const key = program.symbols.map((symbol) => dims.get(symbol)).join();
    const layout = this.#layouts.get(key) ?? layOut(program, checkRequirements(program, dims), this.threads);
    this.#layouts.delete(key);
    this.#layouts.set(key, layout);
    if (this.#layouts.size > MAX_LAYOUTS) this.#layouts.delete(this.#layouts.keys().next().value as string);
    return layout;
  }

  #install(dims: Dims): Installed {
    const { memory } = this.#liveEngine();
    const layout = this.#layoutFor(dims);
    reserve(memory, layout.bytes);
    const { buffer } = memory;
    new Uint32Array(buffer, layout.argsAddress, layout.args.length).set(layout.args);
    const view = ({ port: { dtype }, shape, address }: PlacedTensor): TensorValue =>
      tensorLike({ dtype, shape }, new (ARRAYS[dtype] as ArrayType)(buffer, address, elementCount(shape)));
    const [inputs, outputs] = [layout.inputs.map(view), layout.outputs.map(view)];
    this.#installed = { layout, dims, inputs, outputs, fault: new Int32Array(buffer, 0, 2) };
    return this.#installed;
  }

  #execute({ layout, fault }: Installed, times?: number[]): void {
    const engine = this.#liveEngine();
    fault[0] = fault[1] = 0;
    for (let i = 0; i < layout.calls.length && fault[0] === 0; i++) {
      const call = layout.calls[i];
      const start = times ? performance.now() : 0;
      callKernel(engine, call, layout, !this.#lastRun, layout !== this.#lastRun);
      if (times) times[call.kernel] += performance.now() - start;
    }
    this.#lastRun = layout;
    if (fault[0] !== 0) throw faultIn(engine.memory, this.#program.faults);
  }
}
