// What scripts/bundle-compiler.mjs makes of this folder. Import the first as `#compiler-script`, and the second as
// `#compiler-digest`.

/** The worker with the compiler and binaryen as one script, gzipped, in base 64. */
export const packedScript: string;

/** Tells this compiler and these sessions from all others, also within one version of the package. */
export const compilerDigest: string;
