import fc from 'fast-check';
import { evaluate, type Graph, TopiError, tensorOf } from '../../../index.ts';
import { graphOf, refusalOf, run } from '../../support/comprehensions.ts';
import { fuzz } from '../../support/fuzz.ts';
import { randomTensor } from '../../support/tensors.ts';
import { quietly } from '../../support/warnings.ts';

const CALLEE = 'def g(float(L) A) -> (P, Q) { P(l) = A(l)  Q +=! A(l) }';
const over = (body) => `${CALLEE}\ndef f(float(N) X, float(N,M) W, float alpha) -> (Y) {\n${body}\n}`;

test('an error has the place, the line, a caret and the way out', () => {
  expect(refusalOf(() => graphOf(over('\tY(i) = W(i,j)'))).message).toBe(
    [
      'f.tc:3:13: the index "j" is only on the right of a plain =; reduce over it with +=!, *=!, min=! or max=!',
      '  \tY(i) = W(i,j)',
      '  \t           ^',
    ].join('\n'),
  );
});

// ‸ marks where the caret belongs.
test.each([
  ...[
    ['Y(i) = (X(i) + 1 ‸X', 'expected ")" or an operator, but found "X"'],
    ['Y(i) = X‸[i]', 'round brackets'],
    ['Y(i) = X(i /‸/ 2)', 'a comment starts with #'],
    ['‸// why', 'a comment starts with #'],
    ['Y(i) = X(i) *‸* 2', 'pow(x, y)'],
    ['Y(i) ‸-= X(i)', 'the assignments are'],
    ['Y(i) = ‸09', 'expected'],
    ['Y(i) = ‸X(i) ^ 2', 'pow(x, y)'],
    ['Y = ‸99999999999999999999', 'does not fit in 64 bits'],
    ['Y(i) = ‸byte(X(i)) + 300', 'cannot use 300 as uint8'],
    ['Y(i) = X(‸i * 0.5)', 'must be an integer'],
    ['Y(i) = ‸W(i)', 'needs 2 subscripts'],
    ['Y +=! ‸X', 'needs its subscripts'],
    ['Y = ‸X.1', 'has 1 dimension'],
    ['Y(i) = ‸pow(X(i))', 'takes 2 arguments'],
    ['Y(i) = ‸sqr(X(i))', 'did you mean "sqrt"'],
    ['Y(i) = ‸alpha(i)', 'is a scalar'],
    ['Y(i) = X(i) * ‸alhpa', 'did you mean "alpha"'],
    ['Y(i) = ‸T(i)  T(i) = X(i)', 'read before it is written'],
    ['Y(i,‸k) = X(i)', 'where k in 0:'],
    ['Y +=! X(‸i + j)', 'where i in 0:'],
    ['Y(‸i + 1) = X(i)', 'plain index'],
    ['Y(i,‸i) = X(i)', 'already in use'],
    ['Y(‸N) = 1', 'already in use'],
    ['Y(i) = X(i) where i in 0:1, ‸i in 0:2', 'already in use'],
    ['Y(i) = X(i) where i in ‸1:N', 'start at 0'],
    ['Y(i) +=! X(k) where i in 0:N, k in 0:‸i', 'not a size or an argument'],
    ['Y +=! X(k) where k in 0:‸alpha', 'must be an integer'],
    ['Y +=! X(k) where k in 0:‸int(X(0))', 'known before the run'],
    ['Y = a where a = ‸b + 1, b = a', 'in terms of itself'],
    ['‸Y(i) += X(i)', 'use +=!'],
    ['‸Y(i) = X(i - 1)', 'guard the read'],
    ['‸X(i) = 0', 'is an argument'],
    ['‸M = 0', 'is a size'],
    ['Y(i) = X(i)  Y(i) = ‸Y(i + 1)', 'only at that position'],
    ['Y(i) = X(i)  Y(i) += ‸Y(j)', 'only at that position'],
    ['Y(i) = X(i)  ‸Y(i,j) = W(i,j)', 'has 1 dimension'],
    ['Y(i) = X(i)  ‸Y(i) = 0 where i in 0:N + 1', 'writes every element'],
    ['‸Y, Z = 1', 'only a call'],
    ['‸Y = g(X)', 'P, Q = g(…)'],
    ['‸Y, Z = g(X, X)', 'takes 1 argument'],
    ['Y, ‸Y = g(X)', 'twice'],
    ['Y = 1 + ‸g(X)', 'a statement of its own'],
  ].map(([body, words]) => [body, words, over(body)]),
  ...[
    ['‸', 'expected "def"'],
    ['def f(‸Float(N) X) -> (Y) {}', 'did you mean "float"'],
    ['def f(float(‸N + 1) X) -> (Y) {}', 'a symbol or an integer'],
    ['def f(float X) -> (‸Y) {}', 'never written'],
    ['def f(float X) -> (‸X) {}', 'in the signature twice'],
    ['def f(float X) -> (float(K) Y) { Y(‸k) = X }', '--dim'],
    ['def f() -> (Y) { Y = 1 } def ‸f() -> (Y) { Y = 2 }', 'defined twice'],
    ['def ‸f() -> (Y) { Y = g() } def g() -> (Y) { Y = f() }', 'calls itself'],
    ['def g(float(2) ‸A) -> (Y) { Y = 1 } def f(float(3) X) -> (Y) { Y = g(X) }', 'called at f.tc:1:67'],
    ['def f() -> (Y) { ‸Y(i,j) = 1 where i in 0:65536, j in 0:65536 }', 'past the limit'],
  ].map(([text, words]) => [text, words, text]),
])('%s is refused: %s', (_, words, marked) => {
  const lines = marked.split('‸')[0].split('\n');
  const { message } = refusalOf(() => graphOf(marked.replace('‸', '')));
  expect(message).toContain(words);
  expect(message.split(': ')[0]).toBe(`f.tc:${lines.length}:${lines.at(-1).length + 1}`);
});

