import type { Tensor } from '../../../te/tensor.ts';

/**
 * A tensor of 4-bit or 2-bit integers. Nothing behind the front end has such types, so the importer keeps the width
 * beside the elements, and only the converters that ask for it are given them.
 */
export interface Narrow {
  readonly kind: 'narrow';
  readonly bits: NarrowBits;
  /** The elements as `int8` or `uint8`. */
  readonly levels: Tensor;
}

export type NarrowBits = 2 | 4;

export const isNarrow = (value: unknown): value is Narrow => (value as Partial<Narrow>)?.kind === 'narrow';

/** `levels` as integers of `bits` bits, or as they are without that. */
export const withBits = (levels: Tensor, bits: NarrowBits | undefined): Tensor | Narrow =>
  bits ? { kind: 'narrow', bits, levels } : levels;

export const describeNarrow = ({ bits }: Narrow): string => `a tensor of ${bits}-bit integers`;

export const WIDENING_ADVICE = 'widen it first, with DequantizeLinear or Cast';
