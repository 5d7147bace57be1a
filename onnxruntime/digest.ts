const PIECE_BYTES = 2 ** 22;
/** The engine copies each piece and hashes it on another thread. */
const PIECES_AT_ONCE = 8;

const sha256 = async (bytes: Uint8Array): Promise<string> =>
  Array.from(new Uint8Array(await crypto.subtle.digest('SHA-256', bytes as BufferSource)), (byte) =>
    byte.toString(16).padStart(2, '0'),
  ).join('');

/** A SHA-256 of plain data. */
export const digestOfJson = (value: unknown): Promise<string> =>
  sha256(new TextEncoder().encode(JSON.stringify(value)));

/** A SHA-256 of the SHA-256 of each piece of `bytes`. */
export async function digestOfBytes(bytes: Uint8Array): Promise<string> {
  const digests: Promise<string>[] = [];
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    await digests.at(-PIECES_AT_ONCE);
    digests.push(sha256(bytes.subarray(at, at + PIECE_BYTES)));
  }
  return digestOfJson(await Promise.all(digests));
}
