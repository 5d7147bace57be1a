import { load, withOperands } from '../../ir/construct.ts';
import { Axis, type Expr, type Size } from '../../ir/expr.ts';
import { dimension } from '../../ir/shape.ts';
import { bind, postOrder, rewriter, substitute } from '../../ir/traverse.ts';
import { TopiError } from '../../support/errors.ts';
import { branch } from '../branch.ts';
import {
  type Body,
  type Branch,
  finalSymbols,
  type GraphNode,
  giverOf,
  type Loop,
  nodesGiving,
  symbolsOf,
} from '../control.ts';
import { Compute, mapDefinition } from '../definition.ts';
import { loop, type Turn } from '../loop.ts';
import { sizeOf } from '../size-of.ts';
import { Tensor } from '../tensor.ts';

// A body's values exist only while it runs. So the backward pass of a branch or a loop has a copy of the body.

/** Unlike `nodesIn`, this leaves out the work on constants that was defined before the body. */
function nodesDefinedIn(body: Body): GraphNode[] {
  const own = (nodes: readonly GraphNode[]): GraphNode[] => nodes.filter(({ id }) => id > body.start);
  return postOrder(own(nodesGiving(body.results, finalSymbols(body))), (node) =>
    own(nodesGiving(tensorsReadBy(node), symbolsOf(node))),
  );
}

/** The tensors that a body reads and does not give, constants among them. */
export function tensorsAround(body: Body): Tensor[] {
  const nodes = nodesDefinedIn(body);
  const given = new Set(nodes.flatMap(({ outputs }) => outputs));
  return [...new Set([...body.results, ...nodes.flatMap(tensorsReadBy)])].filter((tensor) => !given.has(tensor));
}

/** With the inputs of a gradient's rule, which a stage's formula need not read. */
export function tensorsReadBy(node: GraphNode): readonly Tensor[] {
  if (node.kind === 'compute') return [...node.inputs, ...(node.labels.gradient?.inputs ?? [])];
  if (node.kind === 'branch')
    return [...new Set(node.arms.flatMap((arm) => ('failure' in arm ? [] : tensorsAround(arm))))];
  if (node.kind === 'read') return node.inputs;
  const around = tensorsAround(node.body).filter((tensor) => !node.variables.tensors.includes(tensor));
  return [...new Set([...node.initial.tensors, ...around])];
}

/** Defines bodies again, with other tensors and sizes in place of some that they read. */
export class Copier {
  readonly #tensors: Map<Tensor, Tensor>;
  readonly #sizes: Map<Expr, Expr>;
  readonly #axes = new Map<Axis, Axis>();

  constructor(around?: Copier) {
    this.#tensors = new Map(around ? around.#tensors : []);
    this.#sizes = new Map(around ? around.#sizes : []);
  }

  /** Has `copies` stand for `tensors`, and their extents for those of `sizes` that are extents of those. */
  replace(tensors: readonly Tensor[], copies: readonly Tensor[], sizes: readonly Size[] = []): this {
    for (const [i, tensor] of tensors.entries()) {
      this.#tensors.set(tensor, copies[i]);
      for (const [axis, dim] of tensor.shape.entries())
        if (sizes.includes(dim as Size)) this.#sizes.set(dim, copies[i].shape[axis]);
    }
    return this;
  }

  replaceSize(size: Size, value: Expr): this {
    this.#sizes.set(size, dimension(value));
    return this;
  }

  tensor = (tensor: Tensor): Tensor => this.#tensors.get(tensor) ?? tensor;

  expr: (expr: Expr) => Expr = rewriter({
    before: (node) => {
      if (node.kind === 'axis') return this.#axis(node);
      if (node.kind !== 'size') return undefined;
      return this.#sizes.get(node) ?? (node.definition ? dimension(this.expr(node.definition)) : node);
    },
    after: (node, operands) =>
      node.kind === 'load' ? load(this.tensor(node.source as Tensor), operands) : withOperands(node, operands),
  });

  /** Gives the results of the copy. */
  body(body: Body): Tensor[] {
    for (const node of nodesDefinedIn(body)) {
      if (node.kind === 'read')
        this.replaceSize(node.sizes[0], sizeOf(this.tensor(node.inputs[0]), { name: node.name }));
      else if (node.kind === 'compute') this.replace(node.outputs, this.#stage(node));
      else this.replace(node.outputs, node.kind === 'branch' ? this.#branch(node) : this.#loop(node), node.sizes);
    }
    return body.results.map(this.tensor);
  }

  #axis = (axis: Axis): Axis => {
    if (!this.#axes.has(axis)) this.#axes.set(axis, new Axis(axis.name, dimension(this.expr(axis.extent))));
    return this.#axes.get(axis) as Axis;
  };

  #stage({ definition, labels }: Compute): readonly Tensor[] {
    const previous = definition.recurrence?.previous ?? [];
    this.replace(
      previous,
      previous.map(
        ({ name, dtype, shape }) =>
          new Tensor(
            name,
            dtype,
            shape.map((dim) => dimension(this.expr(dim))),
            { kind: 'previous' },
          ),
      ),
    );
    const { axes, values, reduction, recurrence, scatter } = mapDefinition(definition, this.expr);
    const { requirements, gradient } = labels;
    const copy = {
      axes: axes.map(this.#axis),
      values,
      reduction: reduction && { ...reduction, axes: reduction.axes.map(this.#axis) },
      recurrence: recurrence && { ...recurrence, previous: previous.map(this.tensor) },
      scatter: scatter && { ...scatter, base: this.tensor(scatter.base) },
    };
    return new Compute(copy, {
      ...labels,
      // Another algorithm for a GPU would be defined over the old sizes.
      gpuForm: undefined,
      gradient: gradient && { ...gradient, inputs: gradient.inputs.map(this.tensor) },
      requirements: requirements?.map(({ condition, message }) => ({
        condition: this.expr(condition),
        message: message.map((part) => (typeof part === 'string' ? part : this.expr(part))),
      })),
    }).outputs;
  }

  #branch({ name, condition, arms }: Branch): Tensor[] {
    const [first, second] = arms.map((arm) => (): Tensor[] => {
      if ('failure' in arm) throw new TopiError('shape', arm.failure);
      return new Copier(this).body(arm);
    });
    return branch(this.expr(condition), first, second, { name });
  }

  #loop({ name, variables, initial, condition, body, sizes }: Loop): Tensor[] {
    const goesOn = (copier: Copier, values: readonly Expr[]): Expr =>
      copier.expr(substitute(condition, bind(variables.sizes, values)));
    const step = (values: Tensor[], turn: Size): Turn => {
      const copier = new Copier(this)
        .replace(variables.tensors, values, variables.sizes)
        .replaceSize(variables.sizes[0], turn);
      return { next: copier.body(body), condition: goesOn(copier, body.extents) };
    };
    const outputs = loop(initial.tensors.map(this.tensor), step, { name, condition: goesOn(this, initial.sizes) });
    this.replaceSize(sizes[0], (giverOf(outputs[0]) as Loop).sizes[0]);
    return outputs;
  }
}
