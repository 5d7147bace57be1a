import { MAX_WORKGROUPS } from '../manifest.ts';
import type { Rows } from '../processor.ts';
import { type Block, bindingOf } from './blocks.ts';
import type { Commands } from './commands.ts';
import { compilePipeline, foldedGrid } from './pipelines.ts';

const THREADS = 256;

// Each thread moves one unit: a word if the rows allow that, and otherwise a byte. The other arguments count units.
const SOURCE = `struct Rows { unit: u32, total: u32, length: u32, start: u32, to_pitch: u32, from_pitch: u32 }
@group(0) @binding(0) var<storage, read_write> destination: array<atomic<u32>>;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(1) @binding(0) var<uniform> rows: Rows;
@compute @workgroup_size(${THREADS}) fn main(@builtin(global_invocation_id) id: vec3u) {
  let i = id.y * ${MAX_WORKGROUPS * THREADS}u + id.x;
  if (i >= rows.total) { return; }
  let at = i / rows.length * rows.from_pitch + i % rows.length;
  let to = i / rows.length * rows.to_pitch + i % rows.length + rows.start;
  if (rows.unit == 4u) { atomicStore(&destination[to], source[at]); return; }
  atomicAnd(&destination[to / 4u], ~(0xffu << (to % 4u * 8u)));
  atomicOr(&destination[to / 4u], extractBits(source[at / 4u], at % 4u * 8u, 8u) << (to % 4u * 8u));
}`;

export type RowCopier = (to: Block, from: Block, rows: Rows) => void;

/** A copy between buffers takes one run of whole words, so rows of any length need a kernel. */
export async function rowCopier(commands: Commands): Promise<RowCopier> {
  const { device } = commands;
  const { pipeline, layout } = await compilePipeline(device, 'copy_rows', SOURCE, [true, false]);
  return (to, from, { count, length, start, toPitch, fromPitch }) => {
    const measures = [count * length, length, start, toPitch, fromPitch];
    const unit = measures.every((bytes) => bytes % 4 === 0) ? 4 : 1;
    const group = commands.bind(layout, [
      bindingOf(device, to, start + (count - 1) * toPitch + length),
      bindingOf(device, from, (count - 1) * fromPitch + length),
    ]);
    const args = [unit, ...measures.map((bytes) => bytes / unit)];
    commands.dispatch(pipeline, group, args, foldedGrid(Math.ceil((count * length) / unit / THREADS)));
  };
}
