import { te } from '../../index.ts';

const n = te.size('n');
const [single, half] = ['float32', 'float16'].map((dtype) => n.cast(dtype));

/** One dimension for each kind of operation that a size may use. */
const FORMULAS = {
  and: n.and(-4),
  or: n.or(1),
  xor: n.xor(5),
  not: n.not().neg(),
  wideAnd: n
    .cast('int64')
    .mul(2 ** 32)
    .and(6 * 2 ** 32)
    .shiftRight(32),
  shiftLeft: n.shiftLeft(n.sub(8).min(2)),
  shiftRight: n.shiftRight(n.sub(8)),
  pow: te.pow(n, n.sub(8).min(2)),
  abs: te.abs(n.sub(9)),
  truncDiv: n.sub(9).truncDiv(2).add(5),
  floatMin: single.mul(0.7).min(8).max(1),
  floatDivisions: single.floorDiv(1.5).add(single.floorMod(2.5)).add(single.truncDiv(3)),
  functions: te
    .sqrt(single)
    .add(te.round(single.div(4)))
    .add(te.exp(single.div(8))),
  notANumber: te.sqrt(single.sub(8)),
  float16: half.mul(411).sub(half.mul(400)),
  bfloat16: n.mul(411).cast('bfloat16').cast('int32').floorMod(64),
};

/** A graph over the symbol `n`, with an output of each of those lengths. */
export const everySizeFormula = {
  inputs: [te.placeholder([n], { name: 'x' })],
  outputs: Object.fromEntries(
    Object.entries(FORMULAS).map(([name, dim]) => [name, te.compute([dim.cast('int32')], (i) => i, { name })]),
  ),
};
