import { faultError, TopiError } from '../../support/errors.ts';
import { COMPUTE_STAGE, catchErrors, checkNotLost, MAP_READ, USAGE } from './device.ts';

/** Offsets into a binding are multiples of this. */
const OFFSET_ALIGNMENT = 256;
/** The most that one dispatch's arguments take, and the room for those of one submission. */
const [ARGUMENT_BYTES, ARGUMENT_ROOM] = [2 ** 14, 2 ** 21];
/** The record that `report_fault` fills: the fault's number, whether its index is signed, that index, and a lock. */
const FAULT_BYTES = 20;
/** The most timestamps in a query set. */
const QUERIES = 4096;

export const roundUp = (bytes: number, unit: number): number => Math.ceil(bytes / unit) * unit;

/** Dawn crashes on shared memory, and browsers refuse memory that can be resized. */
const isPlain = (memory: ArrayBufferLike): boolean =>
  String(memory) === '[object ArrayBuffer]' && !(memory as { resizable?: boolean }).resizable;

export const argumentsLayoutFor = (device: GPUDevice): GPUBindGroupLayout =>
  device.createBindGroupLayout({
    entries: [{ binding: 0, visibility: COMPUTE_STAGE, buffer: { type: 'uniform', hasDynamicOffset: true } }],
  });

/** The first bytes of a buffer. */
export type Download = readonly [buffer: GPUBuffer, bytes: number];

/** The work that has been queued since the device was last waited for. */
interface Batch {
  encoder: GPUCommandEncoder;
  pass?: GPUComputePassEncoder;
  readonly checkErrors: () => Promise<void>;
  readonly created: GPUBuffer[];
  /** What can be destroyed once the work has been submitted. */
  readonly retired: { destroy(): void }[];
  /** For each dispatch that is timed, its kernel. They take two timestamps each. */
  readonly timed: number[];
  readonly querySets: GPUQuerySet[];
}

/** Queues copies and dispatches, and submits them together when a result is needed. It owns one model's buffers. */
export class Commands {
  readonly device: GPUDevice;
  /** If set, the milliseconds of each dispatch are added to its kernel's. */
  times: number[] | undefined;
  readonly #faults: readonly string[];
  readonly #owned = new Set<GPUBuffer>();
  readonly #arguments = new Int32Array(ARGUMENT_ROOM / 4);
  #argumentBytes = 0;
  readonly #staging: GPUBuffer[] = [];
  #batch: Batch | undefined;
  readonly #uniform: GPUBuffer;
  readonly #uniformGroup: GPUBindGroup;
  readonly faultRecord: GPUBuffer;

