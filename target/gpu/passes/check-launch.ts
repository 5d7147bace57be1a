import { constantOf } from '../../../ir/construct.ts';
import { printShape, staticBytes } from '../../../ir/shape.ts';
import { type Buffer, type For, isThreadAxis, type Stmt } from '../../../ir/stmt.ts';
import { describeNest, statementsOf } from '../../../ir/traverse-stmt.ts';
import type { Pass } from '../../../schedule/pass.ts';
import { TooLarge } from '../../../schedule/rule.ts';
import { quote, TopiError } from '../../../support/errors.ts';
import { exchangesOf } from '../all-reduce.ts';
import type { Device } from '../device.ts';
import { alignedSharedBytes, boundLoops, launchOf } from '../launch.ts';

function refuse(message: string): never {
  throw new TopiError('schedule', message);
}

const axisOf = (loop: For): string => `axis ${quote(loop.variable.name)} of ${describeNest(loop)}`;

function checkThreads(nest: Stmt, device: Device): void {
  const bound = [...boundLoops(nest).values()];
  const loops = statementsOf(nest).filter((stmt) => stmt.kind === 'for');
  const parallel = loops.find(({ mode }) => mode === 'parallel');
  if (parallel)
    refuse(`${axisOf(parallel)} is parallel, which is for the CPU; on ${device.name}, bind it to blockIdx.x instead`);
  const threads = bound.filter(({ mode }) => isThreadAxis(mode));
  for (const loop of threads) {
    const { extent } = loop.variable;
    const most = loop.mode === 'threadIdx.z' ? device.threadsInZ : device.threads;
    const known = constantOf(extent) ?? Infinity;
    if (known <= most) continue;
    const message =
      `${axisOf(loop)} has the extent ${extent}, and ${loop.mode} takes a constant of at most ${most}; ` +
      `split it by a factor such as ${most / 4}, and bind the inner part`;
    throw known < Infinity ? new TooLarge(message, known / most) : new TopiError('schedule', message);
  }
  const count = launchOf(nest).threads;
  if (count > device.threads) {
    const parts = threads.map(({ variable, mode }) => `${variable.extent} for ${quote(variable.name)} on ${mode}`);
    throw new TooLarge(
      `${describeNest(nest)} has ${count} threads in a block (${parts.join(', ')}), and the limit is ${device.threads}; ` +
        'use smaller factors, or bind one of these axes to a block index',
      count / device.threads,
    );
  }
}

function arrayBytes(buffer: Buffer): number {
  return (
    staticBytes(buffer) ??
    refuse(
      `stage ${quote(buffer.name)} needs ${buffer.scope} memory of the shape ${printShape(buffer.shape)}, ` +
        'and a GPU needs constants there; split the symbolic axis of its consumer and compute it at the outer part, ' +
        'or compute it at the root',
    )
  );
}

/** The shared memory that a nest's block needs. */
export function sharedBytesOf(nest: Stmt, warp: number): number {
  const launch = launchOf(nest);
  const needs = statementsOf(nest).flatMap((stmt) => {
    if (stmt.kind === 'allReduce') return exchangesOf(stmt, launch, warp).map(({ sharedBytes }) => sharedBytes);
    return stmt.kind === 'allocate' && stmt.buffer.scope === 'shared' && !stmt.inside ? [arrayBytes(stmt.buffer)] : [];
  });
  return needs.reduce((total, bytes) => total + alignedSharedBytes(bytes), 0);
}

function checkMemory(nest: Stmt, device: Device): void {
  const buffers = statementsOf(nest).flatMap((stmt) => (stmt.kind === 'allocate' && !stmt.inside ? [stmt.buffer] : []));
  const check = (kind: string, used: readonly Buffer[], bytes: number, limit: number): void => {
    if (bytes <= limit) return;
    const parts = used.map((buffer) => `${arrayBytes(buffer)} for ${quote(buffer.name)}`).join(', ');
    throw new TooLarge(
      `${describeNest(nest)} needs ${bytes} bytes of ${kind} memory (${parts}), and the limit is ${limit}; ` +
        'use smaller tiles, or compute them at an axis further in',
      bytes / limit,
    );
  };
  const [shared, local] = [true, false].map((wanted) => buffers.filter(({ scope }) => (scope === 'shared') === wanted));
  check('shared', shared, sharedBytesOf(nest, device.warp), device.sharedBytes);
  const localBytes = local.reduce((total, buffer) => total + arrayBytes(buffer), 0);
  check('local', local, localBytes, device.localBytes);
}

/** Refuses a nest that the device could not launch, and says what to change. */
export const checkLaunch = (device: Device): Pass => ({
  name: 'check-launch',
  run(nest) {
    checkThreads(nest, device);
    checkMemory(nest, device);
    return nest;
  },
});
