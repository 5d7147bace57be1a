import { bool, load } from '../../ir/construct.ts';
import type { Expr, Load, Value } from '../../ir/expr.ts';
import { substitution } from '../../ir/traverse.ts';
import { Compute, type Definition, loopsOf } from '../definition.ts';
import type { Tensor } from '../tensor.ts';
import { widen } from '../widen.ts';
import { type Adjoint, adjointsOf, type Contribution, contributionsAmong } from './adjoints.ts';
import { termSeeds } from './reducers.ts';
import { onlyIf, scopeLabels, stored } from './stages.ts';

// The gradient of a map or a reduction, as what each point contributes to the elements that it reads.

/** A definition, and the tensors that hold its values. */
export interface Computed {
  readonly definition: Definition;
  readonly outputs: readonly Tensor[];
}

/**
 * `heads` are the gradients of the outputs, where they have one. `keep` sees the gradient of each reduced result, which
 * every term will read, and stores it unless given.
 */
export function contributionsOf(
  { definition, outputs }: Computed,
  heads: readonly (Tensor | undefined)[],
  isActive: (tensor: Tensor) => boolean,
  keep = (gradient: Expr): Expr => stored(definition.axes, gradient),
): Contribution[] {
  const { axes, values, reduction } = definition;
  const isActiveLeaf = (leaf: Load | Value): boolean => leaf.kind === 'value' || isActive(leaf.source as Tensor);
  const isComputed = ({ kind }: Expr): boolean => kind !== 'load' && kind !== 'const';
  const known = new Map(
    values.flatMap((value, i) => (isComputed(value) ? [[value, load(outputs[i], axes)] as const] : [])),
  );
  const seeds = heads.flatMap((head, i): Adjoint | [] =>
    head ? { of: values[i], guard: bool(true), value: widen(load(head, axes)) } : [],
  );
  const adjoints = adjointsOf(seeds, { isActive: isActiveLeaf, known });
  if (!reduction) return contributionsAmong(adjoints, axes);

  // A result that no output holds as it is must be reduced again. That stage is left behind if nothing reads it.
  const { results } = reduction;
  const again = new Compute({ axes, reduction, values: results }, scopeLabels()).outputs;
  const resultOf = (i: number): Expr => known.get(results[i]) ?? load(again[i], axes);
  const place = substitution(new Map(results.map((result, i) => [result, resultOf(i)])));
  const placed = adjoints.map(({ of, guard, value }) => ({
    of: of.kind === 'load' ? place(of) : of,
    guard: place(guard),
    value: place(value),
  }));
  const gradients = results.map((result) => {
    const parts = placed.filter(({ of }) => of === result).map(({ guard, value }) => onlyIf(guard, value));
    return parts.length > 0 ? keep(parts.reduce((a, b) => a.add(b))) : undefined;
  });
  const ofTerms = adjointsOf(termSeeds(axes, reduction, gradients, resultOf), { isActive: isActiveLeaf });
  return [...contributionsAmong(placed, axes), ...contributionsAmong(ofTerms, loopsOf(definition))];
}
