import { constantOf } from '../../../ir/construct.ts';
import type { Expr, Fault } from '../../../ir/expr.ts';
import type { Kernel, Program } from '../../../ir/program.ts';
import { nodesOf } from '../../../ir/traverse.ts';
import { exprsOf } from '../../../ir/traverse-stmt.ts';
import type { LaunchInfo } from '../../../runtime/manifest.ts';
import { quote, TopiError } from '../../../support/errors.ts';
import { commentText, wrapList } from '../../gpu/emit/lines.ts';
import { emitKernel, type KernelCode } from './kernel.ts';
import { Library } from './values.ts';

export interface Shader extends KernelCode {
  /** The positions in `sections` of its own text, and then of the functions that it calls. */
  readonly sections: readonly number[];
}

export interface WgslCode {
  /** Kernels and functions, each once. None has a blank line. */
  readonly sections: readonly string[];
  readonly shaders: ReadonlyMap<Kernel, Shader>;
  readonly launches: readonly LaunchInfo[];
}

function refuseFloat64({ inputs, outputs, calls, groups }: Program): void {
  const refuse = (cause: string): never => {
    throw new TopiError('unsupported', `${cause}, which WebGPU does not have; use float32, or build for wasm or cuda`);
  };
  for (const [role, ports] of [
    ['input', inputs],
    ['output', outputs],
  ] as const)
    for (const { name, dtype } of ports) if (dtype === 'float64') refuse(`${role} ${quote(name)} is float64`);
  for (const { kernel, group } of new Map(calls.map((call) => [call.kernel, call])).values()) {
    if (nodesOf(exprsOf(kernel.body)).every(({ dtype }) => dtype !== 'float64')) continue;
    refuse(`the kernel of ${groups[group].nodes.map(quote).join(', ') || quote(kernel.name)} computes in float64`);
  }
}

const listed = (extent: Expr): number | string => constantOf(extent) ?? String(extent);

/** A lowered model as WGSL modules, one for each kernel. */
export function emitWgsl(program: Program): WgslCode {
  refuseFloat64(program);
  const library = new Library();
  const faultNumber = ({ message }: Fault): number => program.faults.indexOf(message) + 1;
  const positions = new Map<string, number>();
  const positionOf = (section: string): number =>
    positions.get(section) ?? positions.set(section, positions.size).size - 1;
  const shaders = new Map<Kernel, Shader>();
  for (const { kernel, group } of program.calls) {
    if (shaders.has(kernel)) continue;
    const code = emitKernel(kernel, library, faultNumber);
    const { nodes, operators } = program.groups[group];
    const members = nodes.map((node, i) => commentText(operators[i] ? `${node} (${operators[i]})` : node));
    const text = [...wrapList('// Nodes: ', members, '', '//        '), ...code.lines].join('\n');
    shaders.set(kernel, { ...code, sections: [text, ...library.neededBy(text)].map(positionOf) });
  }
  const launches = program.calls.map(({ kernel, group }) => {
    const { launch, hostLoops } = shaders.get(kernel) as Shader;
    const steps = hostLoops.length > 0 && { steps: hostLoops.map(({ end }) => listed(end)) };
    return { name: kernel.name, kernel: group, grid: launch.grid.map(listed), block: launch.block, ...steps };
  });
  return { sections: [...positions.keys()], shaders, launches };
}
