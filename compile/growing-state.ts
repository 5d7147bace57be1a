import { isEarly, requirementsOf } from '../graph/interface.ts';
import { load } from '../ir/construct.ts';
import { bytesOf } from '../ir/dtype.ts';
import type { Expr, Size } from '../ir/expr.ts';
import type { State } from '../ir/program.ts';
import { type Shape, symbolsIn, volume } from '../ir/shape.ts';
import { quote } from '../support/errors.ts';
import { appendingToState, originalOf } from '../te/appending.ts';
import { axesFor } from '../te/compute.ts';
import { lateSize } from '../te/control.ts';
import { Compute, type Labels } from '../te/definition.ts';
import { Tensor } from '../te/tensor.ts';
import type { Cut } from './cut.ts';

// A cache that each run appends to lies in memory with room to spare along that axis. The run computes the new piece,
// copies it into that room, and reads the old cache and the new one as views. A run that fails has changed neither.

export interface GrowingState {
  readonly growth: NonNullable<State['growth']>;
  readonly memory: Tensor;
  /** What stands for the state as the run found it. */
  readonly before: Tensor;
  /** The stage that appends, and the cut that takes its place. */
  readonly stage: Compute;
  readonly cut: Cut;
}

function viewOf(memory: Tensor, shape: Shape, labels: Labels): Tensor {
  const axes = axesFor(shape);
  return new Compute({ axes, values: [load(memory, axes)] }, labels).outputs[0];
}

/**
 * How `input` grows in place, if `output` only appends to it, by a length that is known before the run. `capacities` has
 * one for each shape so far. States of one shape share it, so the layers of a decoder can share their kernels.
 */
export function growingState(input: Tensor, output: Tensor, capacities: Map<string, Size>): GrowingState | undefined {
  const isSettled = ({ op }: Tensor): boolean => op.kind === 'compute' && requirementsOf(op).every(isEarly);
  if (!isSettled(output) || symbolsIn(output.shape).some(({ isLate }) => isLate)) return undefined;
  const original = originalOf(output);
  if (original) return growingState(input, original, capacities);
  const appending = appendingToState(input, output);
  if (!appending) return undefined;
  const { stage, axis, piece } = appending;
  const key = [axis, ...[...input.shape, ...output.shape].map(({ id }) => id)].join();
  const capacity = capacities.get(key) ?? lateSize(`${input.name}.capacity`);
  capacities.set(key, capacity);
  const memory = new Tensor(input.name, input.dtype, output.shape.with(axis, capacity), { kind: 'placeholder' });
  const count = (shape: Shape): Expr => volume(shape).cast('int64');
  const bytes = (extent: Expr): Expr => count([extent, ...output.shape.slice(axis + 1)]).mul(bytesOf(input.dtype));
  const [kept, added, pitch] = [input, piece, memory].map(({ shape }) => bytes(shape[axis]));
  const cut: Cut = {
    kind: 'cut',
    reason: `the state ${quote(input.name)} grows in place between them`,
    inputs: [piece],
    stored: [piece],
    symbols: [],
    lower(scope) {
      const { name, origin } = stage.labels;
      scope.replace(output, viewOf(memory, output.shape, { name, origin }));
      const rows = count(output.shape.slice(0, axis));
      return [{ kind: 'append', to: memory, from: scope.standIn(piece), rows, kept, added, pitch }];
    },
  };
  const before = viewOf(memory, input.shape, { name: input.name, origin: { node: input.name, operator: 'state' } });
  return { growth: { axis, capacity }, memory, before, stage, cut };
}