  /** It starts with work queued, so `finish` is due. */
  constructor(device: GPUDevice, faults: readonly string[]) {
    this.device = device;
    this.#faults = faults;
    this.faultRecord = this.create(FAULT_BYTES);
    this.#uniform = this.create(ARGUMENT_ROOM + ARGUMENT_BYTES, USAGE.uniform | USAGE.copyTo);
    this.#uniformGroup = device.createBindGroup({
      layout: argumentsLayoutFor(device),
      entries: [{ binding: 0, resource: { buffer: this.#uniform, size: ARGUMENT_BYTES } }],
    });
  }

  get isPending(): boolean {
    return this.#batch !== undefined;
  }

  /** False for a buffer that was destroyed, which includes all that a failed batch has made. */
  owns(buffer: GPUBuffer): boolean {
    return this.#owned.has(buffer);
  }

  /** Its size is a whole number of vectors, and never 0. */
  create(bytes: number, usage: number = USAGE.storage | USAGE.copyFrom | USAGE.copyTo): GPUBuffer {
    const [size, most] = [roundUp(Math.max(1, bytes), 16), this.device.limits.maxBufferSize];
    if (size > most)
      throw new TopiError('limit', `a tensor takes ${bytes} bytes, and this WebGPU device's maxBufferSize is ${most}`);
    const { created } = this.#open();
    const buffer = this.device.createBuffer({ size, usage });
    created.push(buffer);
    this.#owned.add(buffer);
    return buffer;
  }

  /** Hands a buffer over to the caller. */
  disown(buffer: GPUBuffer): void {
    this.#owned.delete(buffer);
  }

  destroy(buffer: GPUBuffer): void {
    this.#owned.delete(buffer);
    if (this.#batch) this.#batch.retired.push(buffer);
    else buffer.destroy();
  }

  destroyAll(): void {
    for (const buffer of this.#owned) this.destroy(buffer);
  }

  /** Takes effect ahead of all that is queued. */
  write(buffer: GPUBuffer, given: Uint8Array): void {
    this.#open();
    const bytes = isPlain(given.buffer) ? given : new Uint8Array(given);
    const whole = bytes.length - (bytes.length % 4);
    if (whole > 0) this.device.queue.writeBuffer(buffer, 0, bytes.subarray(0, whole) as BufferSource);
    if (whole === bytes.length) return;
    const last = new Uint8Array(4);
    last.set(bytes.subarray(whole));
    this.device.queue.writeBuffer(buffer, whole, last);
  }

  /** Copies whole words. */
  copy(to: GPUBuffer, toOffset: number, from: GPUBuffer, fromOffset: number, bytes: number): void {
    if (bytes > 0) this.#outsidePass().copyBufferToBuffer(from, fromOffset, to, toOffset, roundUp(bytes, 4));
  }

  bind(layout: GPUBindGroupLayout, resources: readonly GPUBufferBinding[]): GPUBindGroup {
    this.#open();
    return this.device.createBindGroup({
      layout,
      entries: resources.map((resource, binding) => ({ binding, resource })),
    });
  }

  /** `kernel` is the position in `times` that it counts towards. */
  dispatch(
    pipeline: GPUComputePipeline,
    group: GPUBindGroup,
    args: readonly number[],
    grid: readonly number[],
    kernel?: number,
  ): void {
    const batch = this.#open();
    if (this.#argumentBytes + 4 * args.length > ARGUMENT_ROOM) {
      this.#submit(batch);
      batch.encoder = this.device.createCommandEncoder();
    }
    if (this.times && kernel !== undefined) batch.pass = this.#timedPass(batch, kernel);
    batch.pass ??= batch.encoder.beginComputePass();
    this.#arguments.set(args, this.#argumentBytes / 4);
    batch.pass.setPipeline(pipeline);
    batch.pass.setBindGroup(0, group);
    batch.pass.setBindGroup(1, this.#uniformGroup, [this.#argumentBytes]);
    batch.pass.dispatchWorkgroups(grid[0], grid[1], grid[2]);
    this.#argumentBytes += roundUp(4 * args.length, OFFSET_ALIGNMENT);
    if (this.times) this.#outsidePass();
  }

  /** Submits what is queued and waits for it. Gives copies of `wanted`, or throws what went wrong. */
  async finish(wanted: readonly Download[] = []): Promise<Uint8Array[]> {
    const batch = this.#open();
    // The fault record is read even if no kernel can fault, since only a read shows that the device did the work.
    const downloads: Download[] = [[this.faultRecord, FAULT_BYTES], ...wanted, ...this.#resolveQueries(batch)];
    const staging = downloads.map((download, i) => this.#stage(download, i));
    this.#outsidePass().clearBuffer(this.faultRecord);
    this.#submit(batch);
    this.#batch = undefined;
    const [checked, ...mapped] = await Promise.allSettled([
      batch.checkErrors(),
      ...staging.map((buffer, i) => buffer.mapAsync(MAP_READ, 0, roundUp(downloads[i][1], 4))),
    ]);
    const failure = [checked, ...mapped].find((outcome) => outcome.status === 'rejected');
    if (failure) {
      for (const buffer of [...batch.created, ...this.#staging.splice(0)]) this.destroy(buffer);
      if (failure === checked) throw failure.reason;
      checkNotLost(this.device);
      const problem = `the WebGPU device was lost, or gave no results (${failure.reason?.message})`;
      throw new TopiError('environment', `${problem}; load the model again`, { cause: failure.reason });
    }
    const [record, ...copies] = staging.map((buffer, i) => {
      const [, bytes] = downloads[i];
      const copy = new Uint8Array(buffer.getMappedRange(0, roundUp(bytes, 4)), 0, bytes).slice();
      buffer.unmap();
      return copy;
    });
    this.#checkFault(new DataView(record.buffer));
    this.#addTimes(batch.timed, copies.splice(wanted.length));
    return copies;
  }

  #open(): Batch {
    this.#batch ??= {
      checkErrors: catchErrors(this.device),
      encoder: this.device.createCommandEncoder(),
      created: [],
      retired: [],
      timed: [],
      querySets: [],
    };
    return this.#batch;
  }

  #outsidePass(): GPUCommandEncoder {
    const batch = this.#open();
    batch.pass?.end();
    batch.pass = undefined;
    return batch.encoder;
  }

  #submit({ retired }: Batch): void {
    const { queue } = this.device;
    if (this.#argumentBytes > 0)
      queue.writeBuffer(this.#uniform, 0, this.#arguments.subarray(0, this.#argumentBytes / 4));
    this.#argumentBytes = 0;
    queue.submit([this.#outsidePass().finish()]);
    for (const resource of retired.splice(0)) resource.destroy();
  }

  /** Queues a copy into the buffer that can be mapped for the download at this position. */
  #stage([buffer, bytes]: Download, position: number): GPUBuffer {
    const earlier: GPUBuffer | undefined = this.#staging[position];
    if (!earlier || earlier.size < bytes) {
      if (earlier) this.destroy(earlier);
      this.#staging[position] = this.create(bytes, USAGE.mapRead | USAGE.copyTo);
    }
    this.copy(this.#staging[position], 0, buffer, 0, bytes);
    return this.#staging[position];
  }

  #checkFault(record: DataView): void {
    const number = record.getUint32(0, true);
    if (number === 0) return;
    const index = record.getUint32(4, true) ? record.getBigInt64(8, true) : record.getBigUint64(8, true);
    throw faultError(this.#faults[number - 1], index);
  }

  #timedPass({ timed, querySets }: Batch, kernel: number): GPUComputePassEncoder {
    const at = (2 * timed.length) % QUERIES;
    if (at === 0) querySets.push(this.device.createQuerySet({ type: 'timestamp', count: QUERIES }));
    timed.push(kernel);
    const querySet = querySets[querySets.length - 1];
    return this.#outsidePass().beginComputePass({
      timestampWrites: { querySet, beginningOfPassWriteIndex: at, endOfPassWriteIndex: at + 1 },
    });
  }

  #resolveQueries({ timed, querySets, retired }: Batch): Download[] {
    return querySets.map((querySet, i) => {
      const count = Math.min(QUERIES, 2 * timed.length - i * QUERIES);
      const buffer = this.create(8 * count, USAGE.queryResolve | USAGE.copyFrom);
      this.#outsidePass().resolveQuerySet(querySet, 0, count, buffer, 0);
      this.destroy(buffer);
      retired.push(querySet);
      return [buffer, 8 * count];
    });
  }

  #addTimes(timed: readonly number[], sets: readonly Uint8Array[]): void {
    const stamps = sets.flatMap(({ buffer }) => [...new BigInt64Array(buffer)]);
    for (const [i, kernel] of timed.entries())
      if (this.times) this.times[kernel] += Math.max(0, Number(stamps[2 * i + 1] - stamps[2 * i])) / 1e6;
  }
}
