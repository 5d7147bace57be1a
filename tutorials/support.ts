// What the tutorials share. None of it is needed to use the library.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { type TensorValue, TopiError } from '../index.ts';

/** Prints the heading of a step. */
export function step(number: number, title: string): void {
  console.log(`\n== ${number}. ${title}`);
}

/** A tensor of values between `-size` and `size` that look random, and are the same on every run. */
export function noise(shape: readonly number[], size = 1): TensorValue {
  const length = shape.reduce((a, b) => a * b, 1);
  const data = Float32Array.from(
    { length },
    (_, i) => (size * Math.imul((i + length) ** 2 % 65521, 0x9e3779b1)) / 2 ** 31,
  );
  return { dtype: 'float32', shape, data };
}

/** Asserts that two `float32` tensors differ by rounding only. */
export function assertClose(got: TensorValue, wanted: TensorValue): void {
  assert(got.dtype === 'float32' && wanted.dtype === 'float32');
  assert.deepEqual(got.shape, wanted.shape);
  const wrong = wanted.data.findIndex((value, i) => !(Math.abs(got.data[i] - value) <= 1e-4 * (1 + Math.abs(value))));
  assert(wrong < 0, `element ${wrong} is ${got.data[wrong]}, not ${wanted.data[wrong]}`);
}

/** Asserts that the library refuses what `action` does. Prints its message, and gives it. */
export async function showRefusal(action: () => unknown): Promise<string> {
  try {
    await action();
  } catch (error) {
    if (!(error instanceof TopiError)) throw error;
    console.log(error.message);
    return error.message;
  }
  assert.fail('it was not refused');
}

/** Writes a file into `out/`. */
export function save(name: string, content: string | Uint8Array): void {
  mkdirSync('out', { recursive: true });
  writeFileSync(`out/${name}`, content);
}

export const inPackage = (path: string): string => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** Runs the command as a shell would, and gives its exit status. */
export function topiBuild(line: string): number | null {
  const ran = spawnSync(process.execPath, [inPackage('bin/topi-build.js'), ...line.split(' ')], { encoding: 'utf8' });
  console.log(`$ npx topi-build ${line}\n${ran.stdout}${ran.stderr}`);
  return ran.status;
}

let seed = 7;

/** Like `Math.random`, but the same on every run. */
export function random(): number {
  seed = (seed * 48271) % 2147483647;
  return seed / 2147483647;
}
