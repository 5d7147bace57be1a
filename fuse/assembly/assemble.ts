import type { Factoring } from '../../ir/arith/digits.ts';
import { int, isConstant, load, withOperands } from '../../ir/construct.ts';
import { Axis, type Expr } from '../../ir/expr.ts';
import type { Shape } from '../../ir/shape.ts';
import { bind, loadRewriter, loadsOf, postOrder, rewriter, substitution } from '../../ir/traverse.ts';
import { Compute, computeOf, exprsIn, isSequential, mapDefinition, withInputs } from '../../te/definition.ts';
import type { AssembledGroup, Destination } from '../../te/group.ts';
import { inliner, inlinerOf } from '../../te/inline.ts';
import { productIn } from '../../te/patterns.ts';
import { Tensor } from '../../te/tensor.ts';
import type { PlannedGroup } from '../copies.ts';
import { atElement, factsOf, isContraction, reduces } from '../facts.ts';
import { areSiblingProducts, factorsOver } from '../sibling-products.ts';
import { isView } from '../views.ts';
import {
  absorbEpilogues,
  cutDividedAxes,
  isRoot,
  joinSiblings,
  neededBy,
  placeholderFor,
  type StageBuilder,
} from './stage-builder.ts';
import { withOwnNames } from './stage-names.ts';

/** An assembled group, and the tensor of the graph that each of its placeholders stands for. */
export interface BoundGroup {
  readonly group: AssembledGroup;
  /** The inputs, then the memory of the outputs. */
  readonly parameters: ReadonlyMap<Tensor, Tensor>;
}

const parameterFor = ({ name, dtype, shape, op }: Tensor): Tensor =>
  new Tensor(name, dtype, shape, { kind: 'placeholder', isConstant: op.kind === 'constant' });

/** Axes for a shape, named after the stage's own where `indices` shows which those are. */
function axesLike(shape: Shape, indices: readonly Expr[], fallback: string): Axis[] {
  return shape.map((extent, i) => new Axis(indices[i].kind === 'axis' ? indices[i].name : `${fallback}${i}`, extent));
}

/** The group's stages over its shared outer axes, with everything else inlined into them. */
function stageBuilders({ plan, results }: PlannedGroup): { stages: StageBuilder[]; operands: StageBuilder[] } {
  const { members, outer, spaces, kept } = plan;
  const inside = new Set(members);
  const isStage = (stage: Compute): boolean => reduces(stage) || kept.has(stage);
  const isInlined = (stage?: Compute): stage is Compute => stage !== undefined && inside.has(stage) && !isStage(stage);
  const inline = inliner((tensor) => (isInlined(computeOf(tensor)) ? computeOf(tensor)?.definition : undefined));
  const [pivot] = spaces.keys();
  const rowAxes = axesLike(outer.shape, outer.rowOf.get(pivot) as Expr[], 'row');

  const placeholders = new Map<Tensor, Tensor>();
  const toRows = loadRewriter(({ source }, indices) => {
    const [placeholder, stage] = [placeholders.get(source as Tensor), computeOf(source as Tensor) as Compute];
    return (
      placeholder &&
      load(
        placeholder,
        atElement(stage, [...(outer.rowOf.get(stage) as Expr[]), ...(spaces.get(stage) as Factoring).rest], indices),
      )
    );
  });
  const spaceOf = (stage: Compute): { axes: Axis[]; point: Expr[] } => {
    const space = spaces.get(stage) as Factoring;
    const own = axesLike(space.restShape, space.rest, 'column');
    return { axes: [...rowAxes, ...own], point: space.pointAt(rowAxes, own) };
  };

  // A contraction reads each element of an operand many times, so an operand that takes any work stays a stage.
  const operands: StageBuilder[] = [];
  const followsReduction = (stage: Compute): boolean =>
    postOrder([stage], (each) =>
      factsOf(each)
        .reads.map(({ producer }) => producer)
        .filter((other) => inside.has(other)),
    ).some(isStage);
  const withOperandStages = (expr: Expr, made: Map<Tensor, Tensor>): Expr => {
    const viewless = inliner((tensor) => {
      const stage = computeOf(tensor);
      return isInlined(stage) && (isView(stage) || followsReduction(stage)) ? stage.definition : undefined;
    })(expr);
    for (const tensor of new Set(loadsOf([viewless]).map(({ source }) => source as Tensor))) {
      const stage = computeOf(tensor);
      if (!isInlined(stage) || made.has(tensor)) continue;
      const definition = { axes: stage.definition.axes, values: [inline(load(tensor, stage.definition.axes))] };
      made.set(tensor, placeholderFor(stage.name, definition, 0));
      operands.push({
        name: `${stage.name}.operand`,
        definition,
        outputs: [{ placeholder: made.get(tensor) as Tensor }],
      });
    }
    return loadRewriter(({ source }, indices) => load(made.get(source as Tensor) ?? source, indices))(viewless);
  };

  // Each factor has operands of its own, even in `x · xᵀ`, since a rule places them apart. One that siblings share counts once.
  const firstSibling = areSiblingProducts(members) ? members.find(reduces) : undefined;
  const siblingOperands = [0, 1].map(() => new Map<Expr, Map<Tensor, Tensor>>());
  const operandsOf = (stage: Compute, side: number): Map<Tensor, Tensor> => {
    const factor = firstSibling && factorsOver(firstSibling, stage)[side];
    const made = (factor && siblingOperands[side].get(factor)) ?? new Map<Tensor, Tensor>();
    if (factor) siblingOperands[side].set(factor, made);
    return made;
  };
  const stages = members.filter(isStage).map((stage): StageBuilder => {
    const { axes, point } = spaceOf(stage);
    const { reduction } = stage.definition;
    const reduceAxes =
      reduction?.axes.map(({ name, extent }) => (isConstant(extent, 1) ? int(0) : new Axis(name, extent))) ?? [];
    const place = substitution(bind(factsOf(stage).loops, [...point, ...reduceAxes]));
    const product = reduction && isContraction(stage) ? productIn(reduction.sources[0]) : undefined;
    const withFactors = rewriter({
      before: (expr) =>
        expr === product
          ? withOperands(
              expr,
              expr.operands.map((factor, i) => withOperandStages(place(factor), operandsOf(stage, i))),
            )
          : undefined,
    });
    const placed = mapDefinition(stage.definition, (expr) =>
      toRows(inline(place(product && expr === reduction?.sources[0] ? withFactors(expr) : expr))),
    );
    const definition = {
      ...placed,
      axes,
      reduction: placed.reduction && { ...placed.reduction, axes: reduceAxes.filter((axis) => axis.kind === 'axis') },
    };
    const outputs = stage.outputs.map((output, i) => {
      placeholders.set(output, placeholderFor(stage.name, definition, i));
      return { placeholder: placeholders.get(output) as Tensor };
    });
    return { name: stage.name, definition, outputs, staysApart: isContraction(stage) && !firstSibling };
  });

  const roots = results.map(({ value, into, place }): StageBuilder => {
    const { axes, point } = spaceOf(computeOf(value) as Compute);
    const definition = { axes, values: [toRows(inline(load(value, point)))] };
    const target = { tensor: into, indices: place?.(point) ?? point };
    return {
      name: value.name,
      definition,
      outputs: [{ placeholder: placeholderFor(value.name, definition, 0), target }],
    };
  });
  return {
    stages: absorbEpilogues(joinSiblings(neededBy(roots, [...stages, ...roots]), plan.tile !== undefined)),
    operands,
  };
}

