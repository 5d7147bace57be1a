import { bytesIn } from '../../ir/dtype.ts';
import { checksumOf } from '../../support/checksum.ts';
import { formulaOf } from '../../te/build-time.ts';
import { stagesOf } from '../../te/definition.ts';
import { structureWriter } from '../../te/structure.ts';
import type { Tensor } from '../../te/tensor.ts';

// Each kernel packs its constants by itself, so two branches, or two schedules of a product, would each have a copy.

/** Enough bytes to tell most weights apart without reading them whole. */
const SAMPLE_BYTES = 1024;

/** Gives the function that maps constants with equal values, or with equal formulas, to one of them. */
export function firstOfEqual(): (constant: Tensor) => Tensor {
  const firsts = new Map<Tensor, Tensor>();
  const byKey = new Map<string, Tensor[]>();
  const find = (tensor: Tensor, key: string, isEqual: (other: Tensor) => boolean = () => true): Tensor => {
    const others = byKey.get(key) ?? [];
    const first = others.find(isEqual) ?? tensor;
    if (first === tensor) byKey.set(key, [...others, tensor]);
    firsts.set(tensor, first);
    return first;
  };
  const dataOf = ({ op }: Tensor): Uint8Array => (op.kind === 'constant' ? bytesIn(op.value) : new Uint8Array());
  const byValue = (tensor: Tensor): Tensor => {
    const data = dataOf(tensor);
    const key = `${tensor.dtype}[${tensor.shape}] ${checksumOf(data.subarray(0, SAMPLE_BYTES))}`;
    return find(tensor, key, (other) => dataOf(other).every((byte, i) => byte === data[i]));
  };
  const idOf = (tensor: Tensor): string | undefined =>
    tensor.op.kind === 'previous' ? undefined : `#${(firsts.get(tensor) ?? byValue(tensor)).id}`;
  return (constant) => {
    const formula = formulaOf(constant);
    if (firsts.has(constant) || !formula) return firsts.get(constant) ?? byValue(constant);
    for (const { definition, outputs } of stagesOf([formula]).filter((stage) => !firsts.has(stage.outputs[0]))) {
      const writer = structureWriter((source) => idOf(source as Tensor));
      const text = [writer.definition(definition), ...writer.lines].join('\n');
      for (const [i, output] of outputs.entries()) find(output, `${i} ${text}`);
    }
    return find(constant, `deferred ${idOf(formula)}`);
  };
}
