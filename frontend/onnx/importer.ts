import type { FunctionProto, GraphProto, NodeProto, OperatorSetIdProto } from 'onnx-buf';
import { MAX_NODES } from '../../graph/graph.ts';
import { withRequirements } from '../../graph/requirements.ts';
import type { Requirement } from '../../ir/requirement.ts';
import { REGISTERING, readOption } from '../../support/advice.ts';
import { counted, inContext, quote, TopiError } from '../../support/errors.ts';
import { needsOf } from '../../support/needs.ts';
import { warn } from '../../support/warnings.ts';
import { originScope } from '../../te/scope.ts';
import type { Tensor } from '../../te/tensor.ts';
import type { ReadBeside } from '../source.ts';
import { findConverter } from './converters/index.ts';
import { requiring } from './converters/operands.ts';
import type { Model } from './decode.ts';
import { namesOf, namesRead, nodesFor, subgraphsOf } from './dependencies.ts';
import { settled } from './fold.ts';
import { bodyFor, domainOf, functionFinder } from './functions.ts';
import { type Converter, type Decider, OnnxNode, type Operands, type Subgraph } from './node.ts';
import { FAILED, Scope, type Value } from './scope.ts';
import { describeNarrow, isNarrow, type Narrow, WIDENING_ADVICE, withBits } from './values/narrow.ts';
import { describeKind, isTensor, type OnnxValue } from './values/value.ts';

/** The newest opset that the converters were checked against. */
const NEWEST_OPSET = 28;
const MAX_NESTING = 64;

/** Where a list of nodes stands. */
interface Frame {
  readonly scope: Scope;
  /** The version of the standard operators. */
  readonly opset: number;
  /** The calls that lead to it, which go before its nodes' names. */
  readonly prefix: string;
  readonly depth: number;
  /** The values that a node reads, or that are wanted. */
  readonly used?: ReadonlySet<string>;
  readonly shared?: Map<string, Tensor>;
}

function opsetIn(imports: readonly OperatorSetIdProto[], fallback: number, domain = ''): number {
  const versions = imports.filter((each) => domainOf(each) === domain).map(({ version }) => Number(version));
  return versions.length > 0 ? versions.reduce((a, b) => Math.max(a, b)) : fallback;
}

const nameOf = (node: NodeProto, { prefix }: Frame): string => prefix + (node.name || node.output.find(Boolean));
const areImported = (inputs: readonly Value[]): inputs is Operands => !inputs.includes(FAILED);

export function notATensor(output: string, kind: string): TopiError {
  const advice = `only tensors are supported as outputs; choose others with ${readOption('outputs')}`;
  return new TopiError('unsupported', `the output ${quote(output)} is ${kind}, and ${advice}`);
}

const narrowOutput = (what: string, value: Narrow): TopiError =>
  new TopiError('unsupported', `${what} ${describeNarrow(value)}; ${WIDENING_ADVICE}`);

/** Ends the conversion of a node whose subgraph needs a value that could not be imported. */
class Abandoned extends Error {}

/** Walks a model's nodes, into functions and branches, and turns them into tensors. */
export class Importer {
  /** What the nodes so far have taken for granted about the sizes. */
  readonly requirements: Requirement[] = [];
  readonly #model: Model;
  readonly #readBeside: ReadBeside;
  readonly #decider: Decider | undefined;
  readonly #findFunction: (node: NodeProto) => FunctionProto | undefined;
  /** The nodes of each operator that has no converter. A subgraph may be walked more than once. */
  readonly #unsupported = new Map<string, Set<string>>();
  #firstError: TopiError | undefined;
  #visited = 0;

  constructor(model: Model, readBeside: ReadBeside, decider?: Decider) {
    this.#model = model;
    this.#readBeside = readBeside;
    this.#decider = decider;
    this.#findFunction = functionFinder(model.functions);
  }

