import { estimateVolume } from '../ir/estimate.ts';
import type { Axis } from '../ir/expr.ts';
import { extentsOf, isUnit, sameShape } from '../ir/shape.ts';
import { usesAny } from '../ir/traverse.ts';
import { BROADCAST, COMM_REDUCE, OPAQUE } from '../tags/index.ts';
import { CONTRACTION, SEQUENTIAL, STENCIL } from '../tags/refined.ts';
import type { Compute } from '../te/definition.ts';
import { elementsIn, formulaOf } from './counts.ts';
import type { Edge } from './edges.ts';
import { factsOf, isAnchor, isInlinable, nameOf } from './facts.ts';

// A row of the table that forbids a merge, in the model's own terms: what the reader needs, and how the values are made.

/** `dense "scores"`. A program's calls are named after their operator, which then goes without saying. */
function titleOf(stage: Compute): string {
  const operator = stage.labels.origin?.operator;
  return operator && stage.name.replace(/_\d+$/, '') !== operator ? `${operator} ${nameOf(stage)}` : nameOf(stage);
}

const countOf = (axes: readonly Axis[]): string => formulaOf(elementsIn(extentsOf(axes)));

/** The reduction axes along which `reader` walks over `producer`; all of them, if it reads through a padding. */
function walkedAxes(reader: Compute, producer: Compute): Axis[] {
  const reads = factsOf(reader).reads.filter((read) => read.producer === producer);
  const isWalked = (axis: Axis): boolean =>
    reads.length === 0 || reads.some(({ indices }) => indices.some((index) => usesAny(index, [axis])));
  return reader.definition.reduction?.axes.filter((axis) => !isUnit(axis) && isWalked(axis)) ?? [];
}

function needOf(reader: Compute, { producer, verdict }: Edge): string {
  const [values, axes] = [`of ${nameOf(producer)}`, walkedAxes(reader, producer)];
  const { tag } = factsOf(reader);
  if (tag === CONTRACTION && axes.length > 0)
    return `needs ${countOf(axes)} values ${values} for each of its results, in loops of its own`;
  if (tag === STENCIL && axes.length > 0)
    return `needs a window of ${extentsOf(axes).join(' x ')} values ${values} for each of its results`;
  if (tag === COMM_REDUCE && axes.length > 0) {
    const isWhole = sameShape(extentsOf(axes), extentsOf(producer.definition.axes.filter((axis) => !isUnit(axis))));
    return `needs ${isWhole ? 'all' : 'a whole row of'} ${countOf(axes)} values ${values} before it has a result`;
  }
  if (!isInlinable(reader)) return `reads the values ${values} in loops of its own`;
  if (verdict.tags[1] === BROADCAST) return `uses each value ${values} many times`;
  return estimateVolume(reader.shape) < estimateVolume(producer.shape)
    ? `picks out some of the values ${values}`
    : `does not take the values ${values} one for one`;
}

function supplyOf(maker: Compute, reader: Compute): string {
  if (isInlinable(reader)) return 'can only hand on each one once, as it is finished';
  return factsOf(maker).tag === COMM_REDUCE ? 'makes them a row at a time' : 'makes them a few at a time';
}

/** Why the table keeps the two ends of `edge` apart. `neighbours` are the stages of the reader's group. */
export function refusalOf(edge: Edge, neighbours: readonly Compute[]): string {
  const { producer, dominant, consumer, verdict } = edge;
  const opaque = [dominant, consumer].find((stage) => factsOf(stage).tag === OPAQUE);
  if (opaque) return `${titleOf(opaque)} is declared opaque, so it runs alone`;
  if (verdict.tags[0] === SEQUENTIAL)
    return `${titleOf(dominant)} must store its results before ${nameOf(consumer)} reads them, since its later steps read or change them`;
  if (verdict.tags[2] === SEQUENTIAL)
    return `${titleOf(consumer)} runs its steps in order, which leaves no place for the loops of ${titleOf(dominant)}`;
  if (consumer.labels.widerTag)
    return `${titleOf(consumer)} is declared ${consumer.labels.widerTag}, so it counts as reading any value of ${nameOf(producer)}, and ${titleOf(dominant)} ${supplyOf(dominant, consumer)}`;
  // To the user, the padding of a convolution is the convolution.
  const padded = isInlinable(consumer) && neighbours.find((stage) => stage.name === consumer.name && isAnchor(stage));
  const reader = padded || consumer;
  return `${titleOf(reader)} ${needOf(reader, edge)}, and ${titleOf(dominant)} ${supplyOf(dominant, reader)}`;
}
