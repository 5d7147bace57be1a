import { bytesIn, copyOf, type TensorValue } from '../../ir/dtype.ts';
import type { WasmProgram } from '../manifest.ts';
import type { InBlock, Processor, Rows } from '../processor.ts';
import type { ChangingSizes } from '../sizes.ts';
import { callKernel, type Engine, faultIn } from './engine.ts';
import { type Block, emptyBlock, exchange, Heap } from './heap.ts';
import { aligned, WEIGHTS_ADDRESS } from './layout.ts';

/** Does the interpreter's work at once, in a heap behind the weights. */
export class WasmProcessor implements Processor<Block> {
  readonly exchange = exchange;
  readonly #program: WasmProgram;
  readonly #engine: Engine;
  readonly #heap: Heap;
  readonly #scratch: Block;
  #times: number[] | undefined;

  constructor(program: WasmProgram, engine: Engine) {
    this.#program = program;
    this.#engine = engine;
    this.#heap = new Heap(engine.memory, WEIGHTS_ADDRESS + aligned(program.weightBytes));
    this.#scratch = this.empty();
  }

  empty(): Block {
    return emptyBlock(this.#heap.start);
  }

  weightAt(offset: number): Block {
    return emptyBlock(WEIGHTS_ADDRESS + offset);
  }

  grow(block: Block, bytes: number, kept?: number): void {
    this.#heap.grow(block, bytes, kept);
  }

  free(block: Block): void {
    this.#heap.free(block);
  }

  put(block: Block, value: TensorValue): void {
    this.#heap.grow(block, value.data.byteLength);
    this.#heap.bytes.set(bytesIn(value), block.address);
  }

  copyRows(to: Block, from: Block, { count, length, start, toPitch, fromPitch }: Rows): void {
    for (let row = 0; row < count && length > 0; row++) {
      const source = from.address + row * fromPitch;
      this.#heap.bytes.copyWithin(to.address + start + row * toPitch, source, source + length);
    }
  }

  begin(times?: number[]): void {
    this.#heap.words.fill(0, 0, 2);
    this.#times = times;
  }

  caller(position: number, blocks: readonly Block[], changing: ChangingSizes): () => void {
    const [heap, engine] = [this.#heap, this.#engine];
    const { kernel, function: index } = this.#program.calls[position];
    const described = this.#program.functions[index];
    const [tasks, scratchBytes, ...sizes] = [described.tasks, described.scratchBytes, ...described.sizes].map((size) =>
      changing.compile(size),
    );
    const record = emptyBlock(heap.start);
    heap.grow(record, 4 * (blocks.length + sizes.length));
    let isFirst = true;
    return () => {
      // A group may have a kernel for few rows and one for many, of which a run needs one.
      const count = tasks();
      if (count === 0) return;
      const scratchStride = aligned(scratchBytes());
      heap.grow(this.#scratch, scratchStride * (engine.pool?.threads ?? 1));
      let at = record.address / 4;
      let isNew = isFirst;
      for (let i = 0; i < blocks.length; i++) heap.words[at++] = blocks[i].address;
      for (let i = 0; i < sizes.length; i++) {
        const value = sizes[i]();
        isNew ||= heap.words[at] !== value;
        heap.words[at++] = value;
      }
      const start = this.#times ? performance.now() : 0;
      const call = { function: index, argsAddress: record.address | 0, tasks: count };
      callKernel(engine, call, { scratchAddress: this.#scratch.address, scratchStride }, isFirst, isNew);
      isFirst = false;
      if (this.#times) this.#times[kernel] += performance.now() - start;
      if (heap.words[0] !== 0) throw faultIn(engine.memory, this.#program.faults);
    };
  }

  integerIn(block: Block): number | bigint {
    const [{ words }, at] = [this.#heap, block.address / 4];
    return words[at + 1] === 0 ? words[at] : this.#heap.view(block, 'int64', []).data[0];
  }

  async collect(tensors: readonly InBlock<Block>[]): Promise<TensorValue[]> {
    return tensors.map(({ block, dtype, shape }) => copyOf(this.#heap.view(block, dtype, shape)));
  }

  settle(): undefined {}
}
