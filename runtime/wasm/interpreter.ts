import { endlessLoopParts, TopiError } from '../../support/errors.ts';
import type { InstructionInfo, PlaceInfo, RequirementInfo, WasmProgram } from '../manifest.ts';
import { ChangingSizes } from '../sizes.ts';
import { callKernel, type Engine, faultIn } from './engine.ts';
import { type Block, emptyBlock, exchange, Heap } from './heap.ts';
import { aligned, WEIGHTS_ADDRESS } from './layout.ts';

/** Does one instruction, and gives the position of the next if that is not the one after it. */
type Operation = (() => void) | (() => number | undefined);
type Of<Kind> = Extract<InstructionInfo, { readonly kind: Kind }>;

const MAX_SIZE = 2 ** 31 - 1;

/**
 * A list without the reservations and checks that only repeat earlier ones, as each layer of a model does. One counts
 * as done until sizes or blocks may have changed.
 */
function withoutRepeats(instructions: readonly InstructionInfo[]): InstructionInfo[] {
  const done = new Set<string>();
  const isNew = (what: unknown): boolean => done.size < done.add(JSON.stringify(what)).size;
  return instructions.flatMap((instruction): InstructionInfo[] => {
    if (instruction.kind === 'reserve') return isNew(instruction) ? [instruction] : [];
    if (instruction.kind === 'check') {
      const requirements = instruction.requirements.filter(({ condition }) => isNew(condition));
      return requirements.length > 0 ? [{ ...instruction, requirements }] : [];
    }
    if (instruction.kind !== 'call' && instruction.kind !== 'append') done.clear();
    return [instruction];
  });
}

/** Runs the body of a program. Its instructions become a flat list with jumps, so that a run can pause and go on. */
export class Interpreter {
  readonly heap: Heap;
  readonly sizes: ChangingSizes;
  readonly places: Readonly<Record<'input' | 'output' | 'slot', readonly Block[]>>;
  /** Throws unless the sizes meet what the model asks before a run. */
  readonly checkRequirements: () => void;
  /** Gives each extent of each output at the moment. */
  readonly outputShapes: readonly (readonly (() => number)[])[];
  readonly #program: WasmProgram;
  readonly #engine: Engine;
  readonly #scratch: Block;
  readonly #operations: Operation[] = [];
  #position = 0;
  #turns = 0;
  #maxTurns = 0;
  #times: number[] | undefined;

  constructor(program: WasmProgram, engine: Engine) {
    this.#program = program;
    this.#engine = engine;
    this.heap = new Heap(engine.memory, WEIGHTS_ADDRESS + aligned(program.weightBytes));
    this.sizes = new ChangingSizes(program.sharedSizes);
    const blocks = (list: readonly unknown[]): Block[] => list.map(() => emptyBlock(this.heap.start));
    this.places = { input: blocks(program.inputs), output: blocks(program.outputs), slot: blocks(program.slots) };
    this.#scratch = emptyBlock(this.heap.start);
    this.checkRequirements = this.#check(program.requirements);
    this.outputShapes = program.outputs.map(({ shape }) => shape.map((dim) => this.sizes.compile(dim)));
    for (const instruction of withoutRepeats(program.body ?? [])) this.#add(instruction);
  }

  begin(maxTurns: number, times?: number[]): void {
    this.heap.words.fill(0, 0, 2);
    this.#position = this.#turns = 0;
    this.#maxTurns = maxTurns;
    this.#times = times;
  }

  /** Goes on to the end and gives true; or stops after the first turn of a loop that ends later than `deadline`. */
  proceed(deadline?: number): boolean {
    const operations = this.#operations;
    while (this.#position < operations.length) {
      const here = this.#position;
      this.#position = (operations[here]() as number | undefined) ?? here + 1;
      if (this.#position < here && deadline !== undefined && Date.now() >= deadline) return false;
    }
    return true;
  }

  #blockAt([kind, at]: PlaceInfo): Block {
    return kind === 'weight' ? emptyBlock(WEIGHTS_ADDRESS + at) : this.places[kind][at];
  }

