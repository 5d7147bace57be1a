// The public `topi`. Every operator that is exported here is also an operator of graph.json.

export * from './activation.ts';
export * from './broadcast.ts';
export * from './channel-normalization.ts';
export { conv1d, conv2d, conv3d } from './convolution.ts';
export * from './creation.ts';
export * from './cumulative.ts';
export * from './elementwise.ts';
export * from './gather.ts';
export * from './logical.ts';
export * from './maths.ts';
export * from './normalization.ts';
export { pad } from './padding.ts';
export { avgPool1d, avgPool2d, avgPool3d, maxPool1d, maxPool2d, maxPool3d } from './pooling.ts';
export * from './pooling-variants.ts';
export * from './product.ts';
export * from './rearrange.ts';
export * from './reduction.ts';
export * from './reshape.ts';
export { resize } from './resize.ts';
export * from './row-normalization.ts';
export * from './slice.ts';
export * from './statistics.ts';
export * from './transform.ts';
export { conv1dTranspose, conv2dTranspose, conv3dTranspose } from './transposed-convolution.ts';