  /** The values `wanted` of the main graph, whose inputs and initialisers `scope` has. */
  import(scope: Scope, wanted: readonly string[]): Tensor[] {
    const opset = opsetIn(this.#model.opsetImport, 1);
    if (opset > NEWEST_OPSET) warn(`the model has opset ${opset}; its operators are taken as in opset ${NEWEST_OPSET}`);
    const frame = { scope, opset, prefix: '', depth: 0 };
    this.#walk(this.#model.graph.node, wanted, frame);
    if (this.#unsupported.size > 0) {
      const counts = [...this.#unsupported].map(([name, { size }]) => `${name} (${counted(size, 'node')})`);
      const advice = `define them ${REGISTERING}, or build only what comes before them with ${readOption('outputs')}`;
      throw new TopiError('unsupported', `the model has unsupported operators: ${counts.sort().join(', ')}; ${advice}`);
    }
    if (this.#firstError) throw this.#firstError;
    return wanted.map((name) => {
      const value = inContext('an output', () => scope.get(name));
      if (!value || value === FAILED) throw new TopiError('model', `the output ${quote(name)} has no value`);
      if (isNarrow(value)) throw narrowOutput(`the output ${quote(name)} is`, value);
      if (isTensor(value)) return value;
      throw notATensor(name, describeKind(value));
    });
  }

  #walk(nodes: readonly NodeProto[], wanted: readonly string[], frame: Frame): void {
    const needed = nodesFor(nodes, wanted);
    const used = new Set([...wanted, ...needed.flatMap(namesRead)]);
    const shared = new Map<string, Tensor>();
    this.#visited += needed.length;
    if (this.#visited > MAX_NODES)
      throw new TopiError('limit', `the model is past the limit of ${MAX_NODES.toLocaleString('en')} nodes`);
    if (frame.depth > MAX_NESTING)
      throw new TopiError('limit', `functions and branches nest past the limit of ${MAX_NESTING}`);
    for (const node of needed) {
      const results = this.#attempt(node, frame, () => {
        const inputs = node.input.map((name) => this.#attempt(node, frame, () => frame.scope.get(name)));
        const given = this.#visit(node, inputs, { ...frame, used, shared });
        const absent = node.output.findIndex(
          (name, i) => name !== '' && used.has(name) && given !== FAILED && !given[i],
        );
        if (absent < 0) return given;
        throw new TopiError('unsupported', `cannot give its output ${absent + 1}, ${quote(node.output[absent])}`);
      });
      for (const [i, name] of node.output.entries()) frame.scope.define(name, results === FAILED ? FAILED : results[i]);
    }
  }

  /** Keeps a user's error for later, since a list of unsupported operators says more. Only a limit ends the walk. */
  #attempt<T>(node: NodeProto, frame: Frame, action: () => T): T | typeof FAILED {
    try {
      return action();
    } catch (error) {
      if (!(error instanceof TopiError) || (error.code === 'limit' && frame.depth > 0) || this.#visited > MAX_NODES)
        throw error;
      const owner = `node ${quote(nameOf(node, frame))} (${node.opType})`;
      this.#firstError ??= new TopiError(error.code, `${owner} ${error.message}`, { cause: error });
      return FAILED;
    }
  }

  #visit(node: NodeProto, inputs: readonly Value[], frame: Frame): readonly Value[] | typeof FAILED {
    const converter = findConverter(domainOf(node), node.opType);
    const callee = converter ? undefined : this.#findFunction(node);
    if (callee) return this.#call(node, callee, inputs, frame);
    try {
      if (converter && areImported(inputs)) return this.#convert(node, inputs, converter, frame);
    } catch (error) {
      if (!(error instanceof Abandoned)) throw error;
    }
    // Its subgraphs may hold more that is unsupported.
    for (const graph of subgraphsOf(node))
      this.#enter(
        graph,
        graph.input.map(() => FAILED),
        namesOf(graph.output),
        frame,
      );
    if (converter) return FAILED;
    const name = [domainOf(node), node.opType].filter(Boolean).join('.');
    this.#unsupported.set(name, (this.#unsupported.get(name) ?? new Set()).add(`${frame.prefix}\n${node.output}`));
    return FAILED;
  }

  #convert(node: NodeProto, inputs: Operands, converter: Converter, frame: Frame): Value[] {
    const opset = domainOf(node) ? opsetIn(this.#model.opsetImport, 1, domainOf(node)) : frame.opset;
    const view = new OnnxNode(node, inputs, {
      opset,
      readBeside: this.#readBeside,
      used: frame.used,
      shared: frame.shared,
      decider: this.#decider,
      subgraph: (graph) => this.#subgraph(graph, frame),
    });
    if (frame.opset < 6) view.ignore('consumed_inputs'); // a hint about reusing memory
    return originScope({ node: nameOf(node, frame), operator: node.opType }, () => {
      const results = [converter(view)].flat();
      this.#finish(view, nameOf(node, frame));
      const finished = (result: Tensor): Tensor => requiring(settled(result), view.requirements);
      return results.map((result) => {
        if (isNarrow(result)) return withBits(finished(result.levels), result.bits);
        return result && isTensor(result) ? finished(result) : result;
      });
    });
  }

