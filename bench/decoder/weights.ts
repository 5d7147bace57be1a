import { f16round } from '@petamoriken/float16';
import { randomStream } from '../../tune/random-inputs.ts';

/** A decoder in the manner of Llama. With 30 layers it has 135 million parameters, since its embeddings are tied. */
export const SHAPE = { vocabulary: 49152, width: 576, hidden: 1536, heads: 9, keyHeads: 3, head: 64, positions: 2048 };
export const ROTARY_BASE = 10_000;
export const EPSILON = 1e-5;
/** The weights that share a scale. */
export const BLOCK = 32;

/** Weights of 4 bits, each `(code - 8) * scale`. */
export interface Matrix {
  readonly rows: number;
  readonly columns: number;
  /** Two to a byte, the low nibble first. */
  readonly codes: Uint8Array;
  /** Each fits a `float16`, as GGUF needs. */
  readonly scales: Float32Array;
}

export type Layer = Readonly<Record<'q' | 'k' | 'v' | 'output' | 'gate' | 'up' | 'down', Matrix>>;

/** All normalisations have a scale of 1. */
export interface Weights {
  readonly embeddings: Matrix;
  readonly layers: readonly Layer[];
}

export function randomWeights(layers: number): Weights {
  const random = randomStream(0);
  // Codes from 1 to 15 have no mean, which would otherwise swamp the tokens.
  const code = (): number => 1 + Math.floor(15 * random());
  const matrix = (rows: number, columns: number, gain = 1): Matrix => ({
    rows,
    columns,
    codes: new Uint8Array((rows * columns) / 2).map(() => code() | (code() << 4)),
    scales: new Float32Array((rows * columns) / BLOCK).map(() =>
      f16round((gain * (0.5 + random())) / (4.3 * Math.sqrt(columns))),
    ),
  });
  const { vocabulary, width, hidden, keyHeads, head } = SHAPE;
  const layer = (): Layer => ({
    q: matrix(width, width),
    k: matrix(keyHeads * head, width),
    v: matrix(keyHeads * head, width),
    output: matrix(width, width, 0.3),
    gate: matrix(hidden, width),
    up: matrix(hidden, width),
    down: matrix(width, hidden, 0.3),
  });
  return { embeddings: matrix(vocabulary, width, 2), layers: Array.from({ length: layers }, layer) };
}
