import type { Expr, Size } from '../ir/expr.ts';
import type { Kernel } from '../ir/program.ts';
import { symbolsIn } from '../ir/shape.ts';
import type { Buffer } from '../ir/stmt.ts';
import { writesOf } from '../ir/traverse-stmt.ts';
import type { Tensor } from '../te/tensor.ts';
import type { Code, Step } from './link.ts';

// Which group's results reach which other, for reports. It goes by memory, since the stages of one node share a name
// and a branch or a loop hands its results on under another. What a turn leaves to the next turn is not followed.

/** A group, and the memory that it fills. */
export interface Store {
  readonly group: number;
  readonly memory: Tensor;
}

export interface Flow {
  readonly from: Store;
  readonly to: number;
  /** What the reader loads. It has none if the value became a size or a condition. */
  readonly loaded?: Tensor;
}

export interface Flows {
  readonly flows: readonly Flow[];
  /** The stores whose values a tensor may hold at the end of a run. */
  readonly storesIn: (tensor: Tensor) => readonly Store[];
}

export function flowsIn(whole: Code): Flows {
  const flows: Flow[] = [];
  const stores = new Map<Tensor | Size, Set<Store>>();
  const written = new Map<Kernel, Set<Buffer>>();
  /** What decided that the next kernel runs. */
  let deciding: readonly Store[] = [];

  const storesIn = (place: Tensor | Size): Store[] => [...(stores.get(place) ?? [])];
  const behind = (expr: Expr): Store[] => symbolsIn([expr]).flatMap(storesIn);
  const put = (place: Tensor | Size, more: readonly Store[]): void => {
    const held = stores.get(place) ?? new Set();
    for (const store of more) held.add(store);
    stores.set(place, held);
  };
  const call = ({ kernel, args, group }: Step): void => {
    // Only the first kernel that needs a size is told where it came from.
    for (const from of [...deciding, ...kernel.sizes.flatMap(behind)]) flows.push({ from, to: group });
    for (const size of symbolsIn(kernel.sizes)) stores.delete(size);
    deciding = [];
    if (!written.has(kernel)) written.set(kernel, new Set(writesOf(kernel.body).map(({ buffer }) => buffer)));
    for (const [i, memory] of args.entries()) {
      if (written.get(kernel)?.has(kernel.params[i])) put(memory, [{ group, memory }]);
      else for (const from of storesIn(memory)) flows.push({ from, to: group, loaded: memory });
    }
  };
  const under = (condition: Expr, bodies: readonly Code[]): void => {
    const all = [...deciding, ...behind(condition)];
    for (const body of bodies) {
      deciding = all;
      body.forEach(visit);
    }
    deciding = [];
  };
  const visit = (each: Code[number]): void => {
    if (each.kind === 'call') call(each.call);
    else if (each.kind === 'move' || each.kind === 'append') put(each.to, storesIn(each.from));
    else if (each.kind === 'read') put(each.size, storesIn(each.from));
    else if (each.kind === 'if') under(each.condition, each.arms);
    else if (each.kind === 'while') under(each.condition, [each.body]);
    else if (each.kind === 'assign') for (const [i, size] of each.sizes.entries()) put(size, behind(each.values[i]));
  };
  whole.forEach(visit);
  return { flows, storesIn };
}
