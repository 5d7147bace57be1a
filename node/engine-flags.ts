import { execFileSync } from 'node:child_process';
import { setFlagsFromString } from 'node:v8';
import { hasRelaxedSimd } from '../runtime/wasm/features.ts';

/** Earlier versions list the 256-bit mode among their flags, but it is unfinished there. */
const FIRST_WIDE_V8 = 13;

function wideFlag(): string | undefined {
  if (process.arch !== 'x64' || Number.parseInt(process.versions.v8, 10) < FIRST_WIDE_V8) return undefined;
  const flags = execFileSync(process.execPath, ['--v8-options'], { encoding: 'utf8' });
  return /--(experimental-)?wasm-revectorize\b/.exec(flags)?.[0];
}

/**
 * Turns on relaxed SIMD and, if asked, V8's 256-bit mode; false if this engine lacks the latter. Flags hold for the
 * whole process, so only the commands call this.
 */
export function enableEngineFlags(wide: boolean): boolean {
  if (!hasRelaxedSimd()) setFlagsFromString('--experimental-wasm-relaxed-simd');
  const flag = wide ? wideFlag() : undefined;
  if (flag) setFlagsFromString(flag);
  return !wide || flag !== undefined;
}
