import fc from 'fast-check';
import { evaluate, type Graph, TopiError, tensorOf } from '../../../index.ts';
import { graphOf, programWith } from '../../support/comprehensions.ts';
import { fuzz } from '../../support/fuzz.ts';
import { randomTensor } from '../../support/tensors.ts';
import { quietly } from '../../support/warnings.ts';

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
    const tokens = programWith(body).match(/\w+|\+=!|->|[^\w]/g);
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
