import { intervalOf } from '../../../ir/arith/simplify.ts';
import { isConstant, size as symbol } from '../../../ir/construct.ts';
import { estimateBytes, estimateVolume } from '../../../ir/estimate.ts';
import type { Expr, Fault, Size } from '../../../ir/expr.ts';
import type { Kernel } from '../../../ir/program.ts';
import { sizesIn } from '../../../ir/shape.ts';
import {
  BLOCK_AXES,
  type Buffer,
  type For,
  type GpuAxis,
  isGpuAxis,
  type Stmt,
  THREAD_AXES,
  threadIndex,
} from '../../../ir/stmt.ts';
import { canFault, nodesOf, rewriter } from '../../../ir/traverse.ts';
import { ownExprs, readsOf, splitAtLaunch, statementsOf, writesOf } from '../../../ir/traverse-stmt.ts';
import { withAddresses, withHostQuotients } from '../../gpu/emit/indices.ts';
import { braces, commentText, indent, wrapList } from '../../gpu/emit/lines.ts';
import { loopName, positionName } from '../../gpu/emit/names.ts';
import { type Launch, launchOf } from '../../gpu/launch.ts';
import { CUDA } from '../device.ts';
import { Names } from './names.ts';
import { divisorOf, typeName } from './operations.ts';
import { StatementWriter } from './statements.ts';
import { evaluation } from './values.ts';

/** A `__global__` function. Its parameters are the kernel's buffers, the variables of `hostLoops`, `sizes`, `divisors`, and the fault word if any. */
export interface KernelCode {
  readonly name: string;
  readonly lines: readonly string[];
  readonly launch: Launch;
  /** The shared memory that its launch must ask for. */
  readonly sharedBytes: number;
  /** It is launched once for each of their iterations. */
  readonly hostLoops: readonly For[];
  readonly sizes: readonly Size[];
  readonly divisors: readonly Expr[];
  readonly faults: boolean;
  /** Whether its buffers are too many to be parameters, and come as one table of addresses. */
  readonly takesTable: boolean;
}

const DIVISOR_BYTES = 12;

/** Whether the blocks along grid axis `i` may be more than a launch can have. */
export const mayExceedGrid = (extent: Expr, i: number): boolean => i > 0 && intervalOf(extent)[1] > CUDA.blocksInYAndZ;

/** The fewest registers that a thread should get, and what it needs beside its arrays: with a loop, and without one. */
const REGISTERS = { looping: { least: 128, beside: 56 }, straight: { least: 80, beside: 24 } };
/** An array of this many elements is a register tile. Without a loop, ptxas copes with fewer words than this in all. */
const [TILE_ELEMENTS, FEW_WORDS] = [16, 32];

/**
 * The threads of a block and, if they hold much in registers, how many blocks should fit a multiprocessor. Left to itself,
 * ptxas either spills a little to fit another block, or takes so many registers that only one fits.
 */
function launchBounds(statements: readonly Stmt[], launch: Launch): number[] {
  const threads = Math.max(1, launch.threads);
  const hasLoop = statements.some((stmt) => stmt.kind === 'for' && stmt.mode === 'serial');
  const words = statements.reduce((total, stmt) => {
    if (stmt.kind !== 'allocate' || stmt.buffer.scope !== 'local') return total;
    const elements = estimateVolume(stmt.buffer.shape);
    if (!hasLoop) return total + elements;
    return total + (elements >= TILE_ELEMENTS ? estimateBytes(stmt.buffer) / 4 : 0);
  }, 0);
  if (words < (hasLoop ? 1 : FEW_WORDS)) return [threads];
  const { least, beside } = hasLoop ? REGISTERS.looping : REGISTERS.straight;
  const blocks = Math.floor(CUDA.registers / threads / Math.max(least, words + beside));
  return [threads, Math.max(1, Math.min(blocks, hasLoop ? 2 : 8))];
}

