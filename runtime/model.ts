import type { DType, GivenTensor, TensorValue } from '../ir/dtype.ts';
import type { CountOptions, LaunchCounts } from './counts.ts';

/** Tensors by name. */
export type Tensors = Readonly<Record<string, TensorValue>>;
export type GivenTensors = Readonly<Record<string, GivenTensor>>;

export interface RunOptions {
  /** Stops the run between two turns of a loop. Only a run that has a signal lets other tasks run meanwhile. */
  readonly signal?: AbortSignal;
  /** The run fails if its loops would take more turns than this in all. */
  readonly maxTurns?: number;
}

/** A series of runs with a state of its own. Calls on the streams of one model take effect in the order that they were made. */
export interface Stream {
  /** Has read `inputs` by the time it returns its promise. The outputs belong to the caller. */
  run(inputs: GivenTensors, options?: RunOptions): Promise<Record<string, TensorValue>>;
  /** Makes the state zeros again. */
  reset(): Promise<void>;
  /** A copy of the state, by the names of its inputs. One that no run has set yet is left out. */
  getState(): Promise<Record<string, TensorValue>>;
  /** Replaces the whole state. One that is left out becomes zeros. */
  setState(state: GivenTensors): Promise<void>;
  /** Releases its memory. For a model, that includes its threads and all its streams. */
  dispose(): Promise<void>;
}

/** A loaded model, on any target. */
export interface Model extends Stream {
  /** Runs once, and gives the milliseconds that each of the manifest's `kernels` took. The state stays as it was. */
  profile(inputs: GivenTensors): Promise<number[]>;
  /** Another stream, which shares the model's weights and starts from zeros. */
  createStream(): Promise<Stream>;
}

/** Views into a model's memory. They last until its next `prepare`, `run`, `profile` or `dispose`. */
export interface PreparedRun {
  readonly inputs: Tensors;
  readonly outputs: Tensors;
  /** Computes `outputs` from `inputs`, which it leaves as they are. It copies and allocates nothing. */
  run(): void;
}

export interface WasmModel extends Model {
  /** How many threads a run uses, the caller's among them. */
  readonly threads: number;
  /** Why that is fewer than were asked for, if it is. */
  readonly threadsReason: string | undefined;
  /** Lays out the memory for the given sizes of the symbols. The inputs start as zeros. */
  prepare(dims?: Readonly<Record<string, number>>): PreparedRun;
}

export interface CudaModel extends Model {
  /** Runs once in the emulator, wherever the model was loaded, and gives what a profiler would count in each launch. */
  count(inputs: GivenTensors, options?: CountOptions): Promise<LaunchCounts[]>;
}

export interface WasmLoadOptions {
  /** 1 unless given. */
  readonly threads?: number;
  /** `false` keeps to plain SIMD, without FMA. Only `float64` functions, which call `Math`, then vary by engine. */
  readonly relaxed?: boolean;
  /** The contents of `weights.bin`, for a host that cannot fetch it. */
  readonly weights?: ArrayBuffer | ArrayBufferView;
  /** One of the build's `.wasm` files, compiled or as bytes, for a host that cannot fetch or compile it. */
  readonly module?: WebAssembly.Module | ArrayBuffer | ArrayBufferView;
}

export interface CudaLoadOptions {
  /** Runs on the CPU, in the emulator. */
  readonly emulate?: boolean;
  /** The order in which the emulator takes threads and blocks: a number seeds a shuffle. */
  readonly threadOrder?: 'forward' | 'reverse' | number;
  /** Whether the emulator fuses products with additions as a GPU does. If false, every product is rounded. */
  readonly contract?: boolean;
}

/** A WebGPU interface if the program's libraries declare it, so that those without one still compile. */
type Declared<Name extends string> = typeof globalThis extends Record<Name, { prototype: infer T }> ? T : object;

/** A row-major tensor at the start of a `GPUBuffer`, with the bytes that its typed array would have. */
export interface DeviceTensor {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly buffer: Declared<'GPUBuffer'>;
  readonly data?: undefined;
}

export type GivenOnEitherSide = Readonly<Record<string, GivenTensor | DeviceTensor>>;

export interface WebGpuStream extends Stream {
  /** With `onDevice`, each output is a new `GPUBuffer`, which the caller destroys. */
  run(
    inputs: GivenOnEitherSide,
    options: RunOptions & { readonly onDevice: true },
  ): Promise<Record<string, DeviceTensor>>;
  run(inputs: GivenOnEitherSide, options?: RunOptions): Promise<Record<string, TensorValue>>;
}

export interface WebGpuModel extends WebGpuStream, Pick<Model, 'profile'> {
  readonly device: Declared<'GPUDevice'>;
  createStream(): Promise<WebGpuStream>;
}

export interface WebGpuLoadOptions extends Pick<WasmLoadOptions, 'weights'> {
  /** Unless given, one that all models share, from `navigator.gpu` or in Node from the package `webgpu`. */
  readonly device?: Declared<'GPUDevice'>;
}
