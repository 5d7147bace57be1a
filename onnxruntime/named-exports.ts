// The declarations of what `topi-ts/onnxruntime` exports by name: onnxruntime-common's, with their namespaces.

export type * from 'onnxruntime-common';
export { InferenceSession, Tensor } from 'onnxruntime-common';
export { env, type Progress, type TopiSettings } from './env.ts';
