import { bytesIn, bytesOf, elementCount, type GivenTensor, type TensorValue, tensorOver } from '../../ir/dtype.ts';
import { TopiError } from '../../support/errors.ts';
import { checkedTensor, checkTypeAndShape, refuse } from '../inputs.ts';
import type { PortInfo, WebGpuPackage } from '../manifest.ts';
import type { DeviceTensor } from '../model.ts';
import type { InBlock, Processor, Rows } from '../processor.ts';
import type { ChangingSizes } from '../sizes.ts';
import { type Block, bindingOf } from './blocks.ts';
import { type Commands, roundUp } from './commands.ts';
import { USAGE } from './device.ts';
import { foldedGrid, type Pipeline } from './pipelines.ts';
import type { RowCopier } from './row-copier.ts';

/** What a loaded model has on its device. */
export interface Loaded {
  readonly commands: Commands;
  /** One for each of the build's functions. */
  readonly pipelines: readonly Pipeline[];
  readonly weights: ReadonlyMap<number, Block>;
  /** Only for a program with a body. */
  readonly copyRows?: RowCopier;
}

const bytesFor = ({ dtype, shape }: Omit<InBlock<Block>, 'block'>): number => elementCount(shape) * bytesOf(dtype);

function checkOnEitherSide(port: PortInfo, given: GivenTensor | DeviceTensor): TensorValue | DeviceTensor {
  if (given?.data || !given?.buffer) return checkedTensor(port, given as GivenTensor);
  checkTypeAndShape(port, given);
  const { dtype, shape, buffer } = given;
  if (port.binds !== undefined) refuse(port, 'is a size, so it must have data, and not a buffer');
  if (!(buffer.usage & USAGE.copyFrom)) refuse(port, 'must have a GPUBuffer with the usage COPY_SRC');
  const needed = roundUp(bytesFor(given), 4);
  if (buffer.size < needed)
    refuse(port, `has the shape [${shape}], which needs a buffer of ${needed} bytes, not ${buffer.size}`);
  return { dtype, shape: [...shape], buffer };
}

/** Queues the interpreter's work on a WebGPU device. */
export class WebGpuProcessor implements Processor<Block> {
  readonly checkOnEitherSide = checkOnEitherSide;
  readonly #build: WebGpuPackage;
  readonly #loaded: Loaded;
  readonly #commands: Commands;

  constructor(build: WebGpuPackage, loaded: Loaded) {
    this.#build = build;
    this.#loaded = loaded;
    this.#commands = loaded.commands;
  }

  empty(): Block {
    return { buffers: [] };
  }

