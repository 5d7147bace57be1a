export { evaluate } from './driver/evaluate.ts';
export { stopFusion } from './graph/boundary.ts';
export type { Graph, GraphLike } from './graph/graph.ts';
export { broadcastConstraint, broadcastShapes, isBroadcastable } from './ir/broadcast.ts';
export type { DType, TensorValue } from './ir/dtype.ts';
export { type ErrorCode, TopiError } from './ir/errors.ts';
export { fromBfloat16Bits, fromFloat16Bits, tensorOf, toBfloat16Bits, toFloat16Bits } from './ir/scalar.ts';
export * as tags from './tags/index.ts';
export * as te from './te/index.ts';
