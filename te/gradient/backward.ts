import { load } from '../../ir/construct.ts';
import { isFloat } from '../../ir/dtype.ts';
import { sameShape } from '../../ir/shape.ts';
import { bind, postOrder, substitute } from '../../ir/traverse.ts';
import { inContext, quote, TopiError } from '../../support/errors.ts';
import { axesFor } from '../compute.ts';
import { type GraphNode, nodesGiving } from '../control.ts';
import { Compute, type GradientRule, type Labels, type Origin } from '../definition.ts';
import { currentScope, originScope } from '../scope.ts';
import { Tensor } from '../tensor.ts';
import { widen } from '../widen.ts';
import type { Contribution } from './adjoints.ts';
import { tensorsReadBy } from './bodies.ts';
import { contributionsOf } from './computes.ts';
import { type Backpropagate, branchGradients, loopGradients } from './control.ts';
import { scattered } from './lookups.ts';
import { scanContributions } from './scans.ts';
import { scatterContributions } from './scatters.ts';
import { filled, stage, viewOf } from './stages.ts';
import { gatheredAt, totalOf } from './transpose.ts';
import { pastPadding, productTotal } from './windows.ts';

// Reverse mode over a graph: each node in turn, from the last, passes the gradients of its outputs on to what it reads.

const dependenciesOf = (node: GraphNode): readonly Tensor[] =>
  (node.kind === 'compute' && node.labels.gradient?.inputs) || tensorsReadBy(node);

const origins = new WeakMap<object, Origin>();

/** What the backward stages of a node belong to. The stages of one call share it. */
function backwardOrigin(node: GraphNode): Origin {
  const forward: Labels = node.kind === 'compute' ? node.labels : { name: node.name };
  // What a rule defines, in order to differentiate it, is part of a backward pass already.
  if (forward.origin?.forward && forward.origin === currentScope().origin) return forward.origin;
  const key = forward.origin ?? forward;
  const operator = forward.origin?.operator ?? node.kind;
  if (!origins.has(key))
    origins.set(key, { node: `${forward.name}.backward`, operator: `${operator}_backward`, forward });
  return origins.get(key) as Origin;
}

/** The sum of what is contributed to one tensor. */
function gradientFrom(contributions: readonly Contribution[], { shape, dtype }: Tensor): Tensor {
  const position = axesFor(shape);
  const totals = contributions.map((contribution) => {
    const gathered = gatheredAt(contribution, position);
    if (!gathered.isSolved) return load(scattered(contribution), position);
    return productTotal(contribution, gathered, position) ?? totalOf(gathered, position);
  });
  const total = totals.reduce((a, b) => a.add(b)).cast(dtype);
  const isWhole =
    total.kind === 'load' && total === load(total.source, position) && sameShape(total.source.shape, shape);
  return isWhole ? (total.source as Tensor) : stage(shape, (at) => substitute(total, bind(position, at)));
}

function byRule({ inputs, backward }: GradientRule, head: Tensor, output: Tensor): [Tensor, Tensor][] {
  const given = backward(head, output, inputs);
  if (!Array.isArray(given) || given.length !== inputs.length)
    throw new TopiError(
      'definition',
      `it must be a list of ${inputs.length}, with a tensor or undefined for each input`,
    );
  return inputs.flatMap((input, i): [Tensor, Tensor][] => {
    const gradient = given[i];
    if (gradient === undefined) return [];
    if (gradient instanceof Tensor && gradient.dtype === input.dtype && sameShape(gradient.shape, input.shape))
      return [[input, gradient]];
    throw new TopiError('shape', `that of ${input} must have its type and shape, and is ${gradient}`);
  });
}

/** `gradient`, which fails a run wherever `forward` would, even one that does not need the forward stage. */
function asking(gradient: Tensor, { labels: { requirements = [] } }: Compute): Tensor {
  if (requirements.length === 0) return gradient;
  const { definition, labels } = viewOf(gradient).op as Compute;
  return new Compute(definition, { ...labels, requirements }).outputs[0];
}

class BackwardPass {
  readonly #wrt: readonly Tensor[];
  /** The float tensors that depend on any of those. */
  readonly #active: Set<Tensor>;
  readonly #parts = new Map<Tensor, Tensor[]>();

