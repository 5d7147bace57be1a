import { CHECKSUM_EXPORT, CHECKSUM_LANES, CHECKSUM_PIECE, CHECKSUM_SEED, joinLanes } from '../../support/checksum.ts';
import { TopiError } from '../../support/errors.ts';
import { damaged, type FileReader } from '../files.ts';
import { type WasmPackage, WEIGHTS_FILE } from '../manifest.ts';
import { aligned, WEIGHTS_ADDRESS } from './layout.ts';

export const textOf = (bytes: Uint8Array): string => String.fromCharCode(...bytes);

/** Reads the weights into `memory`, unless their file has the wrong length or stamp. */
export async function readWeights(build: WasmPackage, read: FileReader, memory: WebAssembly.Memory): Promise<void> {
  if (build.weightBytes === 0) return;
  const stamp = new Uint8Array(build.weightsStamp.length);
  const length = await read([new Uint8Array(memory.buffer, WEIGHTS_ADDRESS, build.weightBytes), stamp]);
  const wanted = build.weightBytes + stamp.length;
  if (length === wanted && textOf(stamp) === build.weightsStamp) return;
  const problem =
    length < wanted ? 'is truncated or belongs to another build' : 'belongs to another build or is damaged';
  const detail = length === wanted ? '' : `: it has ${length} bytes, not ${wanted}`;
  throw new TopiError('artifact', `${WEIGHTS_FILE} ${problem}${detail}; use the files of one build together`);
}

/** The lanes borrow the margin in front of the weights. */
const LANES_ADDRESS = WEIGHTS_ADDRESS - 4 * CHECKSUM_LANES;

/** Throws unless the weights in `memory` have the build's checksum. What follows them must still be zeros. */
export function checkWeights(build: WasmPackage, exports: WebAssembly.Exports, memory: WebAssembly.Memory): void {
  if (build.weightsChecksum === undefined || build.weightBytes === 0) return;
  const addBlocks = exports[CHECKSUM_EXPORT] as (lanes: number, begin: number, end: number) => void;
  const lanes = new Int32Array(memory.buffer, LANES_ADDRESS, CHECKSUM_LANES).fill(CHECKSUM_SEED);
  const end = WEIGHTS_ADDRESS + aligned(build.weightBytes);
  for (let at = WEIGHTS_ADDRESS; at < end; at += CHECKSUM_PIECE) {
    addBlocks(LANES_ADDRESS, at | 0, Math.min(at + CHECKSUM_PIECE, end) | 0);
  }
  if (joinLanes(lanes) !== build.weightsChecksum) throw damaged(WEIGHTS_FILE);
}
