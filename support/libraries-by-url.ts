import type * as libraries from './libraries.ts';

// libraries.ts for Vite's and webpack's production builds. Vite 7 cannot split a worker into chunks, so these are
// assets, which a bundler copies and does not look into.

// biome-ignore lint/suspicious/noExplicitAny: a module that the compiler cannot see
const importAsset = ({ href }: URL): Promise<any> => import(/* @vite-ignore */ /* webpackIgnore: true */ href);

export const loadBinaryen: typeof libraries.loadBinaryen = async () =>
  (await importAsset(new URL('../libraries/binaryen.js', import.meta.url))).default;

export const loadGraphviz: typeof libraries.loadGraphviz = () =>
  importAsset(new URL('../libraries/viz.js', import.meta.url));

export const loadExplorer: typeof libraries.loadExplorer = () =>
  importAsset(new URL('../libraries/explorer.js', import.meta.url));
