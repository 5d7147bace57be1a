// The public `te`. Inside the compiler, import from the files themselves.
export type { Axis, Expr, ExprLike, Size } from '../ir/expr.ts';
export { branch } from './branch.ts';
export { type ComputeOptions, compute } from './compute.ts';
export * from './functions.ts';
export { gradient } from './gradient/gradient.ts';
export { stopGradient, withGradient } from './gradient/rules.ts';
export { type LoopOptions, loop, type Turn } from './loop.ts';
export { type MapReduceOptions, map, mapReduce } from './map.ts';
export {
  argmax,
  argmin,
  commReducer,
  highest,
  ifThenElse,
  lowest,
  max,
  min,
  prod,
  type Reduce,
  type ReduceOptions,
  reduceAxis,
  sum,
} from './reduce.ts';
export { type ScanOptions, scan } from './scan.ts';
export { type ScatterOptions, scatter, type Update } from './scatter.ts';
export { tagScope } from './scope.ts';
export { sizeOf } from './size-of.ts';
export { constant, type PlaceholderOptions, placeholder, size } from './sources.ts';
export type { Tensor } from './tensor.ts';
