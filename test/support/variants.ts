import assert from 'node:assert/strict';
import { availableParallelism } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import { enableEngineFlags } from '../../node/engine-flags.ts';
import { STAMP_SECTION } from '../../runtime/manifest.ts';

// Node 22 and browsers load the relaxed variant by default. With this flag Node 20 does too.
enableEngineFlags(false);

// Node 20 gets relaxed dot products right only in its optimising compiler, and no module may keep the other one's code.
const hasFaultyDot = process.versions.node.startsWith('20.');
if (hasFaultyDot) setFlagsFromString('--no-wasm-native-module-cache-enabled');

/** Turning it off also turns off tiering, which does not come back by itself. */
export const useBaselineCompiler = (isUsed) =>
  setFlagsFromString(isUsed ? '--liftoff --wasm-tier-up --wasm-dynamic-tiering' : '--no-liftoff');

/** The stamps of the modules that this thread has instantiated since the last `loadVariant` began. */
const stamps = new Set();
let loading = 0;

WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
  construct(Instance, [module, imports]) {
    for (const stamp of WebAssembly.Module.customSections(module, STAMP_SECTION))
      stamps.add(String.fromCharCode(...new Uint8Array(stamp)));
    return new Instance(module, imports);
  },
});

export const variantName = ({ relaxed, threads = 1 }) =>
  `${relaxed ? 'relaxed' : 'plain'}${threads > 1 ? ' with threads' : ''}`;

/** `artifact.load`, which falls back silently. This fails unless the engine was given the very variant asked for. */
export async function loadVariant(artifact, { relaxed, threads = 1 }) {
  if (loading++ === 0) stamps.clear();
  if (hasFaultyDot) useBaselineCompiler(!artifact.manifest.variants.some(({ relaxedDot }) => relaxedDot));
  const model = await artifact.load({ relaxed, threads }).finally(() => loading--);
  const wanted = Math.min(threads, availableParallelism());
  const { stamp } = artifact.manifest.variants.find((each) => each.relaxed === relaxed && each.threads === wanted > 1);
  if (stamps.has(stamp) && model.threads === wanted) return model;
  await model.dispose();
  assert.fail(
    `the variant "${variantName({ relaxed, threads })}" was not the one loaded. ${model.threadsReason ?? ''}`,
  );
}
