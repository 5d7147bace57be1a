import { exactRatio } from '../../ir/arith/digits.ts';
import { simplify } from '../../ir/arith/simplify.ts';
import { isConstant } from '../../ir/construct.ts';
import { Axis, type Expr, Value } from '../../ir/expr.ts';
import { joinReducers } from '../../ir/reducer.ts';
import { dimension, extentsOf, flatIndex, sameShape } from '../../ir/shape.ts';
import { bind, isSizeOnly, loadRewriter, loadsOf, nodesOf, postOrder, substitution } from '../../ir/traverse.ts';
import { type Definition, exprsIn, loopsOf, mapDefinition, type Reduction } from '../../te/definition.ts';
import { readsOwnIndex } from '../../te/infer-tag.ts';
import { Tensor } from '../../te/tensor.ts';

/** One value of a builder. */
export interface BuilderOutput {
  /** What other builders load to read it. */
  readonly placeholder: Tensor;
  /** For a result of the group: the memory that takes it, and where, in terms of the builder's axes. */
  readonly target?: { readonly tensor: Tensor; readonly indices: readonly Expr[] };
}

/** A stage of a group while it can still be merged with others. */
export interface StageBuilder {
  readonly name: string;
  readonly definition: Definition;
  readonly outputs: readonly BuilderOutput[];
  /** Whether it needs every register for itself, as a product does that shares no factor with another. */
  readonly staysApart?: boolean;
}

export function placeholderFor(name: string, { axes, values }: Definition, value: number): Tensor {
  return new Tensor(name, values[value].dtype, extentsOf(axes), { kind: 'placeholder' });
}

export const isRoot = ({ outputs }: StageBuilder): boolean => outputs[0].target !== undefined;

function loadsFrom(reader: StageBuilder, producer: StageBuilder) {
  return loadsOf(exprsIn(reader.definition)).filter(({ source }) =>
    producer.outputs.some(({ placeholder }) => placeholder === source),
  );
}

/** Those of `builders` that `roots` need. Simplifying can remove every read of one, as of a concatenation's empty piece. */
export function neededBy(roots: readonly StageBuilder[], builders: readonly StageBuilder[]): StageBuilder[] {
  const needed = new Set(
    postOrder(roots, (reader) => builders.filter((builder) => loadsFrom(reader, builder).length > 0)),
  );
  return builders.filter((builder) => needed.has(builder));
}

/** The builder with its variables replaced. The caller gives it axes to match. */
function rewritten(builder: StageBuilder, from: readonly Axis[], to: readonly Expr[]): StageBuilder {
  const replace = substitution(bind(from, to));
  const change = (expr: Expr): Expr => simplify(replace(expr));
  const outputs = builder.outputs.map(({ placeholder, target }) => ({
    placeholder,
    target: target && { ...target, indices: target.indices.map(change) },
  }));
  return { ...builder, definition: mapDefinition(builder.definition, change), outputs };
}

/** One builder that gives the values of two which have the same loops and do not read each other. */
function sideBySide(first: StageBuilder, other: StageBuilder): StageBuilder {
  const { definition, outputs } = rewritten(other, loopsOf(other.definition), loopsOf(first.definition));
  const [a, b] = [first.definition.reduction, definition.reduction];
  const reduction = a &&
    b && {
      ...a,
      reducer: joinReducers([a.reducer, b.reducer]),
      sources: [...a.sources, ...b.sources],
      // Two computes that use one `te.sum(…)` expression have the same result variables.
      results: [...a.results, ...b.results.map(({ name, dtype }) => new Value(name, dtype))],
    };
  const rename = substitution(bind(b?.results ?? [], reduction?.results.slice(a?.results.length) ?? []));
  const values = [...first.definition.values, ...definition.values.map(rename)];
  return {
    name: first.name,
    definition: { axes: first.definition.axes, values, reduction },
    outputs: [...first.outputs, ...outputs],
  };
}

