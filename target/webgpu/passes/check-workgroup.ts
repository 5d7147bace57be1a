import { bytesOf, type DType } from '../../../ir/dtype.ts';
import { staticBytes } from '../../../ir/shape.ts';
import type { Buffer, Stmt } from '../../../ir/stmt.ts';
import { describeNest, statementsOf } from '../../../ir/traverse-stmt.ts';
import type { Pass } from '../../../schedule/pass.ts';
import { TooLarge } from '../../../schedule/rule.ts';
import { quote, TopiError } from '../../../support/errors.ts';
import { launchOf } from '../../gpu/launch.ts';
import { WEBGPU } from '../device.ts';

/** Outside storage buffers, a narrow value takes a whole word. */
const heldBytes = (dtype: DType): number => Math.max(4, bytesOf(dtype));

export const sharedBuffersOf = (nest: Stmt): Buffer[] => [
  ...new Set(
    statementsOf(nest).flatMap((stmt) =>
      stmt.kind === 'allocate' && stmt.buffer.scope === 'shared' ? [stmt.buffer] : [],
    ),
  ),
];

/** Reductions over tuples of the same types share one array, with a tuple for each thread. */
function workgroupBytesOf(nest: Stmt): number {
  const tuples = new Map(
    statementsOf(nest).flatMap((stmt) => {
      const types = stmt.kind === 'allReduce' ? stmt.buffers.map(({ dtype }) => dtype) : [];
      return [[types.join(), types.length * Math.max(0, ...types.map(heldBytes))]];
    }),
  );
  const { threads } = launchOf(nest);
  const arrays = [
    ...sharedBuffersOf(nest).map(
      (buffer) => Math.max(1, (staticBytes(buffer) as number) / bytesOf(buffer.dtype)) * heldBytes(buffer.dtype),
    ),
    ...[...tuples.values()].map((bytes) => bytes * threads),
  ];
  return arrays.reduce((total, bytes) => total + Math.ceil(bytes / 16) * 16, 0);
}

/** Refuses what only WGSL cannot do. It needs more shared memory than `checkLaunch` counts. */
export const checkWorkgroup: Pass = {
  name: 'check-workgroup',
  run(nest) {
    for (const stmt of statementsOf(nest)) {
      if (stmt.kind !== 'for' || !stmt.intrinsic) continue;
      const cause = `${describeNest(nest)} is tensorized as ${quote(stmt.intrinsic.name)}, and an intrinsic is CUDA code`;
      throw new TopiError('schedule', `${cause}; on WebGPU, unroll those loops instead`);
    }
    const bytes = workgroupBytesOf(nest);
    if (bytes <= WEBGPU.sharedBytes) return nest;
    throw new TooLarge(
      `${describeNest(nest)} needs ${bytes} bytes of shared memory on WebGPU, where an element takes at least 4, ` +
        `and the limit is ${WEBGPU.sharedBytes}; use smaller tiles, or compute them at an axis further in`,
      bytes / WEBGPU.sharedBytes,
    );
  },
};
