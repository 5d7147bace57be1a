import { formatOf, type UserProgram } from '../program.ts';
import { EXAMPLES } from './examples.ts';
import { LINK_PREFIX, programIn } from './link.ts';

// Where a program comes from: a link, this tab before a reload, the user's files, or the first example.

export interface Opening {
  readonly program: UserProgram;
  /** Why it must not run until the user says so. */
  readonly heldBecause?: string;
  readonly notice?: string;
}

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
  const opening: Opening = { program, heldBecause: isFinished ? undefined : UNFINISHED };
  history.replaceState(program.files?.length ? null : opening, '', location.pathname + location.search);
}

/** The model among `files`, with the others as what it may read; or why there is none. */
export async function programAmong(files: readonly File[], before: UserProgram): Promise<UserProgram | string> {
  const { target, fuse } = before;
  const model = files.find(({ name }) => formatOf(name) === 'onnx') ?? files.find(({ name }) => formatOf(name));
  // Weights may come after the model that asked for them.
  if (!model && before.files) return { ...before, files: [...before.files, ...files] };
  if (!model) return `${files[0].name} is not a model. The playground opens .onnx, .json, .tc, .ts and .js files.`;
  if (formatOf(model.name) === 'onnx') return { name: model.name, files, target, fuse };
  const text = (await model.text()).replace(/\r\n?/g, '\n');
  return { name: model.name, text, files: files.filter((file) => file !== model), target, fuse };
}
