import { Float16Array } from '@petamoriken/float16';
import { BLOCK, EPSILON, type Matrix, ROTARY_BASE, SHAPE, type Weights } from './weights.ts';

// The decoder as a GGUF file of version 3, which llama.cpp reads: typed metadata, a list of tensors, and their data.

const VALUE_TYPES = { uint32: 4, float32: 6, string: 8, array: 9 };
const TENSOR_TYPES = { float32: 0, q4_0: 2 };
const ALIGNMENT = 32;

const bytesOf = ({ buffer }: ArrayBufferView): Buffer => Buffer.from(buffer);
const uint32 = (value: number): Buffer => bytesOf(Uint32Array.of(value));
const uint64 = (value: number): Buffer => bytesOf(BigUint64Array.of(BigInt(value)));
const string = (text: string): Buffer => Buffer.concat([uint64(Buffer.byteLength(text)), Buffer.from(text)]);
const aligned = (bytes: Buffer): Buffer => Buffer.concat([bytes], Math.ceil(bytes.length / ALIGNMENT) * ALIGNMENT);

/** A number in a `Float32Array` is written as a float. */
function typed(value: number | Float32Array | string | string[]): Buffer[] {
  if (typeof value === 'number') return [uint32(VALUE_TYPES.uint32), uint32(value)];
  if (typeof value === 'string') return [uint32(VALUE_TYPES.string), string(value)];
  if (value instanceof Float32Array) return [uint32(VALUE_TYPES.float32), bytesOf(value)];
  return [uint32(VALUE_TYPES.array), uint32(VALUE_TYPES.string), uint64(value.length), ...value.map(string)];
}

interface Stored {
  /** The innermost first. */
  readonly extents: readonly number[];
  readonly type: number;
  readonly data: Buffer;
}

/** Each block is its scale, and 16 bytes with the first 16 codes in their low nibbles. */
function q4_0({ rows, columns, codes, scales }: Matrix): Stored {
  const [half, halves] = [BLOCK / 2, new Uint16Array(Float16Array.from(scales).buffer)];
  const data = Buffer.alloc(scales.length * (2 + half));
  const code = (i: number): number => (codes[i >> 1] >> (4 * (i & 1))) & 15;
  for (const [block, scale] of halves.entries()) {
    const start = data.writeUInt16LE(scale, block * (2 + half));
    for (let i = 0; i < half; i++) data[start + i] = code(block * BLOCK + i) | (code(block * BLOCK + half + i) << 4);
  }
  return { extents: [columns, rows], type: TENSOR_TYPES.q4_0, data };
}

/** Names for the tokens. The loader insists on the first three, and on those of single bytes. */
function vocabulary(): string[] {
  const bytes = Array.from({ length: 256 }, (_, i) => `<0x${i.toString(16).toUpperCase().padStart(2, '0')}>`);
  const fixed = ['<unk>', '<s>', '</s>', ...bytes];
  return Array.from({ length: SHAPE.vocabulary }, (_, i) => fixed[i] ?? `t${i}`);
}

export function ggufOf({ embeddings, layers }: Weights): Buffer {
  const metadata = Object.entries({
    'general.architecture': 'llama',
    'llama.context_length': SHAPE.positions,
    'llama.embedding_length': SHAPE.width,
    'llama.block_count': layers.length,
    'llama.feed_forward_length': SHAPE.hidden,
    'llama.attention.head_count': SHAPE.heads,
    'llama.attention.head_count_kv': SHAPE.keyHeads,
    'llama.attention.layer_norm_rms_epsilon': Float32Array.of(EPSILON),
    'llama.rope.freq_base': Float32Array.of(ROTARY_BASE),
    'tokenizer.ggml.model': 'llama',
    'tokenizer.ggml.tokens': vocabulary(),
  });
  const ones = {
    extents: [SHAPE.width],
    type: TENSOR_TYPES.float32,
    data: bytesOf(new Float32Array(SHAPE.width).fill(1)),
  };
  const tensors: [string, Stored][] = [
    ['token_embd', q4_0(embeddings)],
    ['output_norm', ones],
  ];
  for (const [i, { q, k, v, output, gate, up, down }] of layers.entries()) {
    const matrices = {
      attn_q: q,
      attn_k: k,
      attn_v: v,
      attn_output: output,
      ffn_gate: gate,
      ffn_up: up,
      ffn_down: down,
    };
    tensors.push([`blk.${i}.attn_norm`, ones], [`blk.${i}.ffn_norm`, ones]);
    for (const [name, matrix] of Object.entries(matrices)) tensors.push([`blk.${i}.${name}`, q4_0(matrix)]);
  }

  const header = [Buffer.from('GGUF'), uint32(3), uint64(tensors.length), uint64(metadata.length)];
  for (const [key, value] of metadata) header.push(string(key), Buffer.concat(typed(value)));
  const contents = tensors.map(([, { data }]) => aligned(data));
  let offset = 0;
  for (const [i, [name, { extents, type }]] of tensors.entries()) {
    header.push(string(`${name}.weight`), uint32(extents.length), ...extents.map(uint64), uint32(type), uint64(offset));
    offset += contents[i].length;
  }
  return Buffer.concat([aligned(Buffer.concat(header)), ...contents]);
}
