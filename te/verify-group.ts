import { simplify } from '../ir/arith/simplify.ts';
import type { Expr, Load, Var } from '../ir/expr.ts';
import { abridged } from '../ir/print-expr.ts';
import { sameShape } from '../ir/shape.ts';
import { loadsOf } from '../ir/traverse.ts';
import { differ, violation } from '../ir/verify/violation.ts';
import { quote } from '../support/errors.ts';
import { type Compute, exprsIn, loopsOf } from './definition.ts';
import type { AssembledGroup } from './group.ts';
import { productIn } from './patterns.ts';
import type { Tensor } from './tensor.ts';

// What `AssembledGroup` promises to the rules, and what a rule that rewrites one promises to lowering.

function checkVariables({ name, definition }: Compute): void {
  const { reduction, scatter } = definition;
  const own: Var[] = [...loopsOf(definition), ...(reduction?.results ?? []), ...(scatter ? [scatter.current] : [])];
  const isStray = (variable: Var): boolean => variable.kind !== 'size' && !own.includes(variable);
  const stray = exprsIn(definition)
    .flatMap(({ vars }) => vars)
    .find(isStray);
  if (stray) violation(`has ${quote(name)} use ${quote(stray.name)}, which is not one of its axes`);
}

function checkRow(reader: Compute, read: Load, outerRank: number): void {
  const row = reader.definition.axes.slice(0, outerRank);
  if (row.some((axis, i) => differ(simplify(read.indices[i]), simplify(axis))))
    violation(`has ${quote(reader.name)} read ${abridged(read)}, outside its own row (${row.join(', ')})`);
}

/** The factors of products, and all the other formulas. */
function partsOf({ definition }: Compute): Expr[] {
  const products = (definition.reduction?.sources ?? []).map(productIn);
  if (products.length === 0 || !products.every((product) => product !== undefined)) return exprsIn(definition);
  // Sibling products have one factor in common, which counts once.
  return [0, 1].flatMap((side) => [...new Set(products.map(({ operands }) => operands[side]))]);
}

/** Throws a violation unless `group` is what its type says. */
export function verifyAssembledGroup({ inputs, outputs, stages, outerRank, roots, operands }: AssembledGroup): void {
  const known = new Set<Tensor>(inputs);
  const unread = new Set<Tensor['op']>([...operands, ...stages].filter((stage) => !roots.includes(stage)));
  for (const stage of [...operands, ...stages]) {
    const name = quote(stage.name);
    checkVariables(stage);
    if (!operands.includes(stage) && !sameShape(stage.shape.slice(0, outerRank), stages[0].shape.slice(0, outerRank)))
      violation(`gives ${name} other rows than ${quote(stages[0].name)}`);
    for (const read of loadsOf(exprsIn(stage.definition))) {
      const tensor = read.source as Tensor;
      const isOwn = stage.definition.recurrence?.previous.includes(tensor);
      if (!known.has(tensor) && !isOwn && tensor.op.kind !== 'constant')
        violation(`has ${name} read ${quote(tensor.name)}, which is neither an input nor an earlier stage`);
      if (outputs.has(tensor)) violation(`has ${name} read the output ${quote(tensor.name)}`);
      if (read.indices.length !== tensor.rank) violation(`has ${name} read ${abridged(read)}, of rank ${tensor.rank}`);
      if (stages.includes(tensor.op as Compute)) checkRow(stage, read, outerRank);
      unread.delete(tensor.op);
    }
    if (stage.definition.scatter) unread.delete(stage.definition.scatter.base.op);
    for (const output of stage.outputs) known.add(output);
  }
  for (const stage of unread) violation(`computes ${quote((stage as Compute).name)}, which nothing reads`);

  for (const {
    name,
    outputs: [operand],
  } of operands) {
    const readers = stages.flatMap(partsOf).filter((part) => loadsOf([part]).some(({ source }) => source === operand));
    if (readers.length > 1) violation(`has two factors read the operand ${quote(name)}`);
  }
  const results = roots.flatMap((root) => root.outputs);
  if (results.length !== outputs.size || !results.every((result) => outputs.has(result)))
    violation('has other outputs than those of its roots');
  for (const [output, { tensor, locate }] of outputs) {
    const { definition } = output.op as Compute;
    const indices = locate(definition.scatter?.indices ?? definition.axes);
    if (tensor.dtype !== output.dtype || indices.length !== tensor.rank)
      violation(`stores ${output} in ${tensor}, which has another type or rank`);
  }
}
