import type { Expr, Size } from '../../../ir/expr.ts';
import { exprsOfInstruction } from '../../../ir/instructions.ts';
import type { Instruction, Kernel, Place, Program } from '../../../ir/program.ts';
import type { Requirement } from '../../../ir/requirement.ts';
import { endlessLoopParts } from '../../../support/errors.ts';
import { braces, wrapList } from '../../gpu/emit/lines.ts';
import type { HostSizes } from './host-sizes.ts';
import type { KernelCode } from './kernel.ts';
import { launchLines } from './launches.ts';
import { stringLiteral } from './text.ts';

// A program's body as the statements of a host function. All its sizes are in the array `dims`, the late ones after the symbols.

export interface BodyContext {
  readonly program: Program;
  readonly kernels: ReadonlyMap<Kernel, KernelCode>;
  /** The sizes in `dims`. */
  readonly sizes: readonly Size[];
  /** Gives the lines of `write`, after the declarations of the sizes that they use. */
  readonly withSizes: (write: (sizes: HostSizes) => string[]) => string[];
}

/** A format for `fail`, with `%lld` for each part that is no text. The user's text stays text. */
const formatOf = (parts: readonly unknown[]): string =>
  stringLiteral(`%s${parts.map((part) => (typeof part === 'string' ? part.replaceAll('%', '%%') : '%lld')).join('')}`);

export function checkLines(requirements: readonly Requirement[], sizes: HostSizes): string[] {
  return requirements.flatMap(({ condition, message }) => {
    const numbers = message.filter((part): part is Expr => typeof part !== 'string').map((part) => sizes.text(part));
    const values = ['session', 'Error::Size', formatOf(message), ...numbers];
    return wrapList(`if (${sizes.text(condition.not())}) return fail(`, values, ');');
  });
}

function blockOf(place: Place, { states = [] }: Program): string {
  if (place.kind === 'slot' || place.kind === 'output') return `session->${place.kind}s[${place.index}]`;
  const kept = `session->kept[${states.findIndex(({ input }) => place.kind === 'input' && input === place.index)}]`;
  return `(${kept}.usesSpare ? ${kept}.spare : ${kept}.block)`;
}

function addressOf(place: Place, program: Program): string {
  if (place.kind === 'weight') return `model->weights + ${place.offset}`;
  return place.kind === 'input' ? `inputs[${place.index}]` : `${blockOf(place, program)}.data`;
}

function linesOf(instruction: Instruction, sizes: HostSizes, context: BodyContext): string[] {
  const { program } = context;
  const numbers = (): string[] => exprsOfInstruction(instruction).map((expr) => sizes.text(expr));
  const variable = (size: Size): string => `dims[${context.sizes.indexOf(size)}]`;
  const attempt = (name: string, values: readonly string[]): string[] =>
    wrapList(`if (status == cudaSuccess) status = ${name}(`, [...values, 'stream'], ');');
  const orReturn = (name: string, values: readonly string[]): string[] =>
    wrapList(`if (const int code = ${name}(`, ['session', 'status', ...values], ')) return code;');
  switch (instruction.kind) {
    case 'call': {
      const code = context.kernels.get(instruction.call.kernel) as KernelCode;
      return launchLines(program, instruction.call, code, sizes, (place) => addressOf(place, program));
    }
    case 'check':
      return checkLines(instruction.requirements, sizes);
    case 'reserve':
      return attempt('grow', [blockOf(instruction.place, program), ...numbers()]);
    case 'read': {
      const { size, from, message } = instruction;
      return orReturn('read_size', [
        variable(size),
        addressOf(from, program),
        formatOf([`${message}, not `, 0]),
        'stream',
      ]);
    }
    case 'assign':
      return numbers().map((value, i) => `${variable(instruction.sizes[i])} = ${value};`);
    case 'move':
      return [`exchange(${blockOf(instruction.to, program)}, ${blockOf(instruction.from, program)});`];
    case 'append':
      return attempt('append_rows', [
        blockOf(instruction.to, program),
        addressOf(instruction.from, program),
        ...numbers(),
      ]);
    case 'if': {
      const [first, second] = instruction.arms.map((arm) => bodyLines(arm, context));
      return [...braces(`if (${numbers()[0]})`, first), ...braces('else', second)];
    }
    case 'while':
      return braces('while (true)', [
        ...braces(
          '',
          context.withSizes((own) => [`if (${own.text(instruction.condition.not())}) break;`]),
        ),
        ...orReturn('begin_turn', ['options', '++turns', formatOf(endlessLoopParts(instruction.name, 0))]),
        ...bodyLines(instruction.body, context),
      ]);
  }
}

/** Instructions share the declarations of their sizes until one of them may change a size. */
export function bodyLines(body: readonly Instruction[], context: BodyContext): string[] {
  const runs: Instruction[][] = [[]];
  for (const instruction of body) {
    runs[runs.length - 1].push(instruction);
    if (['read', 'assign', 'if', 'while'].includes(instruction.kind)) runs.push([]);
  }
  return runs
    .filter((run) => run.length > 0)
    .flatMap((run) =>
      braces(
        '',
        context.withSizes((sizes) => run.flatMap((each) => linesOf(each, sizes, context))),
      ),
    );
}