/** Joins roots of one shape, and reductions that run over the same points at the same step, into single stages. With `joinsMaps`, inner maps too. */
export function joinSiblings(builders: readonly StageBuilder[], joinsMaps: boolean): StageBuilder[] {
  const steps = new Map<StageBuilder, number>();
  for (const builder of builders) {
    const earlier = [...steps].filter(([other]) => loadsFrom(builder, other).length > 0).map(([, step]) => step);
    steps.set(builder, isRoot(builder) ? builders.length : Math.max(-1, ...earlier) + 1);
  }
  const matches = ({ definition: a }: StageBuilder, { definition: b }: StageBuilder): boolean =>
    sameShape(extentsOf(a.axes), extentsOf(b.axes)) &&
    (a.reduction && b.reduction
      ? sameShape(extentsOf(a.reduction.axes), extentsOf(b.reduction.axes)) &&
        [a, b].every(({ reduction }) => isConstant((reduction as Reduction).where, 1))
      : !a.reduction && !b.reduction);
  const joined: { builder: StageBuilder; step: number }[] = [];
  for (const [builder, step] of [...steps].sort(([, a], [, b]) => a - b)) {
    const canJoin = !builder.staysApart && (joinsMaps || isRoot(builder) || builder.definition.reduction !== undefined);
    const twin = canJoin
      ? joined.find((other) => other.step === step && !other.builder.staysApart && matches(other.builder, builder))
      : undefined;
    if (twin) twin.builder = sideBySide(twin.builder, builder);
    else joined.push({ builder, step });
  }
  return joined.map(({ builder }) => builder);
}

/** Makes a map the values of the reduction that only it reads, element by element: an epilogue. */
export function absorbEpilogues(given: readonly StageBuilder[]): StageBuilder[] {
  const builders = [...given];
  for (let i = 0; i < builders.length; i++) {
    const producer = builders[i];
    const { axes, reduction, values } = producer.definition;
    const [reader, ...others] = builders.filter((builder) => loadsFrom(builder, producer).length > 0);
    if (!reduction || !reader || others.length > 0 || reader.definition.reduction) continue;
    const own = reader.definition.axes;
    const isElemwise = loadsFrom(reader, producer).every(({ indices }) => readsOwnIndex(indices, own));
    if (!isElemwise || !sameShape(extentsOf(axes), extentsOf(own))) continue;
    const { definition, outputs } = rewritten(reader, own, axes);
    const useResult = loadRewriter(
      ({ source }) => values[producer.outputs.findIndex(({ placeholder }) => placeholder === source)],
    );
    builders[builders.indexOf(reader)] = {
      name: producer.name,
      definition: { axes, reduction, values: definition.values.map(useResult) },
      outputs,
    };
    builders.splice(i--, 1);
  }
  return builders;
}

/** An axis that some address divides by a number which divides its extent. */
function dividedAxis({ definition }: StageBuilder): { axis: Axis; by: Expr } | undefined {
  const { reduction, values } = definition;
  const addresses = loadsOf(reduction?.sources ?? values).map(({ source, indices }) =>
    simplify(flatIndex(indices, source.shape)),
  );
  for (const node of nodesOf(addresses)) {
    if (node.kind !== 'binary' || (node.op !== 'floorDiv' && node.op !== 'floorMod') || node.a.kind !== 'axis')
      continue;
    if (isSizeOnly(node.b) && exactRatio(node.a.extent, node.b) && !isConstant(node.b, 1))
      return { axis: node.a, by: node.b };
  }
  return undefined;
}

/** Cuts axes at the divisions in their addresses, as in a grouped convolution or an upsampling, until all are linear. */
export function cutDividedAxes(builder: StageBuilder): StageBuilder {
  const found = dividedAxis(builder);
  if (!found) return builder;
  const { axis, by } = found;
  const parts = [
    new Axis(`${axis.name}.high`, dimension(exactRatio(axis.extent, by) as Expr)),
    new Axis(`${axis.name}.low`, dimension(by)),
  ];
  const { definition, ...rest } = rewritten(builder, [axis], [parts[0].mul(by).add(parts[1])]);
  const cut = (axes: readonly Axis[]): Axis[] => axes.flatMap((each) => (each === axis ? parts : [each]));
  const reduction = definition.reduction && { ...definition.reduction, axes: cut(definition.reduction.axes) };
  return cutDividedAxes({ ...rest, definition: { ...definition, axes: cut(definition.axes), reduction } });
}
