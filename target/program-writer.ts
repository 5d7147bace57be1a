import { exprsOfInstruction } from '../ir/instructions.ts';
import type { Instruction, Kernel, Place, Program } from '../ir/program.ts';
import type { InstructionInfo, PlaceInfo, ProgramInfo } from '../runtime/manifest.ts';
import { describeRequirement, signatureOf } from './manifest.ts';
import { SizeWriter } from './size-writer.ts';

const describePlace = (place: Place): PlaceInfo => [place.kind, place.kind === 'weight' ? place.offset : place.index];

/** A program's body as JSON, for a runtime that interprets it. */
function describeBody({ body = [], calls }: Program, sizes: SizeWriter): InstructionInfo[] {
  const { write, nameOf } = sizes;
  const positions = new Map(calls.map((call, i) => [call, i]));
  const describe = (instruction: Instruction): InstructionInfo => {
    const { kind } = instruction;
    switch (kind) {
      case 'call':
        return { kind, call: positions.get(instruction.call) as number };
      case 'check':
        return { kind, requirements: instruction.requirements.map((each) => describeRequirement(each, sizes)) };
      case 'reserve':
        return { kind, place: describePlace(instruction.place), bytes: write(instruction.bytes) };
      case 'read':
        return { ...instruction, size: nameOf(instruction.size), from: describePlace(instruction.from) };
      case 'assign':
        return { kind, sizes: instruction.sizes.map(nameOf), values: instruction.values.map(write) };
      case 'move':
        return { kind, to: describePlace(instruction.to), from: describePlace(instruction.from) };
      case 'append': {
        const { to, from } = instruction;
        const [rows, kept, added, pitch] = exprsOfInstruction(instruction).map(write);
        return { kind, to: describePlace(to), from: describePlace(from), rows, kept, added, pitch };
      }
      case 'if':
        return {
          kind,
          condition: write(instruction.condition),
          arms: instruction.arms.map((arm) => arm.map(describe)),
        };
      case 'while':
        return { ...instruction, condition: write(instruction.condition), body: instruction.body.map(describe) };
    }
  };
  return body.map(describe);
}

/** What a runtime in JavaScript needs in order to run `program`. Its signature replaces the common manifest's. */
export function describeProgram<Emitted, Described>(
  program: Program,
  functions: ReadonlyMap<Kernel, Emitted>,
  describe: (kernel: Kernel, emitted: Emitted, sizes: SizeWriter) => Described,
): ProgramInfo<Described> {
  const sizes = new SizeWriter(program.symbols);
  const positions = new Map([...functions.keys()].map((kernel, i) => [kernel, i]));
  return {
    ...signatureOf(program, sizes),
    weightBytes: program.weights.length,
    slots: program.slots.map((choices) => sizes.largest(choices)),
    functions: [...functions].map(([kernel, emitted]) => describe(kernel, emitted, sizes)),
    calls: program.calls.map(({ kernel, group, args }) => ({
      function: positions.get(kernel) as number,
      kernel: group,
      args: args.map(describePlace),
    })),
    faults: program.faults,
    ...(program.body && { body: describeBody(program, sizes) }),
  };
}
