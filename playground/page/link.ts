import { deflateSync, inflateSync, strFromU8, strToU8 } from 'fflate';
import { formatOf, TARGET_TITLES, type UserProgram } from '../program.ts';

// A program in the part of an address after `#`, which browsers send to no server.

export const LINK_PREFIX = '#program=';
export const MAX_LINKED_BYTES = 2 ** 20;

/** Nothing if the program is too long. */
export function linkTo({ name, text, target, fuse }: UserProgram): string | undefined {
  const bytes = strToU8(JSON.stringify({ name, text, target, fuse }));
  if (bytes.length > MAX_LINKED_BYTES) return undefined;
  const packed = btoa(strFromU8(deflateSync(bytes), true));
  return LINK_PREFIX + packed.replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
}

/** Nothing if the link is damaged. */
export function programIn(hash: string): UserProgram | undefined {
  try {
    const packed = atob(hash.slice(LINK_PREFIX.length).replaceAll('-', '+').replaceAll('_', '/'));
    const bytes = inflateSync(strToU8(packed, true), { out: new Uint8Array(MAX_LINKED_BYTES) });
    const { name, text, target, fuse } = JSON.parse(strFromU8(bytes));
    const isValid = typeof text === 'string' && formatOf(name) && Object.hasOwn(TARGET_TITLES, target);
    return isValid ? { name, text, target, fuse: fuse !== false } : undefined;
  } catch {
    return undefined;
  }
}
