// The public `topi`. Every operator that is exported here is also an operator of graph.json.
export * from './broadcast.ts';
export { conv1d, conv2d, conv3d } from './convolution.ts';
export * from './cumulative.ts';
export * from './elementwise.ts';
export * from './normalization.ts';
export { pad } from './padding.ts';
export { avgPool1d, avgPool2d, avgPool3d, maxPool1d, maxPool2d, maxPool3d } from './pooling.ts';
export * from './product.ts';
export * from './reduction.ts';
export * from './reshape.ts';
export * from './slice.ts';
export * from './transform.ts';
