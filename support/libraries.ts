import type * as Graphviz from '@viz-js/viz';
import type Binaryen from 'binaryen';

// The large libraries, loaded when they are first needed. Import this as `#libraries`, so that a bundler can
// choose libraries-by-url.ts instead.

/** In a browser the default export is a promise. */
export const loadBinaryen = async (): Promise<typeof Binaryen> => (await import('#binaryen')).default;

export const loadGraphviz = (): Promise<typeof Graphviz> => import('@viz-js/viz');

/** The explorer's script and style sheet, which the build bundles from `report/page/`. */
export const loadExplorer = (): Promise<{ readonly script: string; readonly style: string }> => import('#explorer');
