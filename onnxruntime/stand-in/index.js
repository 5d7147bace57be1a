export * from 'topi-ts/onnxruntime';
export { default } from 'topi-ts/onnxruntime';
