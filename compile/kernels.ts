import { withSources } from '../graph/sources.ts';
import type { Expr } from '../ir/expr.ts';
import { type Kernel, makeKernel } from '../ir/program.ts';
import { sizesIn } from '../ir/shape.ts';
import { type Buffer, guarded, type Stmt } from '../ir/stmt.ts';
import { exprsOf, writesOf } from '../ir/traverse-stmt.ts';
import { verifyNest } from '../ir/verify/nest.ts';
import { verifying } from '../ir/verify/violation.ts';
import { lowerSchedule } from '../schedule/lower/lower.ts';
import { denseStorage, type Storage, storedAs } from '../schedule/lower/storage.ts';
import type { Schedule } from '../schedule/schedule.ts';
import { quote } from '../support/errors.ts';
import type { Target } from '../target/backend.ts';
import { isWeight } from '../te/build-time.ts';
import type { Destination } from '../te/group.ts';
import { Tensor } from '../te/tensor.ts';
import type { Step } from './link.ts';

/** Sees a kernel's nest after lowering, as the pass `lower`, and after each pass of the target. */
export type PassListener = (pass: string, kernel: string, nest: Stmt) => void;

/** A schedule as kernels, and the tensor behind each buffer that is not the schedule's own. */
export interface LoweredGroup {
  readonly kernels: readonly Kernel[];
  readonly tensorOf: ReadonlyMap<Buffer, Tensor>;
  /** What each of its own buffers holds, and how. */
  readonly own: ReadonlyMap<Buffer, readonly [Tensor, Storage]>;
}

export function lowerGroup(
  name: string,
  schedule: Schedule,
  destinations: ReadonlyMap<Tensor, Destination>,
  target: Target,
  onPass?: PassListener,
): LoweredGroup {
  const tensorOf = new Map<Buffer, Tensor>();
  const own = new Map<Buffer, readonly [Tensor, Storage]>();
  const { nests } = lowerSchedule(schedule, {
    gpu: target.gpu,
    onOwnStorage: (tensor, storage) => own.set(storage.buffer, [tensor, storage]),
    storageOf: (tensor) => {
      const destination = destinations.get(tensor);
      const { buffer, locate } = denseStorage(destination?.tensor ?? tensor);
      tensorOf.set(buffer, destination?.tensor ?? tensor);
      return { buffer, locate: destination?.locate ?? locate };
    },
  });
  const kernels = nests.map((nest, i): Kernel => {
    const kernel = i === nests.length - 1 ? name : `${name}_part${i}`;
    const checked = (pass: string, body: Stmt): Stmt => {
      verifying(pass, `the loop nest of ${quote(kernel)}`, () => verifyNest(body));
      onPass?.(pass, kernel, body);
      return body;
    };
    const body = target.passes.reduce(
      (before, pass) => checked(pass.name, pass.run(before)),
      checked('lower', nest.body),
    );
    return makeKernel(kernel, body);
  });
  return { kernels: kernels.filter(({ params }) => params.length > 0), tensorOf, own };
}

/** Whether a kernel only rearranges weights for the group's other kernels. Without a guard, it can run at build time. */
function isPacking({ params, body }: Kernel, { tensorOf }: LoweredGroup): boolean {
  const written = writesOf(body).map(({ buffer }) => buffer);
  const fits = (buffer: Buffer, tensor = tensorOf.get(buffer)): boolean =>
    written.includes(buffer) ? !tensor : tensor !== undefined && isWeight(tensor);
  return params.every((buffer) => fits(buffer)) && sizesIn(exprsOf(body)).length === 0;
}

/** The kernels of two schedules for one group, of which a run needs only the first if `condition` holds, and else the second. */
export function eitherGroup(condition: Expr, first: LoweredGroup, second: LoweredGroup): LoweredGroup {
  const under = (guard: Expr, group: LoweredGroup): Kernel[] =>
    group.kernels.map((kernel) =>
      isPacking(kernel, group) ? kernel : makeKernel(kernel.name, guarded(guard, kernel.body)),
    );
  return {
    kernels: [...under(condition, first), ...under(condition.not(), second)],
    tensorOf: new Map([...first.tensorOf, ...second.tensorOf]),
    own: new Map([...first.own, ...second.own]),
  };
}

/** One use of a lowered kernel. `argument` gives the memory for each of its tensors; its own buffers get new memory. */
export function stepsOf(
  { kernels, tensorOf, own }: LoweredGroup,
  group: number,
  argument: (tensor: Tensor) => Tensor,
): Step[] {
  const memory = new Map<Buffer, Tensor>();
  for (const buffer of new Set(kernels.flatMap(({ params }) => params))) {
    const tensor = tensorOf.get(buffer);
    memory.set(
      buffer,
      tensor ? argument(tensor) : new Tensor(buffer.name, buffer.dtype, buffer.shape, { kind: 'placeholder' }),
    );
  }
  const contentsOf = (tensor: Tensor): Tensor | undefined => {
    const [, held] = [...own].find(([buffer]) => memory.get(buffer) === tensor) ?? [];
    const stored = held && storedAs(...held);
    return stored && withSources([stored], argument)[0];
  };
  return kernels.map((kernel) => ({
    kernel,
    group,
    contentsOf,
    args: kernel.params.map((buffer) => memory.get(buffer) as Tensor),
  }));
}
