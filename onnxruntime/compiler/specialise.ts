// Imports a model for one specialisation, or finds what more must be known.

import type { Model } from '../../frontend/onnx/decode.ts';
import type { Decider } from '../../frontend/onnx/node.ts';
import { importOnnx } from '../../frontend/onnx/read.ts';
import type { ReadBeside } from '../../frontend/source.ts';
import type { Graph } from '../../graph/graph.ts';
import { tensorOver } from '../../ir/dtype.ts';
import { needsOf } from '../../support/needs.ts';
import { SizeWriter } from '../../target/size-writer.ts';
import { withOwnStreams } from '../../te/scope.ts';
import type { Condition, Question, Specialisation } from '../specialisation.ts';
import { describe } from './describe.ts';

/** Ends an import at a condition that only a run can decide. */
class Undecided extends Error {
  readonly condition: Condition;

  constructor(condition: Condition) {
    super('a rank depends on the sizes');
    this.condition = condition;
  }
}

const decidingBy =
  ({ decisions }: Specialisation): Decider['holds'] =>
  (expr) => {
    const sizes = new SizeWriter();
    const condition = { holds: sizes.write(expr), sharedSizes: sizes.shared };
    const holds = decisions[JSON.stringify(condition)];
    if (holds === undefined) throw new Undecided(condition);
    return holds;
  };

/** Changes `model`. */
export function specialise(model: Model, files: readonly Uint8Array[], known: Specialisation): Graph | Question {
  const { inputs, outputs, dataFiles } = describe(model);
  const readBeside: ReadBeside = (name) => {
    const bytes = files[dataFiles.indexOf(name)];
    const size = bytes.length;
    return { size, read: (offset = 0, length = size - offset) => bytes.slice(offset, offset + length) };
  };
  // The specialisation's shapes take the place of the declared ones, whose symbols it may have split.
  for (const { type } of model.graph.input) if (type?.value.case === 'tensorType') type.value.value.shape = undefined;
  const constants = Object.entries(known.values).map(([i, { dtype, shape, bytes }]) => [
    inputs[Number(i)].name,
    tensorOver(dtype, shape, Uint8Array.from(bytes)),
  ]);
  const options = {
    shapes: Object.fromEntries(inputs.map(({ name }, i) => [name, known.shapes[i]])),
    constants: Object.fromEntries(constants),
    outputs: outputs.some(({ isUnsupported }) => isUnsupported)
      ? outputs.flatMap(({ name, isUnsupported }) => (isUnsupported ? [] : name))
      : undefined,
  };
  const attempt = (settlesBranches: boolean): Graph | Question => {
    try {
      return withOwnStreams(() =>
        importOnnx(model, readBeside, options, { holds: decidingBy(known), settlesBranches }),
      );
    } catch (error) {
      if (error instanceof Undecided) return { condition: error.condition, refusal: error.message };
      const needs = needsOf(error);
      if (needs?.sizes?.length || needs?.values?.length) return { ...needs, refusal: (error as Error).message };
      // A size that the run finds may be one that a branch chooses.
      if (needs && !settlesBranches) return attempt(true);
      throw error;
    }
  };
  return attempt(false);
}
