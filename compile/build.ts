import type { Drawable } from '../report/drawable.ts';
import { NestHistory } from '../report/nest-history.ts';
import type { Backend } from '../target/backend.ts';
import { type BACKENDS, backendOf, type DEFAULT_TARGET, type TargetName } from '../target/backends.ts';
import { SizeWriter } from '../target/size-writer.ts';
import { type ArtifactOf, createArtifact } from './artifact.ts';
import { type Buildable, type BuildOptions, checkBuildOptions, checkGraphKeys } from './build-options.ts';
import type { Host } from './host.ts';
import { type Compiled, type CompileOptions, compile } from './pipeline.ts';
import { readTuning } from './tuning-records.ts';

type Artifacts = {
  [Name in TargetName]: (typeof BACKENDS)[Name] extends Backend<infer Described, infer LoadOptions, infer Loaded>
    ? ArtifactOf<Described, LoadOptions, Loaded>
    : never;
};

/** A compiled model. */
export type Artifact<Target extends TargetName = TargetName> = Artifacts[Target];

/** What the commands and the tuner give to a build, and get from it, besides what users do. */
export interface Hooks extends Pick<CompileOptions, 'knobs' | 'onPass' | 'onRewrite'> {
  /** Whether to keep each nest after every pass for the explorer, and not only as it was lowered. */
  readonly keepsPasses?: boolean;
}
export interface Built extends Pick<Compiled, 'tunables'> {
  readonly artifact: Artifact;
  readonly drawable: Drawable;
}

export async function buildOn(host: Host, graph: Buildable, options: BuildOptions, hooks: Hooks = {}): Promise<Built> {
  checkGraphKeys(graph);
  checkBuildOptions(options);
  const tuned = options.tuning === undefined ? undefined : readTuning(host, options.tuning, options);
  const history = new NestHistory(hooks.keepsPasses);
  const onPass: Hooks['onPass'] = (...seen) => {
    history.record(...seen);
    hooks.onPass?.(...seen);
  };
  const { program, groups, outputEdges, tunables } = await compile(graph, {
    ...options,
    knobs: tuned?.knobs,
    ...hooks,
    onPass,
  });
  tuned?.warnUnlessUsed(tunables.map(({ key }) => key));
  const backend = backendOf(options.target);
  const emitted = await backend.emit(program, options, host);
  const { of, wrt, head } = graph.gradient ?? {};
  const packaged = of && wrt ? { ...emitted, manifest: { ...emitted.manifest, gradient: { of, wrt, head } } } : emitted;
  const drawable: Drawable = {
    name: typeof graph.name === 'string' ? graph.name : undefined,
    language: backend.language,
    program,
    groups,
    outputEdges,
    history,
    sizes: new SizeWriter(program.symbols),
    textOf: packaged.textOf,
  };
  return { artifact: createArtifact(host, drawable, packaged) as Artifact, drawable, tunables };
}

/** Compiles a graph. Its stages are fused and scheduled for the target, unless it brings a `schedule` of its own. */
export type Build = <Target extends TargetName = typeof DEFAULT_TARGET>(
  graph: Buildable,
  options?: BuildOptions<Target>,
) => Promise<Artifact<Target>>;

export const publicBuild =
  (host: Host): Build =>
  async (graph, options = {}) =>
    (await buildOn(host, graph, options)).artifact as never;
