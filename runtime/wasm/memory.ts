import { TopiError } from '../../ir/errors.ts';
import { checkMemoryLimit, WEIGHTS_ADDRESS } from './layout.ts';

const PAGE_BYTES = 65536;
const MAX_PAGES = 65536;

function allocating<T>(bytes: number, action: () => T): T {
  checkMemoryLimit(bytes);
  try {
    return action();
  } catch (cause) {
    const message = `the model needs ${Math.ceil(bytes / 2 ** 20)} MiB of memory, which this engine will not give`;
    throw new TopiError('environment', message, { cause });
  }
}

/** A memory with room for the weights. */
export function createMemory(weightBytes: number, shared: boolean): WebAssembly.Memory {
  const bytes = WEIGHTS_ADDRESS + weightBytes;
  const initial = Math.ceil(bytes / PAGE_BYTES);
  return allocating(
    bytes,
    () => new WebAssembly.Memory(shared ? { initial, maximum: MAX_PAGES, shared } : { initial }),
  );
}

/** Makes `memory` hold at least `bytes`. Growing invalidates all views of it. */
export function reserve(memory: WebAssembly.Memory, bytes: number): void {
  const missing = bytes - memory.buffer.byteLength;
  if (missing > 0) allocating(bytes, () => memory.grow(Math.ceil(missing / PAGE_BYTES)));
}
