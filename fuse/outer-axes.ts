import { type Factoring, factorSpace } from '../ir/arith/digits.ts';
import { simplify } from '../ir/arith/simplify.ts';
import { isConstant } from '../ir/construct.ts';
import type { Axis, Expr } from '../ir/expr.ts';
import { extentsOf, type Shape, sameDim, sameShape } from '../ir/shape.ts';
import type { Compute } from '../te/definition.ts';
import { atElement, factsOf, nameOf, reduces } from './facts.ts';

/**
 * The outer axes that the stages of a group share. One point of them is a row. Every element of every reduction and of
 * every result belongs to one row and needs no other, so the group can run a row at a time.
 */
export interface OuterAxes {
  readonly shape: Shape;
  /** The row that a stage's element belongs to, in terms of its axes. Producers that are merely inlined may have none. */
  readonly rowOf: ReadonlyMap<Compute, readonly Expr[]>;
}

const longAxes = ({ definition }: Compute): Axis[] => definition.axes.filter(({ extent }) => !isConstant(extent, 1));

/** Follows the axes of `pivot` down through its readers. An axis that some reader crosses is not shared. */
function followPivot(members: readonly Compute[], pivot: Compute): OuterAxes | string {
  const shape = extentsOf(longAxes(pivot));
  const rowOf = new Map<Compute, readonly Expr[]>([[pivot, longAxes(pivot)]]);
  const crossed = new Set<number>();
  for (const stage of members.slice(members.indexOf(pivot) + 1)) {
    const { axes } = stage.definition;
    const isOwn = (index: Expr): boolean =>
      !index.touchesMemory && index.vars.every((v) => v.kind === 'size' || axes.includes(v as Axis));
    for (const { producer, indices } of factsOf(stage).reads) {
      const theirs = rowOf.get(producer);
      if (!theirs) continue;
      const row = atElement(producer, theirs, indices);
      const agreed = rowOf.get(stage) ?? row;
      for (const [axis, index] of row.entries()) if (index !== agreed[axis] || !isOwn(index)) crossed.add(axis);
      rowOf.set(stage, agreed);
    }
    if (rowOf.has(stage) || !reduces(stage)) continue;
    if (!sameShape(extentsOf(longAxes(stage)), shape))
      return `${nameOf(pivot)} and ${nameOf(stage)} reduce to different shapes`;
    rowOf.set(stage, longAxes(stage));
  }
  const shared = <T>(list: readonly T[]): T[] => list.filter((_, axis) => !crossed.has(axis));
  return { shape: shared(shape), rowOf: new Map([...rowOf].map(([stage, row]) => [stage, shared(row)])) };
}

/** Gives a row to each producer that all its readers read within their own. */
function followReaders(members: readonly Compute[], shape: Shape, rowOf: Map<Compute, readonly Expr[]>): void {
  const inside = new Set(members);
  const offers = new Map<Compute, (Axis | undefined)[][]>();
  for (const stage of members.toReversed()) {
    const [first, ...others] = offers.get(stage) ?? [];
    const agree = first?.every((axis, i) => axis && others.every((other) => other[i] === axis));
    if (!rowOf.has(stage) && agree) rowOf.set(stage, first as Axis[]);
    const row = rowOf.get(stage);
    for (const { producer, indices } of factsOf(stage).reads.filter((read) => inside.has(read.producer))) {
      const offer = shape.map((extent, i) =>
        producer.definition.axes.find(
          (axis, position) => simplify(indices[position]) === row?.[i] && sameDim(axis.extent, extent),
        ),
      );
      offers.set(producer, [...(offers.get(producer) ?? []), offer]);
    }
  }
}

export const storedElsewhere = (stage: Compute, main: Compute): string =>
  `${nameOf(stage)} must be stored for another kernel or as an output, and the loops of ${nameOf(main)} do not visit each of its elements once`;

/** The shared outer axes of a group whose `members` are in order, or why it has none. */
export function sharedOuterAxes(members: readonly Compute[], roots: readonly Compute[]): OuterAxes | string {
  const pivot = members.find(reduces) ?? roots[0];
  const found = followPivot(members, pivot);
  if (typeof found === 'string') return found;
  const rowOf = new Map(found.rowOf);
  followReaders(members, found.shape, rowOf);
  for (const root of roots.filter((stage) => !rowOf.has(stage))) {
    // Such a result reads no reduction, so any division of it into rows is right.
    const twin = [...roots, pivot].find((other) => rowOf.has(other) && sameShape(other.shape, root.shape));
    if (!twin) return storedElsewhere(root, pivot);
    rowOf.set(root, atElement(twin, rowOf.get(twin) as Expr[], root.definition.axes));
  }
  return { shape: found.shape, rowOf };
}

/** A stage's space as its rows times the elements that it has in each. */
export function withinRows({ shape, rowOf }: OuterAxes, stage: Compute): Factoring | undefined {
  const row = rowOf.get(stage);
  return row && factorSpace(stage.definition.axes, row, shape);
}
