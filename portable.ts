// The package as browsers and workers get it. It imports nothing from Node.

import { type Build, publicBuild } from './compile/build.ts';
import { BARE_HOST } from './compile/host.ts';
import { graphReader, type ReadGraph } from './compile/read-graph.ts';

export type { Artifact } from './compile/build.ts';
export type { BuildOptions } from './compile/build-options.ts';
export { evaluate } from './compile/evaluate.ts';
export type { ReadOptions } from './frontend/options.ts';
export { type Comprehension, tc } from './frontend/tc/template.ts';
export type { FusionGroup, GroupBoundary, GroupEdge, GroupMember } from './fuse/report.ts';
export { stopFusion } from './graph/boundary.ts';
export { type GradientOptions, gradient } from './graph/gradient.ts';
export type { Graph, GraphLike } from './graph/graph.ts';
export { broadcastConstraint, broadcastShapes, isBroadcastable } from './ir/broadcast.ts';
export type { DType, GivenTensor, TensorValue } from './ir/dtype.ts';
export type { CudaImplementation, Intrinsic, TileText } from './ir/intrinsic.ts';
export { fromBfloat16Bits, fromFloat16Bits, toBfloat16Bits, toFloat16Bits } from './ir/scalar.ts';
export { tensorOf } from './ir/tensor-of.ts';
export type { DrawOptions } from './report/drawable.ts';
export type { AccessCounts, CountOptions, LaunchCounts, Resources } from './runtime/counts.ts';
export type { Manifest } from './runtime/manifest.ts';
export type {
  CudaModel,
  DeviceTensor,
  Model,
  PreparedRun,
  RunOptions,
  Stream,
  WasmLoadOptions,
  WasmModel,
  WebGpuLoadOptions,
  WebGpuModel,
  WebGpuStream,
} from './runtime/model.ts';
export { defineIntrinsic, type IntrinsicDefinition, tensorCores } from './schedule/intrinsics.ts';
export { type Lowered, lower } from './schedule/lower/lower.ts';
export { replaySchedule } from './schedule/replay.ts';
export { createSchedule, type Schedule } from './schedule/schedule.ts';
export type { Stage } from './schedule/stage.ts';
export type { Trace } from './schedule/trace.ts';
export { type ErrorCode, TopiError } from './support/errors.ts';
export * as tags from './tags/index.ts';
export * as te from './te/index.ts';
export * as topi from './topi/index.ts';
export { type OperatorDefinition, registerOperator } from './topi/registry.ts';

export const build: Build = publicBuild(BARE_HOST);
export const readGraph: ReadGraph = graphReader(BARE_HOST);
