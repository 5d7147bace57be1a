import { constant, load } from '../../ir/construct.ts';
import { isFloat } from '../../ir/dtype.ts';
import type { Expr } from '../../ir/expr.ts';
import { bind, loadRewriter, substitute } from '../../ir/traverse.ts';
import { axesFor, TRUSTED } from '../compute.ts';
import { type Compute, orderedAxesOf, type Recurrence, withInputs } from '../definition.ts';
import { sum } from '../reduce.ts';
import { scanStage } from '../scan.ts';
import { Tensor } from '../tensor.ts';
import { widen, wideType } from '../widen.ts';
import type { Contribution } from './adjoints.ts';
import { contributionsOf } from './computes.ts';
import { onlyIf, reduced } from './stages.ts';
import { gatheredAt, termsOf } from './transpose.ts';

// Once a scan has run, it is an ordinary stage that happens to read its own outputs. The whole gradient of an output is
// its head, plus what the later steps that read it contribute. That is another scan, in the other direction.

export function scanContributions(
  scan: Compute,
  heads: readonly (Tensor | undefined)[],
  isActive: (tensor: Tensor) => boolean,
): Contribution[] {
  const { outputs, shape } = scan;
  const recurrence = scan.definition.recurrence as Recurrence;
  const finished = (tensor: Tensor): Tensor => outputs[recurrence.previous.indexOf(tensor)] ?? tensor;
  const computed = { outputs, definition: { ...withInputs(scan.definition, finished), recurrence: undefined } };

  const states = outputs.filter(({ dtype }) => isFloat(dtype));
  const dtype = states.map((state) => wideType(state.dtype));
  const forOutputs = (list: readonly Tensor[]): (Tensor | undefined)[] =>
    outputs.map((output) => list[states.indexOf(output)]);
  const unknown = states.map(({ name }, i) => new Tensor(name, dtype[i], shape, { kind: 'placeholder' }));
  const own = contributionsOf(
    computed,
    forOutputs(unknown),
    (tensor) => states.includes(tensor),
    (gradient) => gradient,
  );
  const position = axesFor(shape);

  const step = (later: readonly Tensor[], ...at: Expr[]): Expr[] => {
    const fromLater = loadRewriter(({ source }, indices) =>
      load(later[unknown.indexOf(source as Tensor)] ?? source, indices),
    );
    const totalOf = (contribution: Contribution): Expr => {
      const terms = termsOf(gatheredAt({ ...contribution, value: fromLater(contribution.value) }, position));
      if (terms.axes.length > 0) return reduced(sum, terms, position, at);
      return substitute(onlyIf(terms.where, terms.term), bind(position, at));
    };
    return states.map((state, i) => {
      const head = heads[outputs.indexOf(state)];
      const parts = own.filter(({ of }) => of.source === state).map(totalOf);
      return parts.reduce((a, b) => a.add(b), head ? widen(load(head, at)) : constant(0, dtype[i]));
    });
  };
  const totals = scanStage(shape, step, {
    ...TRUSTED,
    axis: orderedAxesOf(recurrence),
    reverse: true,
    dtype,
    isCausal: true,
  });
  return contributionsOf(computed, forOutputs(totals), (tensor) => isActive(tensor) && !outputs.includes(tensor));
}
