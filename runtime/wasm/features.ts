import type { VariantInfo } from '../manifest.ts';

// What an engine can do, found by giving it tiny modules.

// biome-ignore format: one section of the module a line
const RELAXED_PROBE = [
  0, 97, 115, 109, 1, 0, 0, 0,
  1, 6, 1, 96, 1, 123, 1, 123, // (v128) => v128
  3, 2, 1, 0,
  10, 13, 1, 11, 0, 32, 0, 32, 0, 32, 0, 253, 133, 2, 11, // f32x4.relaxed_madd(x, x, x)
];

/** Whether this engine has relaxed SIMD. */
export const hasRelaxedSimd = (): boolean => WebAssembly.validate(new Uint8Array(RELAXED_PROBE));

// biome-ignore format: one section of the module a line
const DOT_PROBE = [
  0, 97, 115, 109, 1, 0, 0, 0,
  1, 5, 1, 96, 0, 1, 127, // () => i32
  3, 2, 1, 0,
  7, 5, 1, 1, 102, 0, 0, // exported as f
  10, 22, 1, 20, 0, 65, 2, 253, 17, 65, 3, 253, 17, 65, 1, 253, 17, 253, 147, 2, 253, 27, 0, 11, // 2 · 3 + 1, as a relaxed dot
];

/** Node 20 has relaxed SIMD behind a flag, and there its first compiler may lose what a dot product is added to. */
export function miscomputes({ relaxedDot }: Pick<VariantInfo, 'relaxedDot'>): boolean {
  if (!relaxedDot) return false;
  const { f } = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(DOT_PROBE))).exports;
  return (f as () => number)() !== 7;
}
