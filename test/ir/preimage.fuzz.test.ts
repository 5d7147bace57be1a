import fc from 'fast-check';
import { preimageOf } from '../../ir/arith/preimage.ts';
import { int, size } from '../../ir/construct.ts';
import { Axis } from '../../ir/expr.ts';
import { Interpreter } from '../../ir/interpret/expressions.ts';
import { dimension, unflatten } from '../../ir/shape.ts';
import { nodesOf } from '../../ir/traverse.ts';
import { fuzz } from '../support/fuzz.ts';
import { printed } from '../support/random-indices.ts';

const MAX_POINTS = 20_000;
const [n, m] = [size('n'), size('m')];
const DIMS = [...[1, 2, 3, 4, 6].map(int), n, m, n.mul(2), dimension(n.add(m))];
const AXES = [1, 2, 3, 5, 6, n, m, n.mul(m)].map((extent, i) => new Axis(`i${i}<${extent}>`, dimension(extent)));

const dim = fc.constantFrom(...DIMS).map(printed);
const small = fc.integer({ min: -3, max: 4 }).map(int);

function subscriptsOver(axes) {
  const term = fc.tuple(fc.constantFrom(...axes), fc.oneof(fc.constant(int(1)), small, dim));
  const sum = fc
    .tuple(fc.array(term, { minLength: 1, maxLength: 3 }), small)
    .map(([terms, offset]) => terms.reduce((total, [axis, weight]) => total.add(axis.mul(weight)), offset));
  const divided = fc.tuple(sum, fc.constantFrom('floorDiv', 'floorMod'), dim).map(([a, op, b]) => a[op](b));
  const mixed = fc.tuple(divided, small, fc.oneof(sum, divided)).map(([a, weight, b]) => a.mul(weight).add(b));
  const any = fc.oneof(fc.constantFrom(...axes), sum, divided, mixed);
  return fc.array(dim, { minLength: 1, maxLength: 2 }).chain((shape) =>
    fc.record({
      axes: fc.constant(axes.map(printed)),
      shape: fc.constant(shape),
      indices: fc
        .oneof(
          fc.tuple(...shape.map(() => any)),
          sum.map((flat) => unflatten(flat, shape)),
        )
        .map((list) => list.map(printed)),
    }),
  );
}

const reads = fc.uniqueArray(fc.constantFrom(...AXES), { minLength: 1, maxLength: 3 }).chain(subscriptsOver);
const sizes = fc.tuple(...[n, m].map(() => fc.constantFrom(0, 1, 2, 3, 3)));

test('a preimage has each point that reads an element once, and no other', () =>
  fuzz(
    fc.property(reads, sizes, ({ axes, shape, indices }, values) => {
      const position = shape.map((extent, i) => new Axis(`p${i}`, extent));
      const { point, free, ranges, tests, unsolved } = preimageOf(axes, indices, shape, position);
      const interpreter = new Interpreter();
      for (const [i, symbol] of [n, m].entries()) interpreter.cell(symbol).value = values[i];
      const valuesOf = (exprs) => interpreter.compile(exprs).bind(null, []);
      const each = ([axis, ...others], visit) => {
        if (!axis) return visit();
        for (let i = 0, end = interpreter.number(axis.extent); i < end; i++) {
          interpreter.cell(axis).value = i;
          each(others, visit);
        }
      };
      const inRange = ({ value, extent }) => value.ge(0).and(value.lt(extent));
      // As in a stage, a guard keeps the subscripts inside the tensor.
      const inside = indices.map((value, i) => inRange({ value, extent: shape[i] }));
      const divisors = valuesOf(nodesOf(indices).flatMap(({ op, b }) => (/Div|Mod/.test(op) ? b : [])));
      const points = [...position, ...free].reduce((count, { extent }) => count * interpreter.number(extent), 1);
      fc.pre(!divisors().includes(0) && points <= MAX_POINTS);

      const [isInside, read, solution] = [inside, [...indices, ...axes], [...position, ...point]].map(valuesOf);
      const counts = valuesOf([...ranges.map(inRange), ...tests, ...unsolved]);
      const [expected, found] = [[], []];
      each(axes, () => isInside().every(Boolean) && expected.push(read().join()));
      each([...position, ...free], () => {
        if (!counts().every(Boolean)) return;
        const pair = [...solution()];
        for (const [i, axis] of axes.entries()) interpreter.cell(axis).value = pair[position.length + i];
        if (isInside().every(Boolean)) found.push(pair.join());
      });
      expect(found.sort()).toEqual(expected.sort());
    }),
    300,
  ));
