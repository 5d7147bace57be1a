// What TypeScript sees of `topi-ts/onnxruntime`: the types of onnxruntime-common, with their namespaces.
// node.ts and browser.ts have the values.

import type { InferenceSessionFactory, TensorConstructor } from 'onnxruntime-common';
import type { TopiEnv } from './env.ts';

export type {
  Env,
  ExternalDataFileDescription,
  ExternalDataFileType,
  InferenceSessionFactory,
  OnnxValue,
  TensorConstructor,
  TypedTensor,
} from 'onnxruntime-common';
export { InferenceSession, Tensor } from 'onnxruntime-common';
export { env, type Progress, type TopiSettings } from './env.ts';

export interface OnnxRuntime {
  readonly InferenceSession: InferenceSessionFactory;
  readonly Tensor: TensorConstructor;
  readonly env: TopiEnv;
}

declare const ort: OnnxRuntime;
export default ort;