/** A scan or a scatter keeps its axes, and takes in the other members. Its results all need memory, since later steps read them. */
function sequentialBuilder(stage: Compute, members: readonly Compute[]): StageBuilder {
  const maps = members.filter((member) => member !== stage);
  const definition = maps.length > 0 ? mapDefinition(stage.definition, inlinerOf(maps)) : stage.definition;
  const indices = definition.scatter ? [] : definition.axes;
  return {
    name: stage.name,
    definition,
    outputs: stage.outputs.map((tensor) => ({ placeholder: tensor, target: { tensor, indices } })),
  };
}

/** Rewrites a fusion group as the few stages that a schedule rule sees. */
export function assembleGroup(group: PlannedGroup): BoundGroup {
  const { members, tile } = group.plan;
  const sequential = members.find(({ definition }) => isSequential(definition));
  const isAsItStands = sequential !== undefined;
  const built = isAsItStands
    ? { stages: [sequentialBuilder(sequential, members)], operands: [] }
    : stageBuilders(group);
  const isSingle = built.stages.length === 1 && !isAsItStands;
  const builders = isSingle ? built.stages.map(cutDividedAxes) : withOwnNames(built.stages);

  const replacements = new Map<Tensor, Tensor>();
  const parameters = new Map<Tensor, Tensor>();
  const destinations = new Map<Tensor, Destination>();
  const use = (tensor: Tensor): Tensor => {
    if (!replacements.has(tensor) && tensor.op.kind !== 'previous') {
      replacements.set(tensor, parameterFor(tensor));
      parameters.set(replacements.get(tensor) as Tensor, tensor);
    }
    return replacements.get(tensor) ?? tensor;
  };
  const finish = ({ name, definition, outputs }: StageBuilder): Compute => {
    // Parameters are made in the order of the loads.
    for (const { source } of loadsOf(exprsIn(definition))) use(source as Tensor);
    const stage = new Compute(withInputs(definition, use), { name });
    for (const [i, { placeholder }] of outputs.entries()) replacements.set(placeholder, stage.outputs[i]);
    return stage;
  };
  const [operands, stages] = [neededBy(builders, built.operands), builders].map((list) => list.map(finish));
  const inputs = [...parameters.keys()];

  for (const [i, { outputs, definition }] of builders.entries()) {
    for (const [value, { target }] of outputs.entries()) {
      if (!target) continue;
      const tensor = parameterFor(target.tensor);
      const locate: Destination['locate'] = (indices) =>
        isAsItStands ? indices : target.indices.map(substitution(bind(definition.axes, indices)));
      parameters.set(tensor, target.tensor);
      destinations.set(stages[i].outputs[value], { tensor, locate });
    }
  }
  const assembled: AssembledGroup = {
    inputs,
    outputs: destinations,
    stages,
    outerRank: isSingle || isAsItStands ? stages[0].definition.axes.length : group.plan.outer.shape.length,
    roots: stages.filter((_, i) => isRoot(builders[i])),
    operands,
    tile: isSingle ? undefined : tile,
  };
  return { group: assembled, parameters };
}