  constructor(wrt: readonly Tensor[]) {
    this.#wrt = wrt;
    this.#active = new Set(wrt);
  }

  run(results: readonly Tensor[], heads: readonly (Tensor | undefined)[]): void {
    const earliest = this.#wrt.reduce((least, { id }) => Math.min(least, id), Infinity);
    const giving = (tensors: readonly Tensor[]): GraphNode[] =>
      nodesGiving(tensors, []).filter(({ id }) => id > earliest);
    const nodes = postOrder(giving(results), (node) => giving(dependenciesOf(node))).filter((node) => {
      const isActive = dependenciesOf(node).some(this.#isActive);
      for (const output of isActive ? node.outputs : []) if (isFloat(output.dtype)) this.#active.add(output);
      return isActive;
    });
    for (const [i, head] of heads.entries()) if (head) this.#add(results[i], head);
    for (const node of nodes.sort((a, b) => b.id - a.id)) {
      inContext(`the gradient of ${quote(node.name)}:`, () =>
        originScope(backwardOrigin(node), () => {
          const own = node.outputs.map((output) => this.totalOf(output));
          if (own.some((head) => head))
            for (const [input, gradient] of this.#through(node, own)) this.#add(input, gradient);
        }),
      );
    }
  }

  totalOf(tensor: Tensor): Tensor | undefined {
    const parts = this.#parts.get(tensor) ?? [];
    if (parts.length <= 1) return parts[0];
    const total = stage(tensor.shape, (at) =>
      parts
        .map((part) => widen(load(part, at)))
        .reduce((a, b) => a.add(b))
        .cast(tensor.dtype),
    );
    this.#parts.set(tensor, [total]);
    return total;
  }

  #isActive = (tensor: Tensor): boolean => this.#active.has(tensor);

  #add(tensor: Tensor, gradient: Tensor): void {
    if (!this.#isActive(tensor)) return;
    const part = sameShape(gradient.shape, tensor.shape) ? gradient : viewOf(gradient, tensor.shape);
    this.#parts.set(tensor, [...(this.#parts.get(tensor) ?? []), part]);
  }

  #through(node: GraphNode, heads: readonly (Tensor | undefined)[]): [Tensor, Tensor][] {
    if (node.kind === 'read') return [];
    if (node.kind !== 'compute') {
      const wanted = tensorsReadBy(node).filter(this.#isActive);
      return node.kind === 'loop'
        ? loopGradients(node, heads, wanted, backpropagate)
        : branchGradients(node, heads, wanted, backpropagate);
    }
    const { gradient: rule } = node.labels;
    if (rule)
      return byRule(rule, heads[0] as Tensor, node.outputs[0]).map(([input, gradient]) => [
        input,
        asking(gradient, node),
      ]);
    const byInput = new Map<Tensor, Contribution[]>();
    for (const contribution of this.#contributionsOf(node, heads)) {
      const input = contribution.of.source as Tensor;
      byInput.set(input, [...(byInput.get(input) ?? []), contribution]);
    }
    return [...byInput].map(([input, contributions]) => [input, asking(gradientFrom(contributions, input), node)]);
  }

  #contributionsOf(forward: Compute, heads: readonly (Tensor | undefined)[]): Contribution[] {
    const { scatter, recurrence, reduction } = forward.definition;
    if (scatter) return scatterContributions(forward, heads[0] as Tensor, this.#isActive);
    if (recurrence) return scanContributions(forward, heads, this.#isActive);
    const mayPass = ({ of }: Contribution): boolean =>
      reduction !== undefined && !this.#wrt.includes(of.source as Tensor);
    return contributionsOf(forward, heads, this.#isActive).map(
      (each) => (mayPass(each) && pastPadding(each, this.#isActive)) || each,
    );
  }
}

export const backpropagate: Backpropagate = (results, heads, wrt) => {
  const pass = new BackwardPass(wrt);
  pass.run(results, heads);
  return wrt.map((tensor) => {
    const origin = currentScope().origin ?? { node: `${tensor.name}.gradient`, operator: 'gradient' };
    return originScope(origin, () => pass.totalOf(tensor) ?? filled(tensor.shape, 0, tensor.dtype));
  });
};
