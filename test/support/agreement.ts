import { evaluate } from '../../driver/evaluate.ts';
import { expectClose, randomInputs } from './tensors.ts';

/** Runs a loaded model once for each of `dims` or of `runs`, compares with the reference evaluator, and disposes of it. */
export async function expectAgreement(model, graph, { dims = [{}], runs, tolerance }) {
  try {
    for (const inputs of runs ?? dims.map((sizes) => randomInputs(graph.inputs, sizes))) {
      const got = await model.run(inputs);
      for (const [name, want] of Object.entries(evaluate(graph, inputs))) {
        try {
          expectClose(got[name], want, tolerance);
        } catch (error) {
          throw new Error(`${name}: ${error.message}`);
        }
      }
    }
  } finally {
    await model.dispose();
  }
}
