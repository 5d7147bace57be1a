import { te, topi } from '../../../index.ts';
import { expectDifferentiable } from '../../support/finite-differences.ts';
import { int64, nested } from '../../support/tensors.ts';
import { expectRightOnWasm } from '../../support/wasm.ts';

// Definitions as users write them. Each gradient is checked against finite differences, and then compiled.

const over = (extent, term, reduce = te.sum) => {
  const k = te.reduceAxis(extent);
  return reduce(term(k), k);
};
const logAddExp = te.commReducer(
  ([a, s], [b, t]) => [a.max(b), s.mul(te.exp(a.sub(a.max(b)))).add(t.mul(te.exp(b.sub(a.max(b)))))],
  () => [-1e30, 0],
);
const zeros = (shape) => topi.full({ shape, value: 0, dtype: 'float64' });
const yes = nested(1, 'bool');
const no = nested(0, 'bool');
const choice = (flag, x, w) =>
  te.branch(
    flag,
    () => topi.sin(topi.multiply(x, w)),
    () => topi.concatenate([topi.exp(x), x]),
  );

/** There are 2^count ways through this. */
const chosenOften = (first, choose, count = 20) =>
  Array.from({ length: count }).reduce((v, _, i) => choose(v.gt(i / 40), v.mul(1.1), v.mul(0.9).add(0.1)), first);

