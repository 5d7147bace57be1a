import { build, createSchedule, te } from '../../../index.ts';
import { printedWarningsOf } from '../../support/warnings.ts';

describe('a hand schedule is told what it does not get', () => {
  function warningsFor(dtype, formula, arrange) {
    const A = te.placeholder([4, 8], { name: 'A', dtype });
    const B = te.compute(A.shape, (i, j) => formula(A.at(i, j)), { name: 'B' });
    const schedule = createSchedule([B]);
    arrange(schedule.stage(B));
    return printedWarningsOf(() => build({ inputs: [A], outputs: [B], schedule }));
  }
  const vectorize = (stage) => stage.parallel(stage.axes[0]).vectorize(stage.axes[1]);

  test('nothing, where all of it is honoured', async () =>
    expect(await warningsFor('float32', te.exp, vectorize)).toEqual([]));

  test('an operation with no vector instruction', async () => {
    expect(await warningsFor('float64', te.exp, vectorize)).toEqual([
      expect.stringMatching(/exp on float64.*one lane at a time/),
    ]);
    expect(await warningsFor('int32', (x) => x.floorDiv(x), vectorize)).toEqual([
      expect.stringMatching(/floorDiv on int32/),
    ]);
  });

  test('an inner parallel loop', async () => {
    const messages = await warningsFor('float32', te.exp, (stage) => stage.parallel(stage.axes[1]));
    expect(messages).toEqual([expect.stringMatching(/axis "j" runs on one thread/)]);
  });
});
