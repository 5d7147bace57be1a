import type { GraphLike } from '../graph/graph.ts';
import { quote, TopiError } from '../ir/errors.ts';
import { suggestion } from '../ir/spelling.ts';
import type { CudaManifest, WasmManifest } from '../runtime/manifest.ts';
import type { Model, WasmLoadOptions, WasmModel } from '../runtime/model.ts';
import type { Schedule } from '../schedule/schedule.ts';
import { emitWasm, wasmText } from '../target/wasm/emit.ts';
import { type ArtifactOf, createArtifact } from './artifact.ts';
import { type Compiled, type CompileOptions, compile } from './compile.ts';
import { type CudaLoadOptions, packageCuda } from './cuda/package.ts';
import { tunedKnobs } from './tune/records.ts';
import { packageWasm } from './wasm/package.ts';

interface Artifacts {
  wasm: ArtifactOf<WasmManifest, WasmLoadOptions, WasmModel>;
  cuda: ArtifactOf<CudaManifest, CudaLoadOptions, Model>;
}
export type TargetName = keyof Artifacts;
export const TARGETS: readonly TargetName[] = ['wasm', 'cuda'];

/** A compiled model. */
export type Artifact<Target extends TargetName = TargetName> = Artifacts[Target];

export interface BuildOptions<Target extends TargetName = TargetName> {
  /** `wasm` unless given. */
  readonly target?: Target;
  /** `false` makes every operator a kernel of its own. */
  readonly fuse?: boolean;
  /** wasm: tiles for V8's 256-bit mode. The build is still correct without that mode, but slower. */
  readonly wide?: boolean;
  /** CUDA: the oldest GPU to build for, such as `sm_80`. */
  readonly arch?: string;
  /** CUDA: the prefix of the C interface; `model` unless given. */
  readonly name?: string;
  /** A file of records that `topi-tune` wrote. */
  readonly tuning?: string;
  /** Called as kernels are compiled. */
  readonly onProgress?: (done: number, total: number) => void;
}

const OPTIONS: readonly string[] = ['target', 'fuse', 'wide', 'arch', 'name', 'tuning', 'onProgress'];

function checkOptions(options: BuildOptions): void {
  const unknown = Object.keys(options).find((key) => !OPTIONS.includes(key));
  if (unknown) throw new TopiError('usage', `build has no option ${quote(unknown)}${suggestion(unknown, OPTIONS)}`);
  const { target = 'wasm' } = options;
  if (!TARGETS.includes(target)) {
    throw new TopiError('usage', `there is no target ${quote(target)}${suggestion(String(target), TARGETS)}`);
  }
}

export type Buildable = GraphLike & { readonly schedule?: Schedule };

/** `build`, with what the commands and the tuner need besides. */
export async function buildWith(
  graph: Buildable,
  options: BuildOptions,
  hooks: Pick<CompileOptions, 'knobs' | 'onPass'> = {},
): Promise<{ artifact: Artifact; tunables: Compiled['tunables'] }> {
  checkOptions(options);
  const { target = 'wasm', fuse, wide = false, arch, name, tuning, onProgress } = options;
  const knobs = tuning === undefined ? undefined : tunedKnobs(tuning, options);
  const { program, groups, tunables } = await compile(graph, { target, fuse, wide, arch, knobs, onProgress, ...hooks });
  if (target === 'cuda') {
    return { artifact: createArtifact(program, groups, await packageCuda(program, { arch, name })), tunables };
  }
  const packaged = { ...packageWasm(program, await emitWasm(program, { wide }), wide), textOf: wasmText };
  return { artifact: createArtifact(program, groups, packaged), tunables };
}

/** Compiles a graph. Its stages are fused and scheduled for the target, unless it brings a `schedule` of its own. */
export async function build<Target extends TargetName = 'wasm'>(
  graph: Buildable,
  options: BuildOptions<Target> = {},
): Promise<Artifact<Target>> {
  return (await buildWith(graph, options)).artifact as Artifact<Target>;
}
