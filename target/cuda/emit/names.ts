import { BLOCK_AXES, THREAD_AXES } from '../../../ir/stmt.ts';
import { Identifiers, positionName } from '../../gpu/emit/names.ts';
import { LIBRARY_NAMES } from './operations.ts';
import { HELPER_NAMES } from './prelude.ts';
import { identifier } from './text.ts';

const RESERVED = new Set([
  ...[...THREAD_AXES, ...BLOCK_AXES].map(positionName),
  ...HELPER_NAMES,
  ...LIBRARY_NAMES,
  'fault',
  'addresses',
  'Tuple',
  'Addresses',
]);

/** The identifiers of C++. */
export class Names extends Identifiers {
  constructor(reserved: readonly string[] = []) {
    super(identifier, [...RESERVED, ...reserved]);
  }
}
