import { type Built, buildOn } from '../../compile/build.ts';
import { graphReader } from '../../compile/read-graph.ts';
import { explore } from '../../report/explore.ts';
import type { ExplorerData } from '../../report/explorer-data.ts';
import { sendWarningsTo } from '../../support/warnings.ts';
import { sizesGivenBy } from '../../tune/run-values.ts';
import { formatOf, type UserProgram } from '../program.ts';
import type { Tell } from '../protocol.ts';
import { hostFor, type MemoryHost } from './host.ts';
import { located } from './problems.ts';
import { type Definition, runScript } from './script.ts';

export interface Build extends Built, Definition {
  readonly host: MemoryHost;
  readonly data: ExplorerData;
}

async function define(program: UserProgram, host: MemoryHost, tell: Tell): Promise<Definition> {
  const printed: string[] = [];
  try {
    if (formatOf(program.name) !== 'script') return { graph: await graphReader(host)(program.name) };
    tell({ kind: 'busy', doing: 'Running your code' });
    return await runScript(program.text ?? '', printed);
  } finally {
    tell({ kind: 'defined', printed });
  }
}

export async function buildProgram(program: UserProgram, tell: Tell): Promise<Build> {
  const warnings: string[] = [];
  sendWarningsTo((message) => warnings.push(message));
  tell({ kind: 'busy', doing: 'Reading' });
  const host = await hostFor(program);
  const definition = await define(program, host, tell);
  const { graph, options, values = {} } = definition;

  tell({ kind: 'busy', doing: 'Compiling' });
  const onProgress = (done: number, total: number): void =>
    tell({ kind: 'busy', doing: `Compiling kernel ${done} of ${total}` });
  const { target, fuse } = program;
  const built = await buildOn(host, graph, { ...options, target, fuse, onProgress }, { keepsPasses: true });
  const sizes = Object.fromEntries(sizesGivenBy(built.artifact.manifest, values));
  const data = await explore(built.drawable, { title: program.name, sizes });
  const told = [...new Set([...(graph.warnings ?? []), ...warnings])];
  tell({ kind: 'built', data, warnings: told.map((message) => located(message, program)) });
  return { ...definition, ...built, host, data };
}
