// Files as callers give them: their bytes and their names.

/** A view of `given`, if it is bytes. A buffer is told by its name, since it may come from another realm. */
export function viewOf(given: unknown): Uint8Array | undefined {
  if (ArrayBuffer.isView(given)) return new Uint8Array(given.buffer, given.byteOffset, given.byteLength);
  return /ArrayBuffer\]$/.test(Object.prototype.toString.call(given))
    ? new Uint8Array(given as ArrayBuffer)
    : undefined;
}

/** A relative path in the one spelling by which it is compared. */
export const plainName = (file: string): string => file.replaceAll('\\', '/').replace(/^(\.\/)+/, '');
