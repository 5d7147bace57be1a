import { intervalOf } from '../../../ir/arith/simplify.ts';
import { isConstant } from '../../../ir/construct.ts';
import type { Fault, Size } from '../../../ir/expr.ts';
import type { Kernel } from '../../../ir/program.ts';
import { sizesIn } from '../../../ir/shape.ts';
import { BLOCK_AXES, type For, THREAD_AXES, threadIndex } from '../../../ir/stmt.ts';
import { canFault } from '../../../ir/traverse.ts';
import { exprsOf, splitAtLaunch, writesOf } from '../../../ir/traverse-stmt.ts';
import { type BindingInfo, MAX_WORKGROUPS } from '../../../runtime/manifest.ts';
import { withAddresses, withHostQuotients } from '../../gpu/emit/indices.ts';
import { braces, wrapList } from '../../gpu/emit/lines.ts';
import { loopName, positionName } from '../../gpu/emit/names.ts';
import { type Launch, launchOf } from '../../gpu/launch.ts';
import { WEBGPU } from '../device.ts';
import { sharedBuffersOf } from '../passes/check-workgroup.ts';
import { planBindings } from './bindings.ts';
import { arrayType, StatementWriter } from './statements.ts';
import { Storage } from './storage.ts';
import { type Library, wgslNames } from './values.ts';

/** A WGSL module, without the library's functions. `ShaderInfo` describes its interface. */
export interface KernelCode {
  readonly lines: readonly string[];
  readonly launch: Launch;
  /** It is dispatched once for each of their iterations. */
  readonly hostLoops: readonly For[];
  readonly sizes: readonly Size[];
  readonly bindings: readonly BindingInfo[];
  readonly faults: boolean;
  readonly isFolded: boolean;
}

/** A workgroup is one row of threads, since subgroups are cut from a row in the same way everywhere. */
function threadPositions({ block }: Launch): string[] {
  return THREAD_AXES.map((axis, i) => {
    const [stride, beyond] = [block.slice(0, i), block.slice(i + 1)].map((extents) =>
      extents.reduce((a, b) => a * b, 1),
    );
    const position = `i32(thread)${stride > 1 ? ` / ${stride}` : ''}${beyond > 1 ? ` % ${Math.max(1, block[i])}` : ''}`;
    return `let ${positionName(axis)} = ${block[i] > 1 ? position : 0};`;
  });
}

function blockPositions({ grid }: Launch, isFolded: boolean): string[] {
  if (!isFolded) return BLOCK_AXES.map((axis, i) => `let ${positionName(axis)} = i32(group.${'xyz'[i]});`);
  const isRow = grid.slice(1).every((extent) => isConstant(extent, 1));
  return [
    `let number = group.y * ${MAX_WORKGROUPS}u + group.x;`,
    'if (number >= args.grid_x * args.grid_y * args.grid_z) { return; }',
    `let bx = i32(number${isRow ? '' : ' % args.grid_x'});`,
    'let by = i32(number / args.grid_x % args.grid_y);',
    'let bz = i32(number / args.grid_x / args.grid_y);',
  ];
}

export function emitKernel(
  { body: nest, params }: Kernel,
  library: Library,
  faultNumber: (fault: Fault) => number,
): KernelCode {
  const { hostLoops, launched } = splitAtLaunch(nest);
  const body = withHostQuotients(withAddresses(launched));
  const [launch, exprs] = [launchOf(body), exprsOf(body)];
  const [sizes, faults] = [sizesIn(exprs), exprs.some(canFault)];
  const isFolded = launch.grid.some((extent) => intervalOf(extent)[1] > MAX_WORKGROUPS);
  const written = new Set(writesOf(body).map(({ buffer }) => buffer));
  const bindings = planBindings(params, written, WEBGPU.storageBindings - Number(faults));

  const names = wgslNames();
  for (const axis of THREAD_AXES) names.alias(threadIndex(axis), positionName(axis));
  const storage = new Storage(body, params, bindings, names);
  const shared = sharedBuffersOf(body).map(
    (buffer) => `var<workgroup> ${names.declare(buffer)}: ${arrayType(buffer)};`,
  );
  const argument = (variable: object, wanted: string): string => {
    const name = names.fresh(wanted);
    names.alias(variable, `args.${name}`);
    return name;
  };
  const integers = [
    ...hostLoops.map(({ variable }) => argument(variable, loopName(variable.name))),
    ...sizes.map((size) => argument(size, size.definition ? 'extent' : size.name)),
    ...storage.starts,
  ];
  const fields = [
    ...['zero', 'grid_x', 'grid_y', 'grid_z'].map((name) => `${name}: u32`),
    ...integers.map((name) => `${name}: i32`),
  ];

  const writer = new StatementWriter(body, storage, { names, library, faultNumber });
  const statements = writer.write(body);
  const mentioned = new Set(statements.join('\n').match(/\b[bt][xyz]\b/g));
  const positions = [...blockPositions(launch, isFolded), ...threadPositions(launch)].filter((line) => {
    const declared = /^let ([bt][xyz]) /.exec(line)?.[1];
    return !declared || mentioned.has(declared);
  });
  const lines = [
    ...wrapList('struct Arguments { ', fields, ' }', '  '),
    '@group(1) @binding(0) var<uniform> args: Arguments;',
    ...(faults
      ? [`@group(0) @binding(${bindings.length}) var<storage, read_write> fault: array<atomic<u32>, 5>;`]
      : []),
    ...storage.declarations,
    ...shared,
    ...writer.reductions.declarations,
    `@compute @workgroup_size(${Math.max(1, launch.threads)})`,
    ...braces('fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32)', [
      ...positions,
      ...statements,
    ]),
  ];
  return { lines, launch, hostLoops, sizes, bindings, faults, isFolded };
}
