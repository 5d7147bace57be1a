import type { CountedGroup, OutputEdge } from '../fuse/report.ts';
import { shareCommonStages } from '../graph/common-stages.ts';
import { type ConstantEvaluator, foldConstants } from '../graph/fold-constants.ts';
import { foldScales } from '../graph/fold-scales.ts';
import { withGpuForms } from '../graph/gpu-forms.ts';
import { type Graph, toGraph } from '../graph/graph.ts';
import { interfaceOf, separateOutputs } from '../graph/interface.ts';
import { layOutScans } from '../graph/lay-out-scans.ts';
import { numberUnnamedNodes } from '../graph/node-names.ts';
import type { GraphPass } from '../graph/rewrite.ts';
import { shareTerms } from '../graph/share-terms.ts';
import { type StateNames, withStates } from '../graph/state.ts';
import { widenScatters } from '../graph/widen-scatters.ts';
import type { Program, State } from '../ir/program.ts';
import { distinctRequirements } from '../ir/requirement.ts';
import { uniqueNames } from '../support/names.ts';
import type { Target, TargetOptions } from '../target/backend.ts';
import { backendOf, type TargetName } from '../target/backends.ts';
import { allNodesIn, bodyOf, type GraphNode } from '../te/control.ts';
import { stagesOf } from '../te/definition.ts';
import type { Tensor } from '../te/tensor.ts';
import type { Buildable } from './build-options.ts';
import { constantEvaluator } from './constants/ahead.ts';
import { gatherWeights } from './constants/weights.ts';
import { automaticGroups, type GroupOptions, type KnownGroup, scheduledGroup, type Tunable } from './groups.ts';
import { scheduleCuts } from './hand-schedules.ts';
import { link } from './link.ts';
import { lowerGraph } from './lower-graph.ts';
import { Parts } from './parts.ts';

export type { Tunable };

export interface CompileOptions extends GroupOptions, TargetOptions {
  readonly target?: TargetName;
  readonly state?: StateNames;
  /** Sees the graph before and after each rewrite that may or may not apply. */
  readonly onRewrite?: (name: string, before: Graph, after: Graph) => void;
}

export interface Compiled {
  readonly program: Program;
  /** One for each of the program's groups. */
  readonly groups: readonly CountedGroup[];
  readonly outputEdges: readonly OutputEdge[];
  readonly tunables: readonly Tunable[];
}

const SHARED_PASSES: readonly GraphPass[] = [
  { name: 'fold-scales', run: foldScales },
  { name: 'share-terms', run: shareTerms },
];

function optimise(given: Graph, target: Target, evaluate: ConstantEvaluator, { onRewrite }: CompileOptions): Graph {
  let graph = numberUnnamedNodes(given);
  if (target.gpu) graph = withGpuForms(graph); // first, while an operator's stages are as it made them
  graph = shareCommonStages(widenScatters(graph, target.widestFloat));
  graph = foldConstants(graph, evaluate); // before layout and fusion, which treat weights specially
  for (const { name, run } of [...SHARED_PASSES, ...target.graphPasses]) {
    const rewritten = run(graph);
    onRewrite?.(name, graph, rewritten);
    graph = rewritten;
  }
  graph = foldConstants(graph, evaluate); // the weights that those passes have changed
  return separateOutputs(layOutScans(graph)); // last, since any pass may make two outputs one
}

/** Gives the function that compiles a straight part of `graph`. All parts share their names and their kernels. */
function partCompiler(graph: Graph, target: Target, options: CompileOptions): Parts['compile'] {
  const namesIn = (nodes: readonly GraphNode[]): Set<string> => new Set(nodes.map(({ name }) => name));
  const everywhere = namesIn(graph.together ? allNodesIn(bodyOf([...graph.outputs.values()])) : []);
  const known = new Map<string, KnownGroup>();
  const evaluate = constantEvaluator();
  let before = 0;
  const onProgress = (done: number, total: number): void => options.onProgress?.(before + done, before + total);
  return (outputs) => {
    const here = namesIn(stagesOf([...outputs.values()]));
    const isElsewhere = (names: readonly string[]): boolean =>
      names.some((name) => everywhere.has(name)) && !names.some((name) => here.has(name));
    const together = graph.together?.filter((names) => !isElsewhere(names));
    const part = optimise({ inputs: graph.inputs, outputs, together }, target, evaluate, options);
    const lowered = automaticGroups(part, target, { ...options, known, onProgress });
    before += lowered.groups.length;
    return { ...lowered, outputs: [...part.outputs.values()] };
  };
}

/** From a graph to loop nests and a memory plan: all of the compiler but the target's emitter. */
export async function compile(given: Buildable, settings: CompileOptions): Promise<Compiled> {
  const options = { ...settings, nameFor: uniqueNames() };
  const target = backendOf(options.target).target(options);
  const { graph, states } = withStates(toGraph(given), options.state);
  const ports = interfaceOf(graph);
  const byHand = scheduleCuts([...graph.outputs.values()], [given.schedule || []].flat(), (schedule, memoryOf) =>
    scheduledGroup(schedule, memoryOf, target, options),
  );
  const parts = new Parts(partCompiler(graph, target, options), target.packsAhead);
  const lowered = lowerGraph(graph, states, byHand, parts);
  // State that grows in place ends up in the memory of its input.
  const grown = (output: number): Tensor =>
    lowered.inputTensors[(states.find((state) => state.output === output) as State).input];
  const { groups, outputEdges } = parts.describe(
    lowered.code,
    lowered.outputTensors.map((memory, i) => memory ?? grown(i)),
  );
  const program = link({
    ...ports,
    ...lowered,
    requirements: distinctRequirements([...ports.requirements, ...parts.requirements]),
    groups: groups.map(({ name, members, stages }) => ({
      name,
      ...(stages.some((stage) => !members.some((member) => member.name === stage)) && { stages }),
      nodes: members.map((member) => member.name),
      operators: members.map(({ operator }) => operator),
    })),
    weights: await gatherWeights(lowered.code),
  });
  return { program, groups, outputEdges, tunables: parts.tunables };
}
