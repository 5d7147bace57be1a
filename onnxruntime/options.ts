// ONNX Runtime's options: which are heeded, which cannot matter, and which are refused.

import type { ExternalDataFileType, InferenceSession } from 'onnxruntime-common';
import { MAX_ELEMENTS } from '../ir/dtype.ts';
import { quote, TopiError } from '../support/errors.ts';
import { env, type TopiSettings } from './env.ts';

export interface Settings extends Readonly<TopiSettings> {
  readonly externalData: readonly ExternalDataFileType[];
  /** The sizes of symbols. */
  readonly overrides: Readonly<Record<string, number>>;
  /** 0 leaves the choice to the session. */
  readonly threads: number;
  readonly relaxed: boolean;
  /** Whether to run on WebGPU, and if so whether the CPU may stand in where there is no device. */
  readonly webGpu?: 'required' | 'preferred';
  readonly warn: (message: string) => void;
}

const HEEDED = ['externalData', 'freeDimensionOverrides', 'intraOpNumThreads', 'logSeverityLevel'];
const CHECKED = ['executionProviders', 'extra', 'optimizedModelFilePath', 'preferredOutputLocation'];
/** These steer ONNX Runtime's own workings, and no result depends on them. */
const WITHOUT_EFFECT = [
  'enableCpuMemArena',
  'enableGraphCapture',
  'enableMemPattern',
  'enableProfiling',
  'epContextDataRead',
  'executionMode',
  'graphOptimizationLevel',
  'interOpNumThreads',
  'logId',
  'logVerbosityLevel',
  'profileFilePrefix',
];
const KNOWN = new Set([...HEEDED, ...CHECKED, ...WITHOUT_EFFECT]);

/** The entries of `extra` that change results, each with the value that asks for nothing. */
const NEUTRAL_EXTRAS: ReadonlyMap<string, string> = new Map([
  ['mlas.enable_gemm_fastmath_arm64_bfloat16', '0'],
  ['optimization.enable_gelu_approximation', '0'],
  ['session.load_model_format', 'ONNX'],
  ['session.model_external_initializers_file_folder_path', ''],
  ['session.qdq_matmulnbits_accuracy_level', '0'],
  ['session.set_denormal_as_zero', '0'],
]);

const CPU_PROVIDERS = ['cpu', 'wasm', 'xnnpack'];
const LOG_LEVELS = ['verbose', 'info', 'warning', 'error', 'fatal'];

const isObject = (value: unknown): value is object =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

const unsupported = (option: string, reason: string): TopiError =>
  new TopiError('unsupported', `the option ${quote(option)} is not supported: ${reason}`);
const malformed = (option: string, form: string): TopiError =>
  new TopiError('usage', `the option ${quote(option)} must be ${form}`);

function count(option: string, value: unknown): number {
  if (Number.isInteger(value) && (value as number) >= 0 && (value as number) <= MAX_ELEMENTS) return value as number;
  throw malformed(option, `a whole number from 0, not ${String(value)}`);
}

/** Nested entries under dotted names, with booleans as ONNX Runtime spells them. */
const flattened = (extra: object, prefix = ''): [string, string][] =>
  Object.entries(extra).flatMap(([key, value]): [string, string][] =>
    isObject(value)
      ? flattened(value, `${prefix}${key}.`)
      : [[prefix + key, String(typeof value === 'boolean' ? Number(value) : value)]],
  );

function refuseUnsupported(options: InferenceSession.SessionOptions): void {
  const { extra, optimizedModelFilePath, preferredOutputLocation: location } = options;
  if (optimizedModelFilePath)
    throw unsupported('optimizedModelFilePath', 'no ONNX file is written; leave it out, as compiled models are cached');
  if ((isObject(location) ? Object.values(location) : [location ?? 'cpu']).some((place) => !/^cpu/.test(place)))
    throw unsupported('preferredOutputLocation', "a session's outputs lie on the CPU; leave it out");
  for (const [key, value] of flattened(extra ?? {})) {
    if (value !== (NEUTRAL_EXTRAS.get(key) ?? value))
      throw unsupported(`extra.${key}`, 'it would change the results; leave it out');
  }
}

/** Reads `options` and `env` for a new session. */
export function settingsFrom(options: InferenceSession.SessionOptions = {}): Settings {
  if (!isObject(options)) throw new TopiError('usage', "a session's options must be an object");
  refuseUnsupported(options);
  const { executionProviders: providers = [], externalData = [], freeDimensionOverrides: overrides = {} } = options;
  if (!Array.isArray(providers)) throw malformed('executionProviders', 'a list');
  if (!Array.isArray(externalData) || !externalData.every((entry) => typeof (entry?.path ?? entry) === 'string'))
    throw malformed('externalData', 'a list of paths, or of { path, data }');
  if (!isObject(overrides)) throw malformed('freeDimensionOverrides', 'an object that gives sizes by name');
  for (const [symbol, size] of Object.entries(overrides)) count(`freeDimensionOverrides.${symbol}`, size);
  if (!(env.topi.cacheBytes >= 0)) throw malformed('env.topi.cacheBytes', 'a number from 0');
  if (!['boolean', 'string'].includes(typeof env.topi.cache))
    throw malformed('env.topi.cache', 'a boolean or a string');

  const level = options.logSeverityLevel ?? LOG_LEVELS.indexOf(env.logLevel ?? 'warning');
  const warn = (message: string): void => {
    if (level <= LOG_LEVELS.indexOf('warning')) console.warn(`topi-ts: ${message}`);
  };
  for (const key of Object.keys(options)) if (!KNOWN.has(key)) warn(`a session has no option ${quote(key)}`);
  const names = providers.map((provider) => provider?.name ?? provider);
  const usable = names.filter((name) => name === 'webgpu' || CPU_PROVIDERS.includes(name));
  if (names.length > 0 && usable.length === 0)
    warn(`the model runs as WebAssembly on the CPU, although "executionProviders" asks for ${names.join(' or ')}`);
  return {
    ...env.topi,
    externalData,
    overrides: { ...overrides },
    threads:
      count('intraOpNumThreads', options.intraOpNumThreads ?? 0) ||
      count('env.wasm.numThreads', env.wasm.numThreads ?? 0),
    relaxed: env.wasm.simd !== 'fixed',
    ...(usable[0] === 'webgpu' && { webGpu: usable.every((name) => name === 'webgpu') ? 'required' : 'preferred' }),
    warn,
  };
}

export function checkRunOptions(options: InferenceSession.RunOptions = {}): void {
  if (!isObject(options)) throw new TopiError('usage', "a run's options must be an object");
  if (options.activeLoraAdapters?.length)
    throw unsupported('activeLoraAdapters', "merge the adapter into the model's weights");
  if (options.terminate) throw new TopiError('usage', 'the run was not started, since its option "terminate" is set');
}
