import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

// A tutorial's page is prose around fenced blocks that its program fills. tutorials/README.md lists their kinds.

const BLOCK = /^```(\w+) (source|output|sample)(?: (\d+))?\n[\s\S]*?^```$/gm;
const PICTURE = /\bpictures\/([\w-]+\.svg)/g;
/** How each step starts, in a program and in what it prints. */
const STEP_IN_SOURCE = /^step\((\d+), .*\n/m;
const STEP_IN_OUTPUT = /^== (\d+)\. .*\n/m;
const TIMING = / *[\d.]+ ?(ms|µs|GFLOP\/s|%)/g;

/** The tutorials' names, such as `03-wasm-schedules`. */
export function tutorialNames(root: string): string[] {
  return readdirSync(join(root, 'tutorials')).flatMap((file) => /^(\d+-.*)\.ts$/.exec(file)?.[1] ?? []);
}

function stepOf(text: string, start: RegExp, step: string | undefined): string {
  if (step === undefined) return text;
  const parts = text.split(start);
  if (!parts.includes(step)) throw new Error(`the page shows step ${step}, which its program does not have`);
  return parts[parts.indexOf(step) + 1];
}

/** Runs a built tutorial, and gives its page and its pictures as they should be, by their paths under `tutorials/`. */
export function runTutorial(root: string, name: string, env: NodeJS.ProcessEnv = process.env): Map<string, string> {
  const read = (extension: string): string => readFileSync(join(root, 'tutorials', name + extension), 'utf8');
  const cwd = mkdtempSync(join(tmpdir(), 'topi-tutorial-'));
  try {
    const program = join(root, 'dist/tutorials', `${name}.js`);
    const printed = execFileSync(process.execPath, [program], { cwd, env, encoding: 'utf8' });
    const page = read('.md').replace(BLOCK, (block, _, kind, step) => {
      const text =
        kind === 'source' ? stepOf(read('.ts'), STEP_IN_SOURCE, step) : stepOf(printed, STEP_IN_OUTPUT, step);
      return `${block.split('\n', 1)[0]}\n${text.replace(/^\n+/, '').trimEnd()}\n\`\`\``;
    });
    const pictures = [...page.matchAll(PICTURE)].map(([path, file]): [string, string] => [
      path,
      readFileSync(join(cwd, 'out', file), 'utf8'),
    ]);
    return new Map([[`${name}.md`, page], ...pictures]);
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

/** A page without what differs from run to run. */
export function withoutMeasurements(text: string): string {
  return text.replace(BLOCK, (block, _, kind) => (kind === 'sample' ? '' : block.replace(TIMING, ' $1')));
}

/** What a page or a picture now holds; nothing if it is absent. */
export function stored(root: string, path: string): string {
  const file = join(root, 'tutorials', path);
  return existsSync(file) ? readFileSync(file, 'utf8') : '';
}
