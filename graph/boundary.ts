import { computeStage } from '../te/compute.ts';
import { Compute } from '../te/definition.ts';
import type { Tensor } from '../te/tensor.ts';

/** `tensor`, marked so that no kernel fuses across it: it is stored, and its readers load it. */
export function stopFusion<T extends Tensor>(tensor: T): T {
  if (tensor.op.kind !== 'compute') return tensor;
  const copy = computeStage(tensor.shape, (...indices) => tensor.at(...indices), { trust: 'all' }).op as Compute;
  const { name, origin } = tensor.op.labels;
  return new Compute(copy.definition, { name, origin, isBoundary: true }).outputs[0] as T;
}
