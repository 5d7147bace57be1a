import { elementCount, type Scalar, zeros } from '../dtype.ts';
import type { Size, Source } from '../expr.ts';
import { scalarsOf } from '../scalar.ts';
import {
  type Allocate,
  type AllReduce,
  BLOCK_AXES,
  type Buffer,
  type For,
  type GpuAxis,
  type If,
  isGpuAxis,
  type Stmt,
  type Store,
  THREAD_AXES,
  threadIndex,
} from '../stmt.ts';
import { certainOperands, postOrder } from '../traverse.ts';
import { statementsOf } from '../traverse-stmt.ts';
import { type Cell, Interpreter, type Thunk } from './expressions.ts';
import { freshMemory, type Memory, memoryHolding, positionIn } from './memory.ts';

// Runs a loop nest as ir/stmt.ts describes it, after any pass, and checks every access. Real targets cannot: wasm pads
// its memory, and an out-of-bounds read of a local array or of shared memory just gives some number. The threads of a
// block run in lockstep, a statement at a time. That is only one of the orders that barriers allow, so it takes the
// CUDA emulator to find a missing barrier.

/** A thread that runs a statement. Under a vector condition, `lanes` are those for which the condition holds. */
interface ActiveThread {
  readonly thread: number;
  readonly lanes?: readonly number[];
}

type Run = (running: readonly ActiveThread[]) => void;

const range = (count: number): number[] => Array.from({ length: count }, (_, i) => i);

/** Every point of a box, the first coordinate fastest. */
const pointsOf = ([x, y, z]: readonly number[]): number[][] =>
  range(x * y * z).map((i) => [i % x, Math.floor(i / x) % y, Math.floor(i / (x * y))]);

class NestInterpreter {
  readonly #exprs = new Interpreter((source, indices) => this.#reader(source, indices));
  /** One copy of each buffer, or one for each thread. */
  readonly #memory = new Map<Source, readonly Memory[]>();
  /** The variables that stand for each GPU axis. */
  readonly #positions = new Map<GpuAxis, Cell[]>();
  readonly #extents = new Map<GpuAxis, number>();
  readonly #threads: readonly number[][];
  #thread = 0;
  /** Set by a load of an element that has no meaningful value, as the padding of a tile may. */
  #readUndefined = false;

  constructor(nest: Stmt, globals: ReadonlyMap<Buffer, Memory>, symbols: ReadonlyMap<Size, number>) {
    for (const [symbol, value] of symbols) this.#exprs.cell(symbol).value = value;
    for (const [buffer, memory] of globals) this.#memory.set(buffer, [memory]);
    for (const axis of THREAD_AXES) this.#positions.set(axis, [this.#exprs.cell(threadIndex(axis))]);
    for (const stmt of statementsOf(nest)) {
      if (stmt.kind !== 'for' || !isGpuAxis(stmt.mode)) continue;
      this.#positions.set(stmt.mode, [...(this.#positions.get(stmt.mode) ?? []), this.#exprs.cell(stmt.variable)]);
      this.#extents.set(stmt.mode, this.#exprs.number(stmt.variable.extent));
    }
    this.#threads = pointsOf(THREAD_AXES.map((axis) => this.#extents.get(axis) ?? 1));
  }

