import type { GraphPass } from '../graph/rewrite.ts';
import type { DType } from '../ir/dtype.ts';
import type { Kernel, Program } from '../ir/program.ts';
import type { Stmt } from '../ir/stmt.ts';
import type { CudaManifest, Manifest } from '../runtime/manifest.ts';
import type { CudaLoadOptions, CudaModel, Model } from '../runtime/model.ts';
import type { Pass } from '../schedule/pass.ts';
import type { Rule } from '../schedule/rule.ts';
import type { Contents } from '../support/contents.ts';
import type { GroupLimits } from '../te/group.ts';

/** The options of a build that belong to one backend or another. */
export interface TargetOptions {
  /** wasm: tiles for V8's 256-bit mode. The build is still correct without that mode, but slower. */
  readonly wide?: boolean;
  /** wasm: let products with quantised weights round their other factor to 8 bits, and multiply integers. */
  readonly int8Activations?: boolean;
  /** CUDA: the oldest GPU to build for, such as `sm_80`. */
  readonly arch?: string;
  /** CUDA: the prefix of the C interface; `model` unless given. */
  readonly name?: string;
  /** CUDA: also write `model.py`, which calls the model from PyTorch. */
  readonly python?: boolean;
  /** CUDA: let `float32` products round their operands to TF32, and use tensor cores. */
  readonly tf32?: boolean;
}

/** What the pipeline does for one kind of machine, in the order of its steps. */
export interface Target {
  /** They run after the passes that every target has. */
  readonly graphPasses: readonly GraphPass[];
  readonly limits: GroupLimits;
  /** Tried in order. The last fits every group. */
  readonly rules: readonly Rule[];
  /** Whether lowering binds loops to blocks and threads. */
  readonly gpu: boolean;
  /** Applied in order to every lowered nest, from a rule or from a hand schedule. A pass may refuse a nest. */
  readonly passes: readonly Pass[];
  /** Warnings about primitives of a user's schedule that have no effect on this finished nest. */
  readonly shortfalls?: (nest: Stmt) => readonly string[];
  /** Whether kernels that read only constants, such as the packing of weights, run at build time. */
  readonly packsAhead: boolean;
  /** `float64` unless given. */
  readonly widestFloat?: DType;
}

/** What backends need from the JavaScript engine's surroundings, and only Node can give. */
export interface BackendHost {
  /** The engine's name and version, and the processor's architecture. */
  readonly engine: string;
  /** The URL from which optional packages are looked for. */
  readonly moduleUrl?: string;
  /** The bundled runtime that each `model.mjs` for a target carries. */
  standaloneRuntime(target: 'wasm' | 'webgpu'): Promise<string>;
  /** Compiles CUDA source and starts it in a process of its own. */
  runCuda(manifest: CudaManifest, source: string, weights: Uint8Array, options?: CudaLoadOptions): Promise<CudaModel>;
}

/** A program as files, and as something to load without them. */
export interface Package<Described extends Manifest, LoadOptions, Loaded extends Model> {
  readonly manifest: Described;
  /** By file name: all that `manifest.files` lists, but for the manifest itself. */
  files(): Promise<ReadonlyMap<string, Contents>>;
  /** `complete` is the manifest with what the pipeline has added to it. */
  load(options: LoadOptions | undefined, complete: Described): Promise<Loaded>;
  /** The code that a kernel became, for people to read. */
  textOf(kernel: Kernel): Promise<string>;
}

/** The files of a build that was written. */
export interface BuildFolder {
  urlOf(file: string): URL;
  read(file: string): Uint8Array;
}

/** All that is particular to one target. `backends.ts` lists them. */
export interface Backend<Described extends Manifest = Manifest, LoadOptions = object, Loaded extends Model = Model> {
  /** What it emits, as reports call it. */
  readonly language: string;
  /** The options of `build` and of `load` that it heeds. */
  readonly options: readonly string[];
  target(options: TargetOptions): Target;
  emit(program: Program, options: TargetOptions, host: BackendHost): Promise<Package<Described, LoadOptions, Loaded>>;
  /** Loads a build from its folder, without running any JavaScript that lies there. */
  load(manifest: Described, folder: BuildFolder, options: LoadOptions | undefined, host: BackendHost): Promise<Loaded>;
  /** What runs the kernels. A tuning record holds only for the engine that it was measured on. */
  engine(options: TargetOptions, host: BackendHost): string;
}
