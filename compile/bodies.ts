import type { Size } from '../ir/expr.ts';
import { postOrder } from '../ir/traverse.ts';
import { isKnownAtBuildTime } from '../te/build-time.ts';
import { type Body, finalSymbols, type GraphNode, isOwn, nodesGiving, symbolsOf } from '../te/control.ts';
import { Compute, producersOf, withInputs } from '../te/definition.ts';
import type { Tensor } from '../te/tensor.ts';
import { cutFor } from './control.ts';
import { type Cut, type LoweredBody, memoryFor, type Scope } from './cut.ts';
import type { LoweredGroups } from './groups.ts';
import type { Code } from './link.ts';
import type { Parts } from './parts.ts';

type Node = Compute | Cut;

/** The nodes of a body in rounds. A round's cuts need only earlier cuts, so one part can compute all their inputs. */
function roundsOf(body: Body, given: ReadonlyMap<GraphNode, Cut>): { nodes: Node[]; rounds: Cut[][] } {
  const cuts = new Map(given);
  const nodeFor = (node: GraphNode): Node => {
    if (node.kind !== 'compute' && !cuts.has(node)) cuts.set(node, cutFor(node));
    return cuts.get(node) ?? (node as Compute);
  };
  const giving = (tensors: readonly Tensor[], sizes: readonly Size[]): Node[] =>
    nodesGiving(tensors, sizes)
      .filter((node) => isOwn(body, node))
      .map(nodeFor);
  const needsOf = (node: Node): Node[] => giving(node.inputs, node.kind === 'cut' ? node.symbols : symbolsOf(node));
  const nodes = postOrder([...giving(body.results, finalSymbols(body)), ...given.values()], needsOf);
  const rounds: Cut[][] = [];
  /** The first round in which each node's results can be read. */
  const ready = new Map<Node, number>();
  for (const node of nodes) {
    const round = needsOf(node).reduce((latest, need) => Math.max(latest, ready.get(need) as number), 0);
    ready.set(node, node.kind === 'cut' ? round + 1 : round);
    if (node.kind === 'cut') rounds[round] = [...(rounds[round] ?? []), node];
  }
  return { nodes, rounds };
}

/** Lowers one body: the whole graph, an arm of a branch, or a turn of a loop. */
export class BodyLowering implements Scope {
  readonly #parts: Parts;
  /** The branches and loops that it lies in. */
  readonly #within: readonly string[];
  readonly #standIns: Map<Tensor, Tensor>;
  /** The memory that this body has filled, and so may give away. */
  readonly #owned = new Set<Tensor>();

  constructor(parts: Parts, standIns: Iterable<readonly [Tensor, Tensor]> = [], within: readonly string[] = []) {
    this.#parts = parts;
    this.#standIns = new Map(standIns);
    this.#within = within;
  }

  standIn(tensor: Tensor): Tensor {
    return this.#standIns.get(tensor) ?? tensor;
  }

  give(tensor: Tensor): Tensor {
    const memory = memoryFor(tensor);
    this.#owned.add(memory);
    this.#parts.noteContents(memory, tensor);
    this.replace(tensor, memory);
    return memory;
  }

  replace(tensor: Tensor, view: Tensor): void {
    this.#standIns.set(tensor, view);
  }

  add(groups: LoweredGroups, stages: readonly Compute[]): Code {
    return this.#parts.add(groups, stages, this.#within);
  }

  inner(body: Body, title: string, bound: ReadonlyMap<Tensor, Tensor> = new Map()): LoweredBody {
    const lowering = new BodyLowering(this.#parts, [...this.#standIns, ...bound], [...this.#within, title]);
    return this.#parts.inside(() => lowering.lower(body));
  }

  /** `given` has the cuts that take the place of some stages, and `names` those of the results. */
  lower(body: Body, given: ReadonlyMap<GraphNode, Cut> = new Map(), names?: readonly string[]): LoweredBody {
    const { nodes, rounds } = roundsOf(body, given);
    const readers = new Map<Tensor, (Node | undefined)[]>(body.results.map((result) => [result, [undefined]]));
    for (const node of nodes)
      for (const input of node.inputs) readers.set(input, [...(readers.get(input) ?? []), node]);

    const code = rounds.flatMap((cuts) => {
      const [inputs, stored, copied] = (['inputs', 'stored', 'copied'] as const).map((key) =>
        cuts.flatMap((cut) => cut[key] ?? []),
      );
      const stages = new Set<Node | undefined>(this.#pendingBehind(inputs));
      // What later parts need is stored now, unless they can fold it into their constants.
      const isNeeded = (tensor: Tensor): boolean =>
        stored.includes(tensor) ||
        (!isKnownAtBuildTime(tensor) && (readers.get(tensor) ?? []).some((reader) => !stages.has(reader)));
      const kept = ([...stages] as Compute[]).flatMap(({ outputs }) => (outputs.some(isNeeded) ? outputs : []));
      const part = this.#part([...kept, ...copied]);
      for (const [i, tensor] of kept.entries()) {
        this.#standIns.set(tensor, part.results[i]);
        this.#owned.add(part.results[i]);
      }
      const copies = part.results.slice(kept.length);
      return [
        ...part.code,
        ...cuts.flatMap((cut) =>
          this.#parts.across(cut.reason, () => cut.lower(this, copies.splice(0, cut.copied?.length ?? 0))),
        ),
      ];
    });

    const ready = body.results.map((result) =>
      this.#owned.delete(this.standIn(result)) ? this.standIn(result) : undefined,
    );
    const missing = [...ready.keys()].filter((i) => !ready[i]);
    const last = this.#part(
      missing.map((i) => body.results[i]),
      names && missing.map((i) => names[i]),
    );
    const rest = [...last.results];
    return { code: [...code, ...last.code], results: ready.map((memory) => memory ?? (rest.shift() as Tensor)) };
  }

  /** The stages that `tensors` need and that no earlier part has stored. */
  #pendingBehind(tensors: readonly Tensor[]): Compute[] {
    const pending = (some: readonly Tensor[]): Compute[] =>
      producersOf(some.filter((each) => !this.#standIns.has(each)));
    return postOrder(pending(tensors), ({ inputs }) => pending(inputs));
  }

  /** Compiles a part that computes each of `wanted` into new memory. */
  #part(wanted: readonly Tensor[], names?: readonly string[]): LoweredBody {
    if (wanted.length === 0) return { code: [], results: [] };
    const stages = this.#pendingBehind(wanted);
    const rebuilt = new Map<Tensor, Tensor>();
    const current = (tensor: Tensor): Tensor => rebuilt.get(tensor) ?? this.standIn(tensor);
    for (const { definition, labels, inputs, outputs } of stages) {
      if (inputs.every((input) => current(input) === input)) continue;
      const stage = new Compute(withInputs(definition, current), labels);
      for (const [i, output] of outputs.entries()) rebuilt.set(output, stage.outputs[i]);
    }
    const lowered = this.#parts.compile(
      new Map(wanted.map((tensor, i) => [names?.[i] ?? `${tensor.name}.${i}`, current(tensor)])),
    );
    const results = wanted.map(memoryFor);
    const memory = new Map(lowered.outputs.map((output, i) => [output, results[i]]));
    for (const [output, result] of memory) this.#parts.noteContents(result, output);
    const steps = lowered.steps.map((step) => ({
      ...step,
      args: step.args.map((tensor) => memory.get(tensor) ?? tensor),
    }));
    return { code: this.add({ ...lowered, steps }, stages), results };
  }
}
