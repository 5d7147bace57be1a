import { stagesOf } from '../definition.ts';
import type { Tensor } from '../tensor.ts';

// A front end may write a constant's values into formulas. No gradient can find those uses, so it must be refused.

const takenIn = new WeakSet<Tensor>();

/** Notes that the values of `tensor`, which depends on constants alone, are used without a read of it. */
export function noteTakenIn(tensor: Tensor): void {
  for (const each of [tensor, ...stagesOf([tensor]).flatMap(({ inputs }) => inputs)]) takenIn.add(each);
}

export const isTakenIn = (tensor: Tensor): boolean => takenIn.has(tensor);