  #add(instruction: InstructionInfo): void {
    const operations = this.#operations;
    if (instruction.kind !== 'if' && instruction.kind !== 'while')
      return void operations.push(this.#simple(instruction));
    const holds = this.sizes.compile(instruction.condition);
    const [first, second] = instruction.kind === 'if' ? instruction.arms : [instruction.body, []];
    const start = operations.length;
    let [otherwise, end] = [0, 0];
    operations.push(() => (holds() ? undefined : otherwise));
    if (instruction.kind === 'while') {
      operations.push(() => {
        if (++this.#turns > this.#maxTurns)
          throw new TopiError('limit', endlessLoopParts(instruction.name, this.#maxTurns).join(''));
      });
    }
    for (const inner of withoutRepeats(first)) this.#add(inner);
    otherwise = operations.push(() => (instruction.kind === 'while' ? start : end));
    for (const inner of withoutRepeats(second)) this.#add(inner);
    end = operations.length;
  }

  #simple(instruction: Exclude<InstructionInfo, Of<'if' | 'while'>>): Operation {
    const { heap, sizes } = this;
    switch (instruction.kind) {
      case 'call':
        return this.#call(instruction.call);
      case 'check':
        return this.#check(instruction.requirements);
      case 'reserve': {
        const [block, bytes] = [this.#blockAt(instruction.place), sizes.compile(instruction.bytes)];
        return () => heap.grow(block, bytes());
      }
      case 'read': {
        const block = this.#blockAt(instruction.from);
        return () => {
          const at = block.address / 4;
          if (heap.words[at + 1] === 0 && heap.words[at] <= MAX_SIZE)
            return sizes.set(instruction.size, heap.words[at]);
          throw new TopiError('shape', `${instruction.message}, not ${heap.view(block, 'int64', []).data[0]}`);
        };
      }
      case 'assign': {
        const values = instruction.values.map((value) => sizes.compile(value));
        return () => {
          const numbers = values.map((value) => value());
          for (let i = 0; i < numbers.length; i++) sizes.set(instruction.sizes[i], numbers[i]);
        };
      }
      case 'move': {
        const [to, from] = [this.#blockAt(instruction.to), this.#blockAt(instruction.from)];
        return () => exchange(to, from);
      }
      case 'append':
        return this.#append(instruction);
    }
  }

  #check(requirements: readonly RequirementInfo[]): () => void {
    const conditions = requirements.map(({ condition }) => this.sizes.compile(condition));
    return () => {
      const broken = conditions.findIndex((holds) => !holds());
      if (broken < 0) return;
      const parts = requirements[broken].message.map((part) =>
        typeof part === 'string' ? part : this.sizes.compile(part.size)(),
      );
      throw new TopiError('shape', parts.join(''));
    };
  }

  #append(instruction: Of<'append'>): Operation {
    const [to, from] = [this.#blockAt(instruction.to), this.#blockAt(instruction.from)];
    const formulas = (['rows', 'kept', 'added', 'pitch'] as const).map((key) => this.sizes.compile(instruction[key]));
    return () => {
      const [rows, kept, added, pitch] = formulas.map((formula) => formula());
      this.heap.grow(to, rows * pitch, kept);
      for (let row = 0; row < rows && added > 0; row++) {
        const source = from.address + row * added;
        this.heap.bytes.copyWithin(to.address + row * pitch + kept, source, source + added);
      }
    };
  }

  #call(position: number): Operation {
    const { heap } = this;
    const engine = this.#engine;
    const { args, kernel, function: index } = this.#program.calls[position];
    const described = this.#program.functions[index];
    const blocks = args.map((place) => this.#blockAt(place));
    const [tasks, scratchBytes, ...sizes] = [described.tasks, described.scratchBytes, ...described.sizes].map((size) =>
      this.sizes.compile(size),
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
      let [at, isNew] = [record.address / 4, isFirst];
      for (const { address } of blocks) heap.words[at++] = address;
      for (const size of sizes) {
        const value = size();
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
}
