// What `model.mjs` carries. `npm run build` bundles this file, and the backend pastes the result into each build.
export { TopiError } from '../../support/errors.ts';
export { filesAt, loadWebGpu } from './load.ts';