const FORMS = {
  'a diagonal and a transpose': [[[3, 3]], (x) => te.compute([3, 3], (i, j) => x.at(i, i).mul(x.at(j, i)))],
  'one element': [[[4, 3]], (x) => te.compute([5], (i) => x.at(2, 1).mul(i.cast('float64')))],
  'a shifted quotient': [[[5]], (x) => te.compute([12], (i) => te.sin(x.at(i.add(2).floorDiv(3))))],
  'a rotation': [[['n']], (x) => te.compute(x.shape, (i) => te.exp(x.at(i.add(2).floorMod(x.shape[0]))))],
  'a shear': [[[20]], (x) => te.compute([3, 4], (i, j) => te.exp(x.at(i.mul(3).sub(j.mul(2)).add(7))))],
  'the diagonal of a flat matrix': [
    [[25], ['n']],
    (x, y) => te.compute(y.shape, (i) => te.exp(x.at(i.mul(y.shape[0]).add(i)))),
  ],
  'rows that may be empty': [
    [[6], ['none']],
    (x, y) => te.compute([2, y.shape[0]], (i, j) => te.exp(x.at(i.mul(y.shape[0]).add(j)))),
  ],
  'a square': [[[10]], (x) => te.compute([4], (i) => te.exp(x.at(i.mul(i))))],
  'a stride that may be 0': [[[9], ['none']], (x, y) => te.compute([3], (i) => te.exp(x.at(i.mul(y.shape[0]))))],
  'a clamp': [[[4]], (x) => te.compute([7], (i) => te.exp(x.at(i.sub(1).max(0).min(3))))],
  'a guarded lookup': [
    [[4], int64([3, 99, 3])],
    (x, at) => te.compute([3], (i) => te.ifThenElse(at.at(i).lt(4), te.exp(x.at(at.at(i))), 0)),
  ],
  'a guarded lookup in an empty table': [
    [['none'], int64([0, 1])],
    (x, at) => te.compute([2], (i) => te.ifThenElse(at.at(i).cast('int32').lt(x.shape[0]), te.exp(x.at(at.at(i))), 0)),
  ],
  'a chain of choices': [[[5]], (x) => te.map([x], (v) => chosenOften(v, te.select))],
  'a chain of lazy choices': [[[5]], (x) => te.map([x], (v) => chosenOften(v, te.ifThenElse))],
  'a chain of choices under a guard': [
    [[5]],
    (x) => te.compute([7], (i) => te.ifThenElse(i.lt(5), chosenOften(x.at(i), te.select, 5), 0)),
  ],
  'a triangle': [[[4]], (x) => te.compute([4], (i) => over([0, i.add(1)], (k) => x.at(k).mul(x.at(i.sub(k)))))],
  'ragged rows': [
    [[70], int64([0, 2, 2, 5])],
    (x, ends) => te.compute([3], (i) => over([ends.at(i), ends.at(i.add(1))], (k) => te.exp(x.at(k)))),
  ],
  'a formula of a sum': [
    [[3, 4], [3]],
    (x, b) => te.compute([3], (i) => te.sin(over(4, (k) => x.at(i, k)).mul(b.at(i)))),
  ],
  'a min-plus product': [
    [
      [3, 4],
      [4, 2],
    ],
    (a, b) => te.compute([3, 2], (i, j) => over(4, (k) => a.at(i, k).add(b.at(k, j)), te.min)),
  ],
  'a reducer of tuples': [
    [[2, 5]],
    (x) =>
      te.compute([2], (i) => {
        const k = te.reduceAxis(5);
        const [peak, total] = logAddExp([x.at(i, k), te.scalar(1, 'float64')], k, { where: k.ne(i) });
        return te.log(total).add(peak);
      }),
  ],
  'a filter with two delays': [
    [['n'], [2]],
    (x, a) =>
      te.scan(
        x.shape,
        (y, t) =>
          [1, 2].reduce(
            (sum, by) => sum.add(te.ifThenElse(t.ge(by), te.tanh(y.at(t.sub(by))).mul(a.at(by - 1)), 0)),
            x.at(t),
          ),
        { dtype: 'float64' },
      ),
  ],
  'a scan that reads all its past': [
    [[4, 4]],
    (l) => te.scan([4], (y, t) => over([0, t], (k) => l.at(t, k).mul(y.at(k))).add(l.at(t, t)), { dtype: 'float64' }),
  ],
  'a scan along two axes': [
    [[3, 4]],
    (cost) =>
      te.scan(
        [3, 4],
        (y, i, j) =>
          te
            .ifThenElse(i.gt(0), y.at(i.sub(1), j), 0.3)
            .min(te.ifThenElse(j.gt(0), y.at(i, j.sub(1)), 0.2))
            .add(te.sin(cost.at(i, j))),
        { axis: [0, 1], dtype: 'float64' },
      ),
  ],
  'a scan of states': [
    [
      [3, 2],
      [2, 2],
    ],
    (x, w) =>
      te.scan(
        [[3, 2]],
        ([h], t) => [
          topi.softmax(
            te.compute([2], (i) =>
              over(2, (k) => w.at(i, k).mul(te.ifThenElse(t.gt(0), h.at(t.sub(1), k), 1))).add(x.at(t, i)),
            ),
          ),
        ],
        { dtype: 'float64' },
      ),
  ],
  'a histogram of some': [
    [[5], int64([0, 1, 1, 0, 1])],
    (x, bins) =>
      te.scatter(zeros([2]), [5], (sum, i) => ({
        at: [bins.at(i)],
        value: te.select(x.at(i).gt(-0.5), sum.sub(te.exp(x.at(i))), sum),
      })),
  ],
  'the first arm of a branch': [[yes, [3], [3]], choice],
  'the second arm of a branch': [[no, [3], [3]], choice],
  'a loop that collects': [
    [[3], [3], int64(3)],
    (x, w, turns) =>
      te.loop(
        [x],
        ([h], turn) => ({
          next: [topi.tanh(topi.multiply(h, w))],
          collect: [te.compute([3], (i) => h.at(i).mul(turn.cast('float64')))],
        }),
        { turns },
      ),
  ],
  'a loop of no turns': [[[3], int64(0)], (x, turns) => te.loop([x], ([h]) => [topi.sin(h)], { turns })],
  'a loop that grows until it is long enough': [
    [[2]],
    (x) => te.loop([x], ([all]) => ({ next: [topi.concatenate([topi.sin(all), x])], condition: all.shape[0].lt(6) })),
  ],
  'a branch and a loop in a loop': [
    [[2], [2]],
    (x, w) => {
      const inner = (h) => te.loop([h], ([v]) => [topi.sin(topi.multiply(v, w))], { turns: 2 })[0];
      return te.loop(
        [x],
        ([h], turn) => [
          te.branch(
            turn.floorMod(2).eq(0),
            () => inner(h),
            () => topi.relu(topi.add(h, 2)),
          ),
        ],
        { turns: 3 },
      );
    },
  ],
};

test.each(Object.entries(FORMS))('%s', async (_, [operands, define]) => {
  const { graph, values } = expectDifferentiable(define, operands, { dims: { n: 5, none: 0 } });
  await expectRightOnWasm(graph, { runs: [values], tolerance: { rtol: 1e-9, atol: 1e-9 } });
});
