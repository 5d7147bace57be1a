import { createSchedule, te } from '../../index.ts';
import { expectScheduled } from '../support/compiled.ts';
import { input } from '../support/cuda.ts';

// What the fuzzer of schedules has found, each reduced to its cause.

test('a sum in blocks, inside a vectorized loop, has an accumulator for each lane', () => {
  const k = te.reduceAxis(te.size('n'));
  const x = input('x', [6, k.extent]);
  const y = te.compute([6], (i) => te.sum(x.at(i, k), k));
  return expectScheduled(y, (stage) => stage.vectorize(stage.axes[0]), { sizes: [{ n: 3 }, { n: 2100 }] });
});

test('a loop inside a vectorized one is not cut at a different place for each lane', () => {
  const k = te.reduceAxis(7);
  const x = input('x', [7]);
  const y = te.compute([9], (i) => te.sum(x.at(k), k, { where: k.le(i) }));
  return expectScheduled(y, (stage) => stage.vectorize(stage.axes[0]));
});

test('a part that follows a reduction cannot be cached along its axis', () => {
  const k = te.reduceAxis(7);
  const [x, bias] = [input('x', [3, 7]), input('bias', [3])];
  const y = te.compute([3], (i) => te.sum(x.at(i, k), k).add(bias.at(i)), { name: 'y' });
  const s = createSchedule([y]);
  const [i] = s.stage(y).axes;
  expect(() => s.cacheExpression(y, bias.at(i), [i, k], 'local')).toThrow(
    /cannot have the axes i, k.\nList some of i,/,
  );
});

test('the earlier results of a scan cannot be cached', () => {
  const seen = [];
  const y = te.scan([4], (previous, t) => {
    seen.push(previous);
    return te.ifThenElse(t.gt(0), previous.at(t.sub(1)), 0).add(1);
  });
  expect(() => createSchedule([y]).cacheRead(seen[0], 'local', [y])).toThrow('it is the scan itself');
});