  #finish(view: OnnxNode, name: string): void {
    view.checkAllRead();
    for (const { condition, message } of view.requirements)
      this.requirements.push({ condition, message: [`node ${quote(name)}: `, ...message] });
  }

  #enter(graph: GraphProto, inputs: readonly Value[], wanted: readonly string[], frame: Frame): Value[] {
    if (inputs.length !== graph.input.length)
      throw new TopiError(
        'model',
        `has a subgraph that takes ${counted(graph.input.length, 'input')}, not ${inputs.length}`,
      );
    const scope = new Scope(frame.scope);
    scope.defineInitializers(graph, this.#readBeside);
    for (const [i, { name }] of graph.input.entries()) scope.define(name, inputs[i]);
    this.#walk(graph.node, wanted, { ...frame, scope, depth: frame.depth + 1 });
    return wanted.map((name) => scope.get(name));
  }

  #subgraph(graph: GraphProto, frame: Frame): Subgraph {
    const inline: Subgraph['inline'] = (inputs, positions = [...graph.output.keys()]) => {
      const wanted = positions.map((position) => graph.output[position]?.name ?? '');
      const results = this.#enter(graph, inputs, wanted, frame);
      if (results.includes(FAILED)) throw new Abandoned();
      if (results.includes(undefined)) throw new TopiError('model', 'has a subgraph that gives too few outputs');
      const narrow = results.find(isNarrow);
      if (narrow) throw narrowOutput('has a subgraph that gives', narrow);
      return results as OnnxValue[];
    };
    const asBody: Subgraph['asBody'] = (inputs, pack, positions) => {
      const [earlier, first] = [this.#firstError, this.requirements.length];
      this.#firstError = undefined;
      try {
        const outputs = new Map(pack(inline(inputs, positions)).map((result, i) => [`${result.name}.${i}`, result]));
        const asked = outputs.size > 0 ? this.requirements.slice(first) : [];
        return [...withRequirements({ inputs: [], outputs }, asked).outputs.values()];
      } catch (error) {
        // It is for the branch to decide whether this fails the build, or only a run that takes it.
        const inner = this.#firstError as TopiError | undefined;
        if (!inner || !(error instanceof Abandoned)) throw error;
        // It must fail the build if the caller can fix the sizes that it lacks.
        const code = this.#decider && needsOf(inner)?.sizes?.length ? 'unsupported' : inner.code;
        throw new TopiError(code, `fails inside, where ${inner.message}`, { cause: inner });
      } finally {
        this.#firstError = earlier;
        this.requirements.length = first;
      }
    };
    const inputRank = (position: number): number | undefined => {
      const type = graph.input[position]?.type?.value;
      return type?.case === 'tensorType' ? type.value.shape?.dim.length : undefined;
    };
    return { inline, asBody, inputRank };
  }

  #call(node: NodeProto, callee: FunctionProto, inputs: readonly Value[], frame: Frame): Value[] {
    const declared = [...callee.attribute, ...namesOf(callee.attributeProto)];
    const unknown = namesOf(node.attribute).find((name) => !declared.includes(name));
    if (unknown !== undefined)
      throw new TopiError('model', `has the attribute ${quote(unknown)}, which its function does not take`);
    if (inputs.length > callee.input.length) {
      throw new TopiError('model', `has ${inputs.length} inputs, and its function takes ${callee.input.length}`);
    }
    const scope = new Scope();
    for (const [i, name] of callee.input.entries()) scope.define(name, inputs[i]);
    const wanted = callee.output.map((name, i) => (node.output[i] ? name : ''));
    const opset = opsetIn(callee.opsetImport, frame.opset);
    this.#walk(bodyFor(node, callee), wanted, {
      scope,
      opset,
      prefix: `${nameOf(node, frame)}/`,
      depth: frame.depth + 1,
    });
    return wanted.map((name) => scope.get(name));
  }
}
