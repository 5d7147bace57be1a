import { evaluate } from '../../driver/evaluate.ts';
import { expectClose, randomInputs } from './tensors.ts';

/**
 * Runs a loaded model, compares its outputs with the reference evaluator's or with `truth(inputs)`, and disposes of it.
 * `runs` has the inputs of each run. Without it they are random, at each of the sizes in `dims`.
 */
export async function expectAgreement(model, graph, { dims = [{}], runs, tolerance, truth } = {}) {
  try {
    for (const inputs of runs ?? dims.map((sizes) => randomInputs(graph.inputs, sizes))) {
      const got = await model.run(inputs);
      const wanted = truth ? truth(inputs) : evaluate(graph, inputs);
      expect(Object.keys(got)).toEqual(Object.keys(wanted));
      for (const [name, want] of Object.entries(wanted)) {
        try {
          expectClose(got[name], want, tolerance);
        } catch (cause) {
          throw new Error(`${name}: ${cause.message}`, { cause });
        }
      }
    }
  } finally {
    await model.dispose();
  }
}