test('an unknown entry is refused with the names that there are', () => {
  expect(() => graphOf(over('Y = 1'), { entry: 'h' })).toThrow('f.tc has no function "h"; it has g, f');
});

describe('limits', () => {
  const range = (count) => [...Array(count).keys()];
  const lets = (count, step) =>
    `Y = a${count} where a0 = alpha, ${range(count).map((i) => `a${i + 1} = ${step(`a${i}`)}`)}`;
  const calls = (count, times) =>
    `def f0() -> (Y) { Y = 1 } ${range(count)
      .map((i) => `def f${i + 1}() -> (Y) { ${`Y = f${i}() `.repeat(times)} }`)
      .join('\n')}`;

  test.each([
    ['brackets', over(`Y = ${'('.repeat(20000)}1${')'.repeat(20000)}`)],
    ['subscripts', over(`Y = ${'X('.repeat(20000)}`)],
    ['conditionals', over(`Y = ${'1 ? 1 : '.repeat(20000)}1`)],
    ['signs', over(`Y = ${'-'.repeat(20000)}1`)],
    ['a sum', over(`Y = ${'alpha + '.repeat(20000)}1`)],
    ['where names', over(lets(5000, (name) => name))],
    ['where names that double', over(lets(40, (name) => `${name} + ${name}`))],
    ['calls', calls(1000, 1)],
    ['calls that double', calls(40, 2)],
    [
      'indices',
      over(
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
    const { outputs } = graphOf(over(`T0(i) = X(i) ${statements.join(' ')} Y(i) = T40(i)`));
    expect(String(outputs.get('Y').shape[0]).length).toBeLessThan(1000);
  });

  test('what is just inside them runs', () => {
    const given = { X: [0], W: [[0]], alpha: 1 };
    expect(run(over(`Y = ${'('.repeat(199)}alpha${')'.repeat(199)}`), given).Y).toBe(1);
    expect(run(over(`Y = ${'alpha + '.repeat(199)}1`), given).Y).toBe(200);
    expect(run(over(`Y = ${'X(int('.repeat(99)}0${'))'.repeat(99)}`), given).Y).toBe(0);
    expect(run(calls(199, 1)).Y).toBe(1);
  });
});

describe('any text gives a graph or an error with a place', () => {
  /** Fuzzes `texts`, and gives the share of them that was accepted. */
  function shareAccepted(texts) {
    const results = [];
    fuzz(
      fc.property(texts, (text) => void results.push(accepts(text))),
      500,
    );
    return results.filter(Boolean).length / results.length;
  }

  /** Whether `text` was accepted. What is accepted must also run, or fail the run with a user's error. */
  function accepts(text) {
    let graph: Graph;
    try {
      graph = quietly(() => graphOf(text));
    } catch (error) {
      if (!(error instanceof TopiError)) throw error;
      expect(error.message).toMatch(/^f\.tc:\d+:\d+: .+\n {2}[^\n]*\n {2}[ \t]*\^/);
      return false;
    }
    const size = text.length % 4;
    const extent = (dim) => (dim.kind === 'const' ? dim.value : size);
    const inputs = graph.inputs.map(({ name, shape, dtype, op }) => [
      name,
      op.binds ? tensorOf(dtype, [], [text.length % 3]) : randomTensor(shape.map(extent), dtype, text.length),
    ]);
    try {
      evaluate(graph, Object.fromEntries(inputs));
    } catch (error) {
      // The evaluator's own test of each read says "is outside": such a read was wrongly taken to be in bounds.
      if (!(error instanceof TopiError) || error.message.includes('is outside')) throw error;
    }
    return true;
  }

  test('random characters', () => {
    const text = fc.string({ unit: fc.oneof(fc.constantFrom('def f(', '\n', '\r'), fc.string({ unit: 'binary' })) });
    expect(shareAccepted(text)).toBe(0);
  });

  test('a program with a few tokens changed', () => {
    const body =
      'T, S = g(X)\nY(i) +=! i > 0 ? W(i, j) * e : -1.5 where j in 0:W.1, e = exp(T(i) / S), exists X(i + 1)';
    const tokens = over(body).match(/\w+|\+=!|->|[^\w]/g);
    const edit = fc.tuple(fc.nat(tokens.length), fc.nat(1), fc.constantFrom('', ...tokens));
    const edited = (edits) => edits.reduce((all, [at, cut, token]) => all.toSpliced(at, cut, token), tokens).join('');
    expect(shareAccepted(fc.array(edit, { minLength: 1, maxLength: 3 }).map(edited))).toBeGreaterThan(0.02);
  });

  test('random statements', () => {
    const words = (text) => fc.constantFrom(...text.split(' '));
    const joined = (...parts) =>
      fc.tuple(...parts.map((part) => (part.map ? part : fc.constant(part)))).map((all) => all.join(' '));
    const { value } = fc.letrec((tie) => ({
      index: fc.oneof(
        { maxDepth: 3 },
        words('i i j j N K s 0 1 2 -1 L(i)'),
        joined('(', tie('index'), words('+ - * / % >> &'), tie('index'), ')'),
        joined(words('min max'), '(', tie('index'), ',', tie('index'), ')'),
      ),
      value: fc.oneof(
        { maxDepth: 3 },
        joined(words('X H L'), '(', tie('index'), ')'),
        fc.oneof(tie('index'), words('0.5 true NAN 1e40 4000000000 X.0')),
        joined('(', tie('value'), words('+ - * / % < == && || | <<'), tie('value'), ')'),
        joined('(', tie('index'), words('< >= != =='), tie('index'), '?', tie('value'), ':', tie('value'), ')'),
        joined(words('- ! ~ exp abs byte half bool uint64 isnan log2'), '(', tie('value'), ')'),
      ),
    }));
    const clauses = fc.constantFrom(
      '',
      'where j in -1:2',
      'where i in 0:K, j in 1:N',
      'where exists X(i), exists X(j)',
    );
    const statement = joined('Y(i)', words('= +=! +=! *=! max=! min=! +='), value, clauses);
    const signature = joined(
      'def f(float(N) X, half(N) H, int8(N) L, int K, int64 s) -> (',
      fc.constantFrom('', '', 'int(N)', 'bool(Q)', 'half(2)'),
      'Y)',
    );
    const program = joined(signature, '{', statement, fc.oneof(fc.constant(''), statement), '}');
    expect(shareAccepted(program)).toBeGreaterThan(0.1);
  });
});

test('a stride that only the run knows is named as the reason for a missing range', () => {
  const text = 'def f(int s, float(N) X) -> (Y) { Y(i) = X(s * i) }';
  expect(refusalOf(() => graphOf(text)).message).toContain('or give s its value at build time, with --const');
  expect(
    graphOf(text, { constants: { s: 2 }, dims: { N: 5 } })
      .outputs.get('Y')
      .shape.map(String),
  ).toEqual(['3']);
});
