import { env, InferenceSession, Tensor } from '../../onnxruntime/node.ts';
import { temporaryFolder } from './folders.ts';
import { onnxModel } from './onnx.ts';
import { runOnOnnxRuntime } from './onnx-runtime.ts';
import { expectClose } from './tensors.ts';

/** The phases that the present test's sessions have reported, and what they have warned of. */
export const seen = { phases: [], warnings: [] };
export const compilations = () => seen.phases.filter((phase) => phase === 'emitting').length;

const { warn } = console;
beforeEach(() => {
  Object.assign(seen, { phases: [], warnings: [] });
  const onProgress = ({ phase }) => seen.phases.push(phase);
  Object.assign(env.topi, { cache: temporaryFolder(), cacheBytes: 2 ** 30, onProgress });
  console.warn = (message) => seen.warnings.push(message);
});
afterEach(() => {
  console.warn = warn;
});

export const sessionOf = (spec, options) => InferenceSession.create(onnxModel(spec), options);

export const feedsOf = (values) =>
  Object.fromEntries(
    Object.entries(values).map(([name, { dtype, data, shape }]) => [name, new Tensor(dtype, data, shape)]),
  );

/** Runs one session of a model on each of `runs`, and compares every output with ONNX Runtime's. */
export async function expectSessionAgrees(spec, runs) {
  const session = await sessionOf(spec);
  for (const inputs of runs) {
    const [got, want] = [await session.run(feedsOf(inputs)), await runOnOnnxRuntime(onnxModel(spec), inputs)];
    expect(Object.keys(got)).toEqual(Object.keys(want));
    for (const [name, { type, dims, data }] of Object.entries(got))
      expectClose({ dtype: type, shape: dims, data }, want[name]);
  }
  await session.release();
}
