import type { Expr } from '../../../ir/expr.ts';
import type { Call, Place, Program } from '../../../ir/program.ts';
import { dimension } from '../../../ir/shape.ts';
import { braces, commentText, wrapList } from '../../gpu/emit/lines.ts';
import { CUDA } from '../device.ts';
import type { HostSizes } from './host-sizes.ts';
import { type KernelCode, mayExceedGrid } from './kernel.ts';
import { withoutTrailingOnes } from './text.ts';
import { FAULT_BYTES } from './workspace.ts';

/** As many addresses as `write_addresses` takes at once. */
export const ADDRESSES_PER_LAUNCH = 256;

function inArena(place: Place): string {
  if (place.kind === 'weight') return `model->weights + ${place.offset}`;
  return place.kind === 'slot' ? `arena + slots[${place.index}]` : `${place.kind}s[${place.index}]`;
}

export function launchLines(
  { groups }: Program,
  call: Call,
  code: KernelCode,
  sizes: HostSizes,
  addressOf: (place: Place) => string = inArena,
): string[] {
  const { grid, block, threads } = code.launch;
  if (threads === 0) return [];
  const dim3 = (extents: readonly string[]): string => `dim3(${withoutTrailingOnes(extents).join(', ')})`;
  const capped = (extent: Expr, i: number): Expr =>
    mayExceedGrid(extent, i) ? extent.min(CUDA.blocksInYAndZ) : extent;
  const blocks = grid.map((extent, i) =>
    extent.kind === 'const' ? sizes.text(capped(extent, i)) : `unsigned(${sizes.text(capped(extent, i))})`,
  );
  const start = (items: readonly string[], sharedBytes = 0): string[] =>
    wrapList(`if (status == cudaSuccess) status = launch${sharedBytes > 0 ? `<${sharedBytes}>` : ''}(`, items, ');');
  const addresses = call.args.map(addressOf);
  const lines = [`TOPI_BEFORE_KERNEL(${call.group}); // ${commentText(groups[call.group].name)}`];
  for (let at = 0; code.takesTable && at < addresses.length; at += ADDRESSES_PER_LAUNCH) {
    const some = addresses.slice(at, at + ADDRESSES_PER_LAUNCH);
    const list = some.map(
      (address, i) => `${i === 0 ? 'Addresses{{' : ''}${address}${i + 1 === some.length ? '}}' : ''}`,
    );
    lines.push(
      ...start([
        'write_addresses',
        'dim3(1)',
        'dim3(1)',
        'stream',
        `arena + ${FAULT_BYTES + 8 * at}`,
        ...list,
        `${some.length}`,
      ]),
    );
  }
  const steps = code.hostLoops.map((_, depth) => sizes.stepName(depth));
  const values = [
    ...(code.takesTable ? [`arena + ${FAULT_BYTES}`] : addresses),
    ...steps,
    ...code.sizes.map((size) => sizes.text(size)),
    ...code.divisors.map((divisor) => `Divisor(${sizes.text(divisor)})`),
    ...(code.faults ? ['workspace'] : []),
  ];
  const repeated = code.hostLoops.reduceRight(
    (inner, { begin, end }, depth) => {
      const step = steps[depth];
      return braces(
        `for (int ${step} = ${sizes.text(begin)}; ${step} < ${sizes.text(dimension(end))}; ${step}++)`,
        inner,
      );
    },
    start([code.name, dim3(blocks), dim3(block.map(String)), 'stream', ...values], code.sharedBytes),
  );
  return [...lines, ...repeated];
}
