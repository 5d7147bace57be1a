// What one version of a model is compiled for. It starts as general as the model allows, and narrows only by what the
// compiler asks: so a size that nothing asks about may change in every run.

import { bytesIn, type DType, type TensorValue } from '../ir/dtype.ts';
import { type SizeTree, sizeEvaluator } from '../runtime/sizes.ts';
import { uniqueNames } from '../support/names.ts';
import type { Needs } from '../support/needs.ts';
import type { Declared } from './description.ts';

type Shape = readonly (number | string)[];

/** It is plain JSON, and its text is the version's key. */
export interface Specialisation {
  /** For each input, in the model's order. */
  readonly shapes: readonly Shape[];
  /** The inputs that become constants, by position. */
  readonly values: Readonly<Record<number, { dtype: DType; shape: readonly number[]; bytes: readonly number[] }>>;
  /** Whether each condition on the symbols holds, by its JSON. */
  readonly decisions: Readonly<Record<string, boolean>>;
}

export interface Condition {
  readonly holds: SizeTree;
  readonly sharedSizes: readonly SizeTree[];
}

/** What the compiler must be told before it can build for a specialisation. */
export interface Question extends Needs {
  readonly condition?: Condition;
  /** What to say if no run can tell. */
  readonly refusal: string;
}

/** A longer input is data, which would make every run a compilation. */
export const MAX_KNOWN_ELEMENTS = 1024;

/**
 * The most general specialisation that suits `shapes`, those of a run or else the declared ones. Extents of one name
 * share a symbol only if they are equal, since exporters reuse names and ONNX Runtime does not mind.
 */
export function mostGeneral(inputs: readonly Declared[], values?: readonly TensorValue[]): Specialisation {
  const unused = uniqueNames(
    undefined,
    inputs.flatMap(({ shape = [] }) => shape.map(String)),
  );
  const symbols = new Map<string, Map<number | undefined, string>>();
  const symbolFor = (declared: string, size: number | undefined): string => {
    const bySize = symbols.get(declared) ?? new Map([[size, declared]]);
    if (!bySize.has(size)) bySize.set(size, unused({ name: declared }));
    symbols.set(declared, bySize);
    return bySize.get(size) as string;
  };
  const shapes = inputs.map(({ name, shape = [] }, i) => {
    const given = values?.[i].shape;
    return (given ?? shape).map((_, axis) => {
      const dim = shape[axis] ?? '';
      if (dim === '') return unused({ name: `${name}_${axis}` });
      return typeof dim === 'number' ? dim : symbolFor(dim, given?.[axis]);
    });
  });
  return { shapes, values: {}, decisions: {} };
}

/** `known` with the answer that a run's `values` give to `question`. Nothing if they add nothing to it. */
export function answered(
  known: Specialisation,
  question: Question,
  inputs: readonly Declared[],
  values: readonly TensorValue[],
): Specialisation | undefined {
  const sizes = new Map(
    known.shapes.flatMap((shape, i) =>
      shape.flatMap((dim, axis) => (typeof dim === 'string' ? [[dim, values[i].shape[axis]] as const] : [])),
    ),
  );
  const { condition } = question;
  if (condition) {
    const holds = sizeEvaluator(condition.sharedSizes, sizes)(condition.holds) !== 0;
    return { ...known, decisions: { ...known.decisions, [JSON.stringify(condition)]: holds } };
  }
  const positions = (question.values ?? []).map((name) => inputs.findIndex((input) => input.name === name));
  if (positions.some((i) => i < 0 || i in known.values || values[i].data.length > MAX_KNOWN_ELEMENTS)) return undefined;
  // A value brings its shape, and no other input may keep a symbol that this has fixed.
  const fixed = new Set([...(question.sizes ?? []), ...positions.flatMap((i) => known.shapes[i])]);
  if (positions.length === 0 && ![...sizes.keys()].some((symbol) => fixed.has(symbol))) return undefined;
  const told = positions.map((i) => {
    const { dtype, shape } = values[i];
    return [i, { dtype, shape: [...shape], bytes: [...bytesIn(values[i])] }];
  });
  return {
    ...known,
    shapes: known.shapes.map((shape, i) => shape.map((dim, axis) => (fixed.has(dim) ? values[i].shape[axis] : dim))),
    values: { ...known.values, ...Object.fromEntries(told) },
  };
}