  launch(nest: Stmt): void {
    if (nest.kind === 'for' && nest.mode === 'launched') {
      const [step, end] = [this.#exprs.cell(nest.variable), this.#exprs.number(nest.end)];
      for (let i = this.#exprs.number(nest.begin); i < end; i++) {
        step.value = i;
        this.launch(nest.body);
      }
      return;
    }
    const run = this.#compile(nest);
    for (const block of pointsOf(BLOCK_AXES.map((axis) => this.#extents.get(axis) ?? 1))) {
      this.#moveTo(BLOCK_AXES, block);
      run(this.#threads.map((_, thread) => ({ thread })));
    }
  }

  #moveTo(axes: readonly GpuAxis[], point: readonly number[]): void {
    for (const [i, axis] of axes.entries()) for (const cell of this.#positions.get(axis) ?? []) cell.value = point[i];
  }

  #switchTo(thread: number, lane = 0): void {
    this.#thread = thread;
    this.#exprs.lane.value = lane;
    this.#moveTo(THREAD_AXES, this.#threads[thread]);
  }

  /** Gives the function that finds an element of `buffer` as the current thread sees it. */
  #locator(buffer: Source, verb: string): (indices: readonly Scalar[]) => [Memory, number] {
    const shape = buffer.shape.map((extent) => this.#exprs.number(extent));
    return (indices) => {
      // A buffer that later passes find to be unneeded is not among the kernel's parameters. Any values will do for it.
      if (!this.#memory.has(buffer)) this.#memory.set(buffer, [memoryHolding(scalarsOf(zeros(buffer.dtype, shape)))]);
      const copies = this.#memory.get(buffer) as Memory[];
      // A vector starts inside the last axis and runs on along memory, past the end of a short row.
      const runsOn = (this.#exprs.lane.value as number) > 0 && indices.length > 1;
      const flat = (): number => shape.reduce((position, extent, i) => position * extent + (indices[i] as number), 0);
      const position = positionIn(buffer.name, shape, runsOn ? [flat()] : (indices as number[]), verb);
      return [copies[this.#thread] ?? copies[0], position];
    };
  }

  #reader(source: Source, indices: readonly Thunk[]): Thunk {
    const locate = this.#locator(source, 'reads');
    return () => {
      const [{ data, isDefined }, position] = locate(indices.map((index) => index()));
      this.#readUndefined ||= !isDefined[position];
      return data[position];
    };
  }

  #compile(stmt: Stmt): Run {
    switch (stmt.kind) {
      case 'for':
        return this.#loop(stmt);
      case 'store':
        return this.#store(stmt);
      case 'if':
        return this.#branch(stmt);
      case 'allocate':
        return this.#allocate(stmt);
      case 'allReduce':
        return this.#allReduce(stmt);
      case 'barrier':
        return () => {};
      case 'block': {
        const parts = stmt.statements.map((part) => this.#compile(part));
        return (running) => {
          for (const part of parts) part(running);
        };
      }
    }
  }

  #loop({ variable, begin, end, mode, body }: For): Run {
    const [cell, bounds, run] = [this.#exprs.cell(variable), this.#exprs.compile([begin, end]), this.#compile(body)];
    return (running) => {
      const ranges = running.map(({ thread }) => {
        this.#switchTo(thread);
        const [first, last] = bounds([]) as number[];
        // A thread or a block takes only its own iteration.
        const own = cell.value as number;
        return isGpuAxis(mode) ? [0, Number(own >= first && own < last)] : [first, last];
      });
      const last = Math.max(...ranges.map(([, to]) => to));
      for (let i = Math.min(...ranges.map(([from]) => from)); i < last; i++) {
        if (!isGpuAxis(mode)) cell.value = i;
        run(running.filter((_, at) => i >= ranges[at][0] && i < ranges[at][1]));
      }
    };
  }

  #branch({ condition, body }: If): Run {
    const [test, run] = [this.#exprs.compile([condition]), this.#compile(body)];
    const holds = (thread: number, lane?: number): boolean => {
      this.#switchTo(thread, lane);
      return test([])[0] === 1;
    };
    const narrow = (current: ActiveThread): ActiveThread[] => {
      if (condition.lanes === 1) return holds(current.thread) ? [current] : [];
      const lanes = (current.lanes ?? range(condition.lanes)).filter((lane) => holds(current.thread, lane));
      return lanes.length > 0 ? [{ ...current, lanes }] : [];
    };
    return (running) => {
      const active = running.flatMap(narrow);
      if (active.length > 0) run(active);
    };
  }

  #store({ writes }: Store): Run {
    const compiled = writes.map(({ buffer, indices, value }) => ({
      locate: this.#locator(buffer, 'writes'),
      evaluate: this.#exprs.compile([value, ...indices]),
      lanes: Math.max(1, ...indices.map(({ lanes }) => lanes)),
    }));
    // A target evaluates both arms of a `select` and the interpreter only one, so check the loads of both.
    const eager = postOrder(
      writes.map(({ value }) => value),
      certainOperands,
    ).filter(({ kind }) => kind === 'load');
    const checkLoads = this.#exprs.compile(eager);
    return (running) => {
      const pending: (() => void)[] = [];
      for (const current of running) {
        for (const { locate, evaluate, lanes } of compiled) {
          for (const lane of lanes > 1 ? (current.lanes ?? range(lanes)) : [current.lanes?.[0]]) {
            this.#switchTo(current.thread, lane);
            checkLoads([]);
            this.#readUndefined = false;
            const [value, ...indices] = evaluate([]);
            const [[{ data, isDefined }, position], defined] = [locate(indices), Number(!this.#readUndefined)];
            pending.push(() => ([data[position], isDefined[position]] = [value, defined]));
          }
        }
      }
      for (const write of pending) write();
    };
  }

  #allocate({ buffer, body }: Allocate): Run {
    const count = elementCount(buffer.shape.map((extent) => this.#exprs.number(extent)));
    const [copies, run] = [buffer.scope === 'local' ? this.#threads.length : 1, this.#compile(body)];
    return (running) => {
      this.#memory.set(
        buffer,
        range(copies).map(() => freshMemory(buffer.dtype, count)),
      );
      run(running);
    };
  }

  #allReduce({ reducer, buffers, indices, threads }: AllReduce): Run {
    const [where, combine] = [indices, reducer.combined].map((exprs) => this.#exprs.compile(exprs));
    const operands = [...reducer.left, ...reducer.right].map((operand) => this.#exprs.cell(operand));
    const locators = buffers.map((buffer) => this.#locator(buffer, 'reduces'));
    const groupOf = (thread: number): string =>
      String(this.#threads[thread].filter((_, i) => !threads.includes(THREAD_AXES[i])));
    return (running) => {
      const groups = new Map<string, [Memory, number][][]>();
      for (const { thread } of running) {
        this.#switchTo(thread);
        const tuple = locators.map((locate) => locate(where([])));
        groups.get(groupOf(thread))?.push(tuple) ?? groups.set(groupOf(thread), [tuple]);
      }
      for (const tuples of groups.values()) {
        const defined = Number(tuples.flat().every(([{ isDefined }, position]) => isDefined[position]));
        const total = tuples
          .map((tuple) => tuple.map(([{ data }, position]) => data[position]))
          .reduce((left, right) => {
            for (const [i, value] of left.concat(right).entries()) operands[i].value = value;
            return combine([]);
          });
        for (const tuple of tuples)
          for (const [i, [{ data, isDefined }, at]] of tuple.entries()) [data[at], isDefined[at]] = [total[i], defined];
      }
    };
  }
}

/** Runs `nest` on the memory of its global buffers. An access out of bounds throws a violation. */
export function interpretNest(
  nest: Stmt,
  globals: ReadonlyMap<Buffer, Memory>,
  symbols: ReadonlyMap<Size, number>,
): void {
  new NestInterpreter(nest, globals, symbols).launch(nest);
}
