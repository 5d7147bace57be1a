import { buildWith } from '../../driver/build.ts';
import { evaluate } from '../../driver/evaluate.ts';
import { printStmt } from '../../ir/print-stmt.ts';
import { expectClose, randomInputs } from './tensors.ts';

/**
 * Builds for wasm, runs once for each of `dims` or of `runs`, and compares with the reference evaluator.
 * Gives the rules chosen and the finished loop nests as text.
 */
export async function expectRightOnWasm(graph, { dims = [{}], runs, tolerance, knobs, ...options } = {}) {
  const nests = [];
  const onPass = (pass, _, nest) => pass === 'vectorize' && nests.push(nest);
  const { artifact } = await buildWith(graph, options, { knobs: () => knobs, onPass });
  const model = await artifact.load();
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
  await model.dispose();
  return {
    artifact,
    nests,
    rules: artifact.groups.map(({ rule }) => rule),
    text: () => nests.map(printStmt).join('\n'),
  };
}
