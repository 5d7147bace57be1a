import { type GraphLike, toGraph } from '../graph/graph.ts';
import type { TensorValue } from '../ir/dtype.ts';
import { quote, TopiError } from '../ir/errors.ts';
import { evaluateTensors } from '../te/reference/evaluate.ts';

/** Runs a graph on the reference evaluator: slowly, straight from its definitions, with nothing compiled. */
export function evaluate(given: GraphLike, inputs: Readonly<Record<string, TensorValue>>): Record<string, TensorValue> {
  const graph = toGraph(given);
  const missing = graph.inputs.find(({ name }) => !Object.hasOwn(inputs, name));
  if (missing) throw new TopiError('input', `missing input ${quote(missing.name)}`);
  const values = new Map(graph.inputs.map((input) => [input, inputs[input.name]]));
  const results = evaluateTensors([...graph.outputs.values()], values);
  return Object.fromEntries([...graph.outputs.keys()].map((name, i) => [name, results[i]]));
}
