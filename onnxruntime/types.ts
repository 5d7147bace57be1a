// What TypeScript sees of `topi-ts/onnxruntime`. node.ts and browser.ts have the values.

import type * as ort from './named-exports.ts';

export * from './named-exports.ts';
// A namespace, so that `ort.Tensor` is also a type after `import ort from`.
export * as default from './named-exports.ts';

export type OnnxRuntime = Pick<typeof ort, 'InferenceSession' | 'Tensor' | 'env'>;
