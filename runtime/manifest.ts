import type { DType } from '../ir/dtype.ts';
import type { SizeTree } from './sizes.ts';

export const MANIFEST_VERSION = 1;
/** For a model with control flow, late sizes or state, which a reader of version 1 would run wrongly. */
export const BODY_MANIFEST_VERSION = 2;

/** An input or an output of a model. */
export interface PortInfo {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly SizeTree[];
  /** For a scalar input whose value is a size: that symbol. */
  readonly binds?: string;
}

/** A condition on the symbols, and what to say when it fails: text, and sizes whose values are filled in. */
export interface RequirementInfo {
  readonly condition: SizeTree;
  readonly message: readonly (string | { readonly size: SizeTree })[];
}

/** An input that the model keeps from run to run, and the output that it takes next, by their positions. */
export interface StateInfo {
  readonly input: number;
  readonly output: number;
  /** For the count of runs that random operators read, which the compiler adds. */
  readonly countsRuns?: true;
  /** For one that grows in place: along which axis, and the name of the size that says how much room it has there. */
  readonly growth?: { readonly axis: number; readonly capacity: string };
}

/** What a model takes and gives, on any target. */
export interface Signature {
  readonly inputs: readonly PortInfo[];
  readonly outputs: readonly PortInfo[];
  readonly symbols: readonly string[];
  /** Large parts of size expressions, written once. Each may refer to those before it. */
  readonly sharedSizes: readonly SizeTree[];
  readonly requirements: readonly RequirementInfo[];
  /** From version 2. There an output's shape may also name sizes that are not among the symbols, which a run finds. */
  readonly states?: readonly StateInfo[];
}

/** The part of `manifest.json` that every target has. */
export interface CommonManifest extends Signature {
  readonly version: number;
  /** One for each fusion group that a run executes, with the model's own node names, and its stages' where those differ. */
  readonly kernels: readonly {
    readonly name: string;
    readonly nodes: readonly string[];
    readonly stages?: readonly string[];
  }[];
  /** The arithmetic operations and the bytes moved of each kernel; null when they depend on a symbol. */
  readonly costs?: readonly {
    readonly operations: number | null;
    readonly bytes: number | null;
    /** Set for one in a branch or a loop, which a run may call any number of times. */
    readonly perCall?: true;
  }[];
  /** For a build with gradients: the output, what it is differentiated by, and the input that holds its own gradient. */
  readonly gradient?: { readonly of: string; readonly wrt: readonly string[]; readonly head?: string };
  /** All memory beyond inputs, outputs and weights, on one thread; null when it depends on a symbol. */
  readonly scratchBytes: number | null;
  /** What the build writes, and so what the next build in the same folder may replace. */
  readonly files: readonly string[];
}

/** Where a buffer lies: the position of an input, an output or an arena slot, or a byte offset among the weights. */
export type PlaceInfo = readonly ['input' | 'output' | 'slot' | 'weight', number];

export interface FunctionInfo {
  readonly name: string;
  readonly sizes: readonly SizeTree[];
  readonly tasks: SizeTree;
  readonly scratchBytes: SizeTree;
}

export interface CallInfo {
  /** Positions in `functions` and in the manifest's `kernels`. */
  readonly function: number;
  readonly kernel: number;
  readonly args: readonly PlaceInfo[];
}

/** An instruction of `ir/instructions.ts` as JSON. A call is a position in `calls`. */
export type InstructionInfo =
  | { readonly kind: 'call'; readonly call: number }
  | { readonly kind: 'check'; readonly requirements: readonly RequirementInfo[] }
  | { readonly kind: 'reserve'; readonly place: PlaceInfo; readonly bytes: SizeTree }
  | { readonly kind: 'read'; readonly size: string; readonly from: PlaceInfo; readonly message: string }
  | { readonly kind: 'assign'; readonly sizes: readonly string[]; readonly values: readonly SizeTree[] }
  | { readonly kind: 'move'; readonly to: PlaceInfo; readonly from: PlaceInfo }
  | ({ readonly kind: 'append'; readonly to: PlaceInfo; readonly from: PlaceInfo } & Readonly<
      Record<'rows' | 'kept' | 'added' | 'pitch', SizeTree>
    >)
  | { readonly kind: 'if'; readonly condition: SizeTree; readonly arms: readonly (readonly InstructionInfo[])[] }
  | {
      readonly kind: 'while';
      readonly name: string;
      readonly condition: SizeTree;
      readonly body: readonly InstructionInfo[];
    };

