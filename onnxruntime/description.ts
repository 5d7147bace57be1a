import type { InferenceSession, Tensor } from 'onnxruntime-common';
import type { DType } from '../ir/dtype.ts';

/** An input or an output as the model declares it. */
export interface Declared {
  readonly name: string;
  /** The element type, for a tensor. */
  readonly type?: string;
  /** Numbers and symbols, with '' for an extent that has neither. Absent if even the rank is open. */
  readonly shape?: readonly (number | string)[];
  /** Whether it is of a kind that no build takes or gives, such as a sequence or a tensor of strings. */
  readonly isUnsupported: boolean;
}

/** What a session must know of a model before it compiles anything. It is plain JSON. */
export interface Description {
  readonly inputs: readonly (Declared & { readonly type: DType })[];
  readonly outputs: readonly Declared[];
  /** The files that hold its weights. */
  readonly dataFiles: readonly string[];
}

/** `description` with sizes in place of symbols. As in ONNX Runtime, one that the model does not have is ignored. */
export function withOverrides(description: Description, sizes: Readonly<Record<string, number>>): Description {
  const sized = <T extends Declared>(port: T): T => ({
    ...port,
    shape: port.shape?.map((dim) => (typeof dim === 'string' && dim && Object.hasOwn(sizes, dim) ? sizes[dim] : dim)),
  });
  return { ...description, inputs: description.inputs.map(sized), outputs: description.outputs.map(sized) };
}

export const metadataOf = ({ name, type, shape = [] }: Declared): InferenceSession.ValueMetadata =>
  type ? { name, isTensor: true, type: type as Tensor.Type, shape: [...shape] } : { name, isTensor: false };
