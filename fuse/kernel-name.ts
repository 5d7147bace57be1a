import { type Compute, isMap } from '../te/definition.ts';
import { hasSoftmax, isAttention } from './attention.ts';
import { factsOf, isAnchor } from './facts.ts';
import { isView } from './views.ts';

const MAX_OPERATORS = 3;
const MAX_LENGTH = 48;

const operatorOf = ({ labels }: Compute): string => labels.origin?.operator ?? labels.name;

/** Moving an element counts for less than any arithmetic on it, and a mere view for nothing. */
const workOf = (stage: Compute): number => (isView(stage) ? 0 : (factsOf(stage).cost + 0.5) * factsOf(stage).points);

/** The stage that shapes a kernel's loops, or among maps the one that does the most work. */
export const mainStageOf = (members: readonly Compute[]): Compute =>
  members.find(isAnchor) ??
  members.find(({ definition }) => !isMap(definition)) ??
  members.reduce((most, stage) => (workOf(stage) > workOf(most) ? stage : most));

/** The operators that do a kernel's work: the main one, and then the busiest of the others, in their order. */
function mainOperators(members: readonly Compute[]): string[] {
  const main = mainStageOf(members);
  // What comes before a reduction only prepares its operands.
  const candidates = isMap(main.definition) ? members : members.slice(members.indexOf(main));
  const working = candidates.filter((stage) => factsOf(stage).cost > 0 || !isMap(stage.definition));
  const busiest = [...new Set([main, ...working.toSorted((a, b) => workOf(b) - workOf(a))].map(operatorOf))];
  const named = busiest.slice(0, MAX_OPERATORS);
  return [...new Set([main, ...working].map(operatorOf))].filter((operator) => named.includes(operator));
}

/** A name such as `conv2d_add_relu`, which is legal in C. */
export function kernelNameOf(members: readonly Compute[]): string {
  if (isAttention(members) && hasSoftmax(members)) return 'attention';
  const words = mainOperators(members)
    .join('_')
    .replaceAll(/[^A-Za-z0-9]+/g, '_')
    .slice(0, MAX_LENGTH);
  return words.replace(/^[^A-Za-z]+|_+$/g, '') || 'kernel';
}
