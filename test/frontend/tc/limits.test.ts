import { graphOf, programWith, refusalOf, run } from '../../support/comprehensions.ts';

describe('limits', () => {
  const range = (count) => [...Array(count).keys()];
  const lets = (count, step) =>
    `Y = a${count} where a0 = alpha, ${range(count).map((i) => `a${i + 1} = ${step(`a${i}`)}`)}`;
  const calls = (count, times) =>
    `def f0() -> (Y) { Y = 1 } ${range(count)
      .map((i) => `def f${i + 1}() -> (Y) { ${`Y = f${i}() `.repeat(times)} }`)
      .join('\n')}`;

  test.each([
    ['brackets', programWith(`Y = ${'('.repeat(20000)}1${')'.repeat(20000)}`)],
    ['subscripts', programWith(`Y = ${'X('.repeat(20000)}`)],
    ['conditionals', programWith(`Y = ${'1 ? 1 : '.repeat(20000)}1`)],
    ['signs', programWith(`Y = ${'-'.repeat(20000)}1`)],
    ['a sum', programWith(`Y = ${'alpha + '.repeat(20000)}1`)],
    ['where names', programWith(lets(5000, (name) => name))],
    ['where names that double', programWith(lets(40, (name) => `${name} + ${name}`))],
    ['calls', calls(1000, 1)],
    ['calls that double', calls(40, 2)],
    [
      'indices',
      programWith(
        `Y +=! ${range(33)
          .map((i) => `X(i${i})`)
          .join(' * ')}`,
      ),
    ],
    ['text', ' '.repeat(1_000_001)],
  ])('too much of %s is refused', (_, text) => {
    const { code, message } = refusalOf(() => graphOf(text));
    expect([code, message.length < 600]).toEqual(['limit', true]);
  });

  test('a size whose formula doubles with each statement needs none', () => {
    const statements = range(40).map((i) => `T${i + 1}(i) = T${i}(2*i) + T${i}(i + 3)`);
    const { outputs } = graphOf(programWith(`T0(i) = X(i) ${statements.join(' ')} Y(i) = T40(i)`));
    expect(String(outputs.get('Y').shape[0]).length).toBeLessThan(1000);
  });

  test('what is just inside them runs', () => {
    const given = { X: [0], W: [[0]], alpha: 1 };
    expect(run(programWith(`Y = ${'('.repeat(199)}alpha${')'.repeat(199)}`), given).Y).toBe(1);
    expect(run(programWith(`Y = ${'alpha + '.repeat(199)}1`), given).Y).toBe(200);
    expect(run(programWith(`Y = ${'X(int('.repeat(99)}0${'))'.repeat(99)}`), given).Y).toBe(0);
    expect(run(calls(199, 1)).Y).toBe(1);
  });
});
