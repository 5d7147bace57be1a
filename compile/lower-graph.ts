import type { Graph } from '../graph/graph.ts';
import type { Size } from '../ir/expr.ts';
import type { State } from '../ir/program.ts';
import { bodyOf, type GraphNode } from '../te/control.ts';
import { BodyLowering } from './bodies.ts';
import type { Cut } from './cut.ts';
import { growingState } from './growing-state.ts';
import type { Unlinked } from './link.ts';
import type { Parts } from './parts.ts';

/** The code of a whole graph, and the memory of its inputs and outputs. `byHand` has the cuts around its hand schedules. */
export function lowerGraph(
  { inputs, outputs }: Graph,
  states: readonly State[],
  byHand: ReadonlyMap<GraphNode, Cut>,
  parts: Parts,
): Pick<Unlinked, 'code' | 'states' | 'inputTensors' | 'outputTensors'> {
  const named = [...outputs];
  const capacities = new Map<string, Size>();
  // A hand schedule reads dense tensors, which a state with room to spare is not.
  const growing = (byHand.size > 0 ? [] : states).flatMap((state) => {
    const found = growingState(inputs[state.input], named[state.output][1], capacities);
    return found ? [{ ...state, ...found }] : [];
  });
  const computed = named.filter((_, i) => !growing.some(({ output }) => output === i));
  const lowering = new BodyLowering(
    parts,
    growing.map(({ input, before }) => [inputs[input], before]),
  );
  const { code, results } = lowering.lower(
    bodyOf(computed.map(([, tensor]) => tensor)),
    new Map([...byHand, ...growing.map(({ stage, cut }) => [stage, cut] as const)]),
    computed.map(([name]) => name),
  );
  return {
    code,
    states: states.map((state) => ({ ...state, growth: growing.find(({ input }) => input === state.input)?.growth })),
    inputTensors: inputs.map((tensor, i) => growing.find(({ input }) => input === i)?.memory ?? tensor),
    outputTensors: named.map((output) => results[computed.indexOf(output)]),
  };
}