  weightAt(offset: number): Block {
    return { ...(this.#loaded.weights.get(offset) as Block) };
  }

  grow(block: Block, bytes: number, kept = 0): void {
    const commands = this.#commands;
    const earlier = block.buffers.length > 0 && commands.owns(block.buffers[0]) ? block.buffers[0] : undefined;
    if (earlier && bytes <= earlier.size) return;
    // A size that has grown once is likely to again, and leaving room makes that cheap.
    const larger = commands.create(earlier && bytes < 2 ** 26 ? Math.max(bytes, 1.5 * earlier.size) : bytes);
    if (earlier) commands.copy(larger, 0, earlier, 0, Math.min(kept, earlier.size));
    this.free(block);
    block.buffers = [larger];
  }

  free(block: Block): void {
    for (const buffer of block.buffers) this.#commands.destroy(buffer);
    block.buffers = [];
  }

  exchange(a: Block, b: Block): void {
    [a.buffers, b.buffers] = [b.buffers, a.buffers];
  }

  put(block: Block, value: TensorValue | DeviceTensor): void {
    this.grow(block, bytesFor(value));
    if (value.data) this.#commands.write(block.buffers[0], bytesIn(value));
    else this.#commands.copy(block.buffers[0], 0, value.buffer, 0, bytesFor(value));
  }

  copyRows(to: Block, from: Block, rows: Rows): void {
    if (rows.count * rows.length > 0) (this.#loaded.copyRows as RowCopier)(to, from, rows);
  }

  begin(times?: number[]): void {
    if (times && !this.#commands.device.features.has('timestamp-query'))
      throw new TopiError('environment', 'a profile needs a WebGPU device with the feature timestamp-query');
    this.#commands.times = times;
  }

  caller(position: number, args: readonly Block[], changing: ChangingSizes): () => void {
    const commands = this.#commands;
    const { kernel, function: index, args: places } = this.#build.calls[position];
    const shader = this.#build.functions[index];
    const { pipeline, layout } = this.#loaded.pipelines[index];
    const [bytesNow, sizesNow, gridNow, ...stepsNow] = [
      shader.bytes,
      shader.sizes,
      shader.grid,
      ...(shader.steps ?? []),
    ].map((trees) => {
      const formulas = trees.map((tree) => changing.compile(tree));
      return (): number[] => formulas.map((formula) => formula());
    });
    const pools = shader.bindings.map(() => this.empty());
    /** For a pool of weights alone: the buffer that already holds them. */
    const filled: GPUBuffer[] = [];
    let bound: { readonly buffers: readonly GPUBuffer[]; readonly group: GPUBindGroup } | undefined;

    return () => {
      const grid = gridNow();
      if (grid.some((extent) => extent <= 0)) return;
      const bytes = bytesNow();
      // A place that holds nothing may never have had memory.
      for (const block of args) this.grow(block, 0);
      const starts: number[] = [];
      const copiesBack: (() => void)[] = [];
      const resources = shader.bindings.map((binding, i) => {
        if ('param' in binding)
          return bindingOf(commands.device, args[binding.param], bytes[binding.param], binding.piece);
        const total = binding.pool.reduce((sum, param) => sum + roundUp(bytes[param], 4), 0);
        this.grow(pools[i], total);
        const [pool] = pools[i].buffers;
        let at = 0;
        for (const param of binding.pool) {
          const [start, [own]] = [at, args[param].buffers];
          if (filled[i] !== pool) commands.copy(pool, start, own, 0, bytes[param]);
          if (binding.writes) copiesBack.push(() => commands.copy(own, 0, pool, start, bytes[param]));
          starts.push(start / 4);
          at += roundUp(bytes[param], 4);
        }
        if (binding.pool.every((param) => places[param][0] === 'weight')) filled[i] = pool;
        return bindingOf(commands.device, pools[i], total);
      });
      if (shader.faults) resources.push({ buffer: commands.faultRecord });
      if (!bound?.buffers.every((buffer, i) => buffer === resources[i].buffer))
        bound = { buffers: resources.map(({ buffer }) => buffer), group: commands.bind(layout, resources) };

      const { group } = bound;
      const [rest, ranges] = [[...sizesNow(), ...starts], stepsNow.map((range) => range())];
      const workgroups = shader.isFolded ? foldedGrid(elementCount(grid)) : grid;
      const dispatchFrom = (steps: readonly number[]): void => {
        const [begin, end] = ranges[steps.length] ?? [];
        if (end === undefined) commands.dispatch(pipeline, group, [0, ...grid, ...steps, ...rest], workgroups, kernel);
        else for (let step = begin; step < end; step++) dispatchFrom([...steps, step]);
      };
      dispatchFrom([]);
      for (const copyBack of copiesBack) copyBack();
    };
  }

  async integerIn(block: Block): Promise<bigint> {
    const [{ buffer }] = await this.#commands.finish([[block.buffers[0], 8]]);
    return new BigInt64Array(buffer)[0];
  }

  async collect(tensors: readonly InBlock<Block>[], onDevice = false): Promise<(TensorValue | DeviceTensor)[]> {
    const commands = this.#commands;
    for (const { block } of tensors) this.grow(block, 0);
    if (!onDevice) {
      const copies = await commands.finish(tensors.map((tensor) => [tensor.block.buffers[0], bytesFor(tensor)]));
      return tensors.map(({ dtype, shape }, i) => tensorOver(dtype, shape, copies[i]));
    }
    const copies = tensors.map(({ block, ...tensor }) => {
      const buffer = commands.create(bytesFor(tensor));
      commands.copy(buffer, 0, block.buffers[0], 0, bytesFor(tensor));
      return { ...tensor, buffer };
    });
    await commands.finish().catch((error) => {
      for (const { buffer } of copies) commands.destroy(buffer);
      throw error;
    });
    for (const { buffer } of copies) commands.disown(buffer);
    return copies;
  }

  settle(): Promise<unknown> | undefined {
    return this.#commands.isPending ? this.#commands.finish() : undefined;
  }
}
