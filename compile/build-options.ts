import type { GraphLike } from '../graph/graph.ts';
import type { StateNames } from '../graph/state.ts';
import type { Schedule } from '../schedule/schedule.ts';
import { quote, TopiError } from '../support/errors.ts';
import { checkOptions } from '../support/options.ts';
import { nearest } from '../support/spelling.ts';
import { warn } from '../support/warnings.ts';
import type { TargetOptions } from '../target/backend.ts';
import { backendOf, DEFAULT_TARGET, otherOwnerOf, type TargetName } from '../target/backends.ts';

export interface BuildOptions<Target extends TargetName = TargetName> extends TargetOptions {
  /** `wasm` unless given. */
  readonly target?: Target;
  /** The inputs that the model keeps from run to run, each with the output that it takes next. */
  readonly state?: StateNames;
  /** `false` makes every operator a kernel of its own. */
  readonly fuse?: boolean;
  /** A file of records that `topi-tune` wrote. */
  readonly tuning?: string;
  /** Called as kernels are compiled. */
  readonly onProgress?: (done: number, total: number) => void;
}

const OPTIONS: readonly string[] = [
  'target',
  'state',
  'fuse',
  'wide',
  'int8Activations',
  'arch',
  'name',
  'python',
  'tf32',
  'tuning',
  'onProgress',
];

const GRAPH_KEYS: readonly string[] = ['inputs', 'outputs', 'schedule', 'together', 'warnings'];

/** A graph may carry a program's own data too, so only the keys that were meant for us are refused. */
export function checkGraphKeys(graph: Buildable): void {
  for (const key of Object.keys(graph ?? {}).filter((each) => !GRAPH_KEYS.includes(each) && each !== 'name')) {
    const meant = nearest(key, GRAPH_KEYS);
    if (meant) throw new TopiError('usage', `a graph has no key ${quote(key)}; did you mean ${quote(meant)}?`);
    // Released programs may have kept data of their own under `state`.
    if (OPTIONS.includes(key) && key !== 'state')
      throw new TopiError('usage', `${quote(key)} belongs in the second argument of build`);
  }
}

export function warnIfOtherTargets(option: string, target: TargetName): void {
  const owner = otherOwnerOf(option, target);
  if (owner) warn(`the option ${option} is for the target ${owner}, and has no effect on ${target}`);
}

export function checkBuildOptions(options: BuildOptions): void {
  checkOptions('build', options, OPTIONS);
  const { target = DEFAULT_TARGET } = options;
  backendOf(target);
  for (const [option, value] of Object.entries(options)) if (value) warnIfOtherTargets(option, target);
}

export type Buildable = GraphLike & { readonly schedule?: Schedule | readonly Schedule[] };