/** The CUDA function for `kernel`. */
export function emitKernel(kernel: Kernel, name: string, faultCode: (fault: Fault) => number): KernelCode {
  const { hostLoops, launched } = splitAtLaunch(kernel.body);
  const body = withHostQuotients(withAddresses(launched));
  const launch = launchOf(body);
  const statements = statementsOf(body);
  const strided = [1, 2].filter((i) => mayExceedGrid(launch.grid[i], i));
  const isWholeAxis = (stmt: Stmt): boolean =>
    stmt.kind === 'for' && isGpuAxis(stmt.mode) && isConstant(stmt.begin, 0) && stmt.end === stmt.variable.extent;
  const exprs = [
    ...statements.flatMap((stmt) => (isWholeAxis(stmt) ? [] : ownExprs(stmt))),
    ...strided.map((i) => launch.grid[i]),
  ];
  const sizes = sizesIn(exprs);
  const divisors = [...new Set(nodesOf(exprs).flatMap((expr) => divisorOf(expr) ?? []))];
  const faults = exprs.some(canFault);
  const takesTable =
    8 * (kernel.params.length + 1) + 4 * (hostLoops.length + sizes.length) + DIVISOR_BYTES * divisors.length >
    CUDA.parameterBytes;

  const names = new Names();
  for (const axis of THREAD_AXES) names.alias(threadIndex(axis), positionName(axis));
  const written = new Set(writesOf(body).map(({ buffer }) => buffer));
  const pointerTo = (buffer: Buffer): string => `${written.has(buffer) ? '' : 'const '}${typeName(buffer.dtype)} *`;
  // __restrict__ would let nvcc move a read of another thread's result across the barrier before it.
  const read = new Set(readsOf(body).map(({ buffer }) => buffer));
  const promise = (buffer: Buffer): string => (written.has(buffer) && read.has(buffer) ? '' : '__restrict__ ');
  const pointers = kernel.params.map((buffer) => pointerTo(buffer) + promise(buffer) + names.declare(buffer));
  const sizeParameters = sizes.map((size) => `int ${names.declare(size, size.definition ? 'extent' : size.name)}`);
  const divisorNames = new Map(
    divisors.map((divisor) => [divisor, names.fresh(`by_${divisor.vars.map((size) => names.of(size)).join('_')}`)]),
  );
  const parameters = [
    ...(takesTable ? ['void *const *addresses'] : pointers),
    ...hostLoops.map(({ variable }) => `[[maybe_unused]] int ${names.declare(variable, loopName(variable.name))}`),
    ...sizeParameters,
    ...[...divisorNames.values()].map((divisor) => `Divisor ${divisor}`),
    ...(faults ? ['int *fault'] : []),
  ];
  if (takesTable) {
    for (const [i, buffer] of kernel.params.entries()) {
      names.alias(buffer, `static_cast<${pointerTo(buffer)}>(addresses[${i}])`);
    }
  }

  const writer = new StatementWriter(body, names, divisorNames, faultCode);
  let lines = writer.write(body);
  const declare = (axes: readonly GpuAxis[], value: (axis: GpuAxis) => string): string[] => {
    const needed = axes.filter((axis) => writer.used.has(positionName(axis)));
    return needed.length > 0
      ? [`const int ${needed.map((axis) => `${positionName(axis)} = ${value(axis)}`).join(', ')};`]
      : [];
  };
  // A block that stands in for several must not start on the next while its threads still read shared memory.
  if (strided.length > 0 && statements.some(({ kind }) => kind === 'barrier')) lines.push('__syncthreads();');
  for (const i of strided) {
    const [position, extent] = [names.fresh(`block_${'xyz'[i]}`), evaluation([launch.grid[i]], writer)];
    const range = `${position} = ${BLOCK_AXES[i]}; ${position} < unsigned(${extent.results[0].text})`;
    const inside = [...declare([BLOCK_AXES[i]], () => position), ...lines];
    lines = [...extent.lines, ...braces(`for (unsigned ${range}; ${position} += gridDim.${'xyz'[i]})`, inside)];
  }
  const direct = [BLOCK_AXES.filter((_, i) => !strided.includes(i)), THREAD_AXES];
  lines = [...direct.flatMap((axes) => declare(axes, String)), ...lines];
  const inParameters = rewriter({ before: (expr) => (expr.kind === 'size' ? symbol(names.of(expr)) : undefined) });
  const legend = [
    ...sizes.flatMap((size) => (size.definition ? [`// ${names.of(size)} is ${commentText(size.name)}`] : [])),
    ...[...divisorNames].map(([divisor, named]) => `// ${named} divides by ${inParameters(divisor)}`),
  ];
  const signature = wrapList(`${name}(`, parameters, ') {');
  lines = [
    `__global__ void __launch_bounds__(${launchBounds(statements, launch).join(', ')})`,
    ...signature,
    ...indent([...legend, ...lines]),
    '}',
  ];
  return {
    name,
    lines,
    launch,
    sharedBytes: writer.dynamicShared.bytes,
    hostLoops,
    sizes,
    divisors,
    faults,
    takesTable,
  };
}
