import { type Format, formatOf, type UserProgram } from '../program.ts';
import { EXAMPLES } from './examples.ts';
import { LINK_PREFIX, linkTo, programIn } from './link.ts';

// Where a program comes from: a link, this tab before a reload, the user's files, or the first example.

export interface Opening {
  readonly program: UserProgram;
  /** Why it must not run until the user says so. */
  readonly heldBecause?: string;
  readonly notice?: string;
}

const READS_FILES: readonly (Format | undefined)[] = ['onnx', 'json'];
const FROM_LINK = 'This program came from a link, and nothing has run yet. Read it first.';
const UNFINISHED = 'This program had not finished when the page was left, so it has not been started again.';

export function openingInAddress(): Opening {
  const [{ program: first }] = EXAMPLES;
  if (!location.hash.startsWith(LINK_PREFIX)) return (history.state as Opening | null) ?? { program: first };
  const program = programIn(location.hash);
  if (program) return { program, heldBecause: FROM_LINK };
  return { program: first, notice: 'The link is damaged, or was cut short. This is the first example instead.' };
}

/** Keeps a program for a reload of this tab. One that may have crashed the page is not run again by itself. */
export function remember(program: UserProgram, isFinished: boolean): void {
  // The address may be all that the user has of a link.
  if (location.hash.startsWith(LINK_PREFIX) && location.hash === linkTo(program)) return;
  const opening: Opening = { program, heldBecause: isFinished ? undefined : UNFINISHED };
  history.replaceState(program.files?.length ? null : opening, '', location.pathname + location.search);
}

/** `before` with files that are no models, such as the weights that it has asked for. */
function withFiles(before: Opening, files: readonly File[]): Opening {
  const { program, heldBecause } = before;
  const names = files.map(({ name }) => name);
  if (!READS_FILES.includes(formatOf(program.name)))
    return {
      ...before,
      notice: `${names[0]} is not a model. The playground opens .onnx, .json, .tc, .ts and .js files.`,
    };
  return {
    program: { ...program, files: [...(program.files ?? []).filter(({ name }) => !names.includes(name)), ...files] },
    heldBecause,
    notice: `${program.name} can now read ${names.join(', ')}.`,
  };
}

/** The model among `files`, with the others as what it may read. */
export async function openingAmong(files: readonly File[], before: Opening): Promise<Opening> {
  const { target, fuse } = before.program;
  const model = files.find(({ name }) => formatOf(name) === 'onnx') ?? files.find(({ name }) => formatOf(name));
  if (!model) return withFiles(before, files);
  if (formatOf(model.name) === 'onnx') return { program: { name: model.name, files, target, fuse } };
  const text = (await model.text()).replace(/\r\n?/g, '\n');
  return { program: { name: model.name, text, files: files.filter((file) => file !== model), target, fuse } };
}
