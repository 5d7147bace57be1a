// Texts that scripts/playground.mjs puts into the bundles.

/** The examples' files, by their paths from the project's root. */
declare const EXAMPLE_FILES: Readonly<Record<string, string>>;

/** The runtime that each `model.mjs` carries. */
declare const STANDALONE_RUNTIMES: Readonly<Record<'wasm' | 'webgpu', string>>;
