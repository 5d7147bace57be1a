import type { Expr } from '../ir/expr.ts';
import type { Port, Program, State } from '../ir/program.ts';
import type { Requirement } from '../ir/requirement.ts';
import {
  BODY_MANIFEST_VERSION,
  type CommonManifest,
  MANIFEST_VERSION,
  type Manifest,
  type PortInfo,
  type RequirementInfo,
  type Signature,
  type StateInfo,
} from '../runtime/manifest.ts';
import { aligned } from '../runtime/wasm/layout.ts';
import { RUN_COUNTER } from '../te/sources.ts';
import { SizeWriter } from './size-writer.ts';

export const MANIFEST_FILE = 'manifest.json';

export const describeRequirement = ({ condition, message }: Requirement, { write }: SizeWriter): RequirementInfo => ({
  condition: write(condition),
  message: message.map((part) => (typeof part === 'string' ? part : { size: write(part) })),
});

export function signatureOf(program: Program, sizes: SizeWriter): Signature {
  const describe = ({ name, dtype, shape, binds }: Port): PortInfo => ({
    name,
    dtype,
    shape: shape.map(sizes.write),
    ...(binds && { binds: binds.name }),
  });
  const describeState = ({ input, output, growth }: State): StateInfo => ({
    input,
    output,
    ...(program.inputs[input].name === RUN_COUNTER.name && { countsRuns: true }),
    ...(growth && { growth: { axis: growth.axis, capacity: sizes.nameOf(growth.capacity) } }),
  });
  return {
    inputs: program.inputs.map(describe),
    outputs: program.outputs.map(describe),
    symbols: program.symbols.map(({ name }) => name),
    sharedSizes: sizes.shared,
    requirements: program.requirements.map((each) => describeRequirement(each, sizes)),
    ...(program.states && { states: program.states.map(describeState) }),
  };
}

/** What every target's manifest says. `files` are the build's other files; `scratch` is memory beyond the arena. */
export function commonManifest(
  program: Program,
  files: readonly string[],
  scratch: readonly Expr[] = [],
): CommonManifest {
  const sizes = new SizeWriter(program.symbols);
  const parts = [...program.slots, scratch].map((choices) => new SizeWriter().largest(choices));
  const isKnown = parts.every((part) => typeof part === 'number');
  return {
    version: program.body ? BODY_MANIFEST_VERSION : MANIFEST_VERSION,
    ...signatureOf(program, sizes),
    kernels: program.groups.map(({ name, nodes, stages }) => ({ name, nodes, ...(stages && { stages }) })),
    scratchBytes: isKnown ? parts.reduce((sum, bytes) => sum + aligned(bytes), 0) : null,
    files: [...files, MANIFEST_FILE],
  };
}

/** One line for each key, and for each entry of a list of objects. */
export function manifestText(manifest: Manifest): string {
  const lines = Object.entries(manifest).map(([key, value]) => {
    const isTable = Array.isArray(value) && typeof value[0] === 'object';
    const text = isTable
      ? `[\n${value.map((row) => `    ${JSON.stringify(row)}`).join(',\n')}\n  ]`
      : JSON.stringify(value);
    return `  "${key}": ${text}`;
  });
  return `{\n${lines.join(',\n')}\n}\n`;
}
