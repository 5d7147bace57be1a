import { endlessLoopParts, TopiError } from '../support/errors.ts';
import type { InstructionInfo, PlaceInfo, ProgramInfo, RequirementInfo } from './manifest.ts';
import type { Processor } from './processor.ts';
import { ChangingSizes } from './sizes.ts';

/** Does one instruction. It may give the position of the next, or a promise that it will have been done. */
type Operation = (() => void) | (() => number | Promise<void> | undefined);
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
export class Interpreter<Block> {
  readonly processor: Processor<Block>;
  readonly sizes: ChangingSizes;
  readonly places: Readonly<Record<'input' | 'output' | 'slot', readonly Block[]>>;
  /** Throws unless the sizes meet what the model asks before a run. */
  readonly checkRequirements: () => void;
  /** Gives each extent of each output at the moment. */
  readonly outputShapes: readonly (readonly (() => number)[])[];
  readonly #program: ProgramInfo<unknown>;
  readonly #operations: Operation[] = [];
  #position = 0;
  #turns = 0;
  #maxTurns = 0;

  constructor(program: ProgramInfo<unknown>, processor: Processor<Block>) {
    this.#program = program;
    this.processor = processor;
    this.sizes = new ChangingSizes(program.sharedSizes);
    const blocks = (list: readonly unknown[]): Block[] => list.map(() => processor.empty());
    this.places = { input: blocks(program.inputs), output: blocks(program.outputs), slot: blocks(program.slots) };
    this.checkRequirements = this.#check(program.requirements);
    this.outputShapes = program.outputs.map(({ shape }) => shape.map((dim) => this.sizes.compile(dim)));
    for (const instruction of withoutRepeats(program.body ?? [])) this.#add(instruction);
  }

  begin(maxTurns: number, times?: number[]): void {
    this.processor.begin(times);
    this.#position = this.#turns = 0;
    this.#maxTurns = maxTurns;
  }

  /**
   * Goes on to the end and gives nothing, or else gives what to wait for before it is called again: the processor, or after
   * a turn of a loop that ends later than `deadline`, the event loop.
   */
  proceed(deadline?: number): Promise<void> | undefined {
    const operations = this.#operations;
    while (this.#position < operations.length) {
      const here = this.#position++;
      const next = operations[here]() as number | Promise<void> | undefined;
      if (next === undefined) continue;
      if (typeof next !== 'number') return next;
      this.#position = next;
      if (next < here && deadline !== undefined && Date.now() >= deadline) return this.#pause();
    }
    return undefined;
  }

  async #pause(): Promise<void> {
    await this.processor.settle();
    await new Promise((resolve) => setTimeout(resolve));
  }

  #blockAt([kind, at]: PlaceInfo): Block {
    return kind === 'weight' ? this.processor.weightAt(at) : this.places[kind][at];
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
    const { processor, sizes } = this;
    switch (instruction.kind) {
      case 'call': {
        const args = this.#program.calls[instruction.call].args.map((place) => this.#blockAt(place));
        return processor.caller(instruction.call, args, sizes);
      }
      case 'check':
        return this.#check(instruction.requirements);
      case 'reserve': {
        const [block, bytes] = [this.#blockAt(instruction.place), sizes.compile(instruction.bytes)];
        return () => processor.grow(block, bytes());
      }
      case 'read': {
        const block = this.#blockAt(instruction.from);
        const set = (value: number | bigint): void => {
          if (value < 0 || value > MAX_SIZE) throw new TopiError('shape', `${instruction.message}, not ${value}`);
          sizes.set(instruction.size, Number(value));
        };
        return () => {
          const value = processor.integerIn(block);
          return typeof value === 'object' ? value.then(set) : set(value);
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
        return () => processor.exchange(to, from);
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
      this.processor.grow(to, rows * pitch, kept);
      this.processor.copyRows(to, from, { count: rows, length: added, start: kept, toPitch: pitch, fromPitch: added });
    };
  }
}