/** What a run does, for a runtime in JavaScript. It may change between releases. */
export interface ProgramInfo<Described> extends Signature {
  readonly weightBytes: number;
  /** The bytes that each slot of the arena needs. */
  readonly slots: readonly SizeTree[];
  readonly functions: readonly Described[];
  readonly calls: readonly CallInfo[];
  readonly faults: readonly string[];
  /** Without it, a run makes the calls in order. */
  readonly body?: readonly InstructionInfo[];
}

export type WasmProgram = ProgramInfo<FunctionInfo>;

export interface VariantInfo {
  readonly file: string;
  readonly relaxed: boolean;
  /** Set if it uses the relaxed dot product of bytes. */
  readonly relaxedDot?: true;
  readonly threads: boolean;
  /** Also in a custom section of the module, which tells it from the modules of other builds. */
  readonly stamp: string;
  /** Of the whole file. Older builds have none. */
  readonly checksum?: number;
}

/** What the loader needs to know. */
export interface WasmPackage extends WasmProgram {
  readonly variants: readonly VariantInfo[];
  /** The text that `weights.bin` ends with, which tells it from the weights of other builds. */
  readonly weightsStamp: string;
  /** Of all that comes before the stamp. Older builds have none. */
  readonly weightsChecksum?: number;
}

export const STAMP_SECTION = 'topi.stamp';
export const WEIGHTS_FILE = 'weights.bin';

export interface WasmManifest extends CommonManifest, WasmPackage {
  readonly target: 'wasm';
  readonly wide: boolean;
}

export interface LaunchInfo {
  /** The kernel's name in the source, and the position in the manifest's `kernels` of its fusion group. */
  readonly name: string;
  readonly kernel: number;
  /** Along x, y and z. An extent that depends on a symbol is a formula, for people to read. */
  readonly grid: readonly (number | string)[];
  readonly block: readonly number[];
  /** For a launch that is made once for each of some steps, such as a scan's: the extents of those steps. */
  readonly steps?: readonly (number | string)[];
  /** Whether the results of earlier launches may choose its addresses or its branches. */
  readonly isSteered?: boolean;
}

export interface CudaManifest extends CommonManifest {
  readonly target: 'cuda';
  /** The oldest architecture that the code is for, such as `sm_80`. */
  readonly arch: string;
  /** What the names of the C interface start with. */
  readonly prefix: string;
  /** In the order of a run. Older builds have none. */
  readonly launches?: readonly LaunchInfo[];
}

/** The most bytes in one binding that every WebGPU device takes. A larger buffer is bound in pieces of this size. */
export const BINDING_BYTES = 2 ** 27;
/** The most workgroups along one dimension of a dispatch. */
export const MAX_WORKGROUPS = 65_535;
export const SHADERS_FILE = 'kernels.wgsl';

/** A storage binding: one piece of a parameter, or a pool that the runtime copies several into and out of. */
export type BindingInfo = { readonly writes?: true } & (
  | { readonly param: number; readonly piece?: number }
  | { readonly pool: readonly number[] }
);

/**
 * A kernel as a WGSL module. Group 0 has its `bindings`, then the fault record if it `faults`. Group 1 has its arguments, as
 * 32-bit integers: a zero, the grid, a value for each of `steps`, the `sizes`, and the word at which each pooled parameter starts.
 */
export interface ShaderInfo {
  readonly name: string;
  /** The positions in `kernels.wgsl`, which blank lines divide, of the sections that make the module. */
  readonly sections: readonly number[];
  readonly bindings: readonly BindingInfo[];
  readonly faults?: true;
  /** Of each parameter. */
  readonly bytes: readonly SizeTree[];
  readonly sizes: readonly SizeTree[];
  readonly grid: readonly SizeTree[];
  /** Set if the grid may be too large for a dispatch. Its workgroups are then numbered, in rows of `MAX_WORKGROUPS`. */
  readonly isFolded?: true;
  /** It is dispatched for each point of these ranges. */
  readonly steps?: readonly (readonly [begin: SizeTree, end: SizeTree])[];
}

export interface WebGpuPackage extends ProgramInfo<ShaderInfo> {
  /** Where each weight starts, in order. Each gets a buffer of its own. */
  readonly weightOffsets: readonly number[];
  readonly weightsChecksum: number;
  readonly shadersChecksum: number;
}

export interface WebGpuManifest extends CommonManifest, WebGpuPackage {
  readonly target: 'webgpu';
  readonly launches: readonly LaunchInfo[];
}

export type Manifest = WasmManifest | CudaManifest | WebGpuManifest;
