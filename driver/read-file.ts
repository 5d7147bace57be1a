import { readFileSync, realpathSync, statSync } from 'node:fs';
import { isAbsolute, relative, resolve, sep } from 'node:path';
import { quote, TopiError } from '../ir/errors.ts';

const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: 'there is no such file',
  ENOTDIR: 'there is no such file',
  EACCES: 'permission is denied',
  EISDIR: 'it is a folder',
  ENAMETOOLONG: 'the name is too long',
  ERR_INVALID_ARG_VALUE: 'no file can have that name',
  ERR_FS_FILE_TOO_LARGE: 'it is past the limit of 2 GiB for one file',
};

function reading<T>(shown: string, action: () => T): T {
  try {
    return action();
  } catch (cause) {
    if (cause instanceof TopiError) throw cause;
    const { code = '', message } = cause as NodeJS.ErrnoException;
    throw new TopiError('file', `cannot read ${quote(shown)}: ${CAUSES[code] ?? message}`, { cause });
  }
}

/** The bytes of a file that the user named. */
export function readUserFile(path: string): Uint8Array {
  return reading(path, () => readFileSync(path));
}

function isInside(folder: string, path: string): boolean {
  const route = relative(folder, path);
  return route.split(sep)[0] !== '..' && !isAbsolute(route);
}

/** The bytes of a file that a model names. It must be in or below `folder`, also once links are followed. */
export function readInside(folder: string, given: string): Uint8Array {
  return reading(given, () => {
    const refuse = (cause: string): never => {
      throw new TopiError('file', `cannot read ${quote(given)}: ${cause}`);
    };
    // A model that was written on Windows may separate folders with backslashes.
    const path = resolve(folder, given.replaceAll('\\', '/'));
    if (!isInside(resolve(folder), path)) refuse("it is outside the model's folder; move it inside");
    const real = realpathSync(path);
    if (!isInside(realpathSync(folder), real)) refuse("it links to outside the model's folder; copy the file in");
    if (!statSync(real).isFile()) refuse('it is not a plain file');
    return readFileSync(real);
  });
}
