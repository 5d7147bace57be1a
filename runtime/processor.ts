import type { DType, TensorValue } from '../ir/dtype.ts';
import type { DeviceTensor } from './model.ts';
import type { ChangingSizes } from './sizes.ts';
import type { Session } from './streams.ts';

/** `count` rows of `length` bytes. They lie `fromPitch` apart in the source, and `toPitch` apart from `start` on in the destination. */
export type Rows = Readonly<Record<'count' | 'length' | 'start' | 'toPitch' | 'fromPitch', number>>;

/** A tensor at the start of a block. */
export interface InBlock<Block> {
  readonly block: Block;
  readonly dtype: DType;
  readonly shape: readonly number[];
}

/**
 * What the interpreter needs from a target: blocks of memory that can grow, and kernels to call on them. Work may be done at
 * once or queued. Queued work is done in order, and its failures show in whatever waits for it.
 */
export interface Processor<Block> extends Pick<Session, 'checkOnEitherSide'> {
  empty(): Block;
  weightAt(offset: number): Block;
  /** Makes `block` hold at least `bytes`, of which the first `kept` stay as they are. */
  grow(block: Block, bytes: number, kept?: number): void;
  free(block: Block): void;
  exchange(a: Block, b: Block): void;
  /** Makes `block` hold a copy of `value`. */
  put(block: Block, value: TensorValue | DeviceTensor): void;
  copyRows(to: Block, from: Block, rows: Rows): void;

  /** Starts a run. If it has `times`, each kernel's milliseconds are added there. */
  begin(times?: number[]): void;
  /** Gives the function that makes the call at this position of the program, with the sizes of the moment. */
  caller(position: number, args: readonly Block[], sizes: ChangingSizes): () => void;

  /** The `int64` at the start of a block. */
  integerIn(block: Block): number | bigint | Promise<bigint>;
  /** Copies for the caller. */
  collect(tensors: readonly InBlock<Block>[], onDevice?: boolean): Promise<(TensorValue | DeviceTensor)[]>;
  /** Waits for the queued work, if there is any. */
  settle(): Promise<unknown> | undefined;
}
