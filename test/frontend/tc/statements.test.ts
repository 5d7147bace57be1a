import { evaluate, tc, te, topi } from '../../../index.ts';
import { printExpr } from '../../../ir/print-expr.ts';
import { stagesOf } from '../../../te/definition.ts';
import { graphOf, refusalOf, run } from '../../support/comprehensions.ts';
import { expectClose, randomInputs } from '../../support/tensors.ts';

const X = [
  [1, -2, 3],
  [4, 5, -6],
];
const over = (body, type = 'float', result = 'Y') => `def f(${type}(M,N) X) -> (${result}) { ${body} }`;

test.each([
  ['+=', [2, 3], [4, 5], 0],
  ['*=', [-6, -120], [-12, -240], 1],
  ['min=', [-2, -6], [-2, -6], Infinity],
  ['max=', [3, 5], [3, 5], -Infinity],
])('%s starts from the identity with !, and else from what was written', (op, fresh, fromTwo, identity) => {
  expect(run(over(`Y(m) = 9 where m in 0:M  Y(m) ${op}! X(m,n)`), { X }).Y).toEqual(fresh);
  expect(run(over(`Y(m) = 2 where m in 0:M  Y(m) ${op} X(m,n)`), { X }).Y).toEqual(fromTwo);
  expect(run(over(`Y ${op}! X(m,n)`), { X: [[]] }).Y).toBe(identity);
});

test.each([
  ['Y(m) = X(m,0)  Y(m) max= X(m,1)  Y(m) *= 2  Y(m) += Y(m) + 1', [5, 21]],
  ['Y(m) = X(m,0)  Y(m) += Y(m) * X(m,n)', [3, 16]],
  ['Y(m) = 0 where m in 0:M  Y(m) += X(m,n) / 4', [0.5, 0.75]],
  ['Y +=! X(m,n) > 0', 4],
  ['S +=! X(m,n)  Y(m) = X(m,0) * S + S() + X.1', [13, 28]],
  ['N(m) = X(m,0)  Y(m) = N(m) * N', [3, 12]],
  ['m(m) = X(m,0)  Y(m) = m(m) + m', [1, 5]],
  ['exp(m) = X(m,0); Y(m) = exp(m);', [1, 4]],
  ['__proto__(constructor) = X(constructor,0)  Y(é) = __proto__(é)', [1, 4]],
])('%s', (body, Y) => {
  expect(run(over(body), { X })).toEqual({ Y });
});

test.each([
  ['half', 'Y', 'Y +=! X(m,n) * X(m,n) / 1000', [[300, 400]], 250, 'float16'],
  ['half', 'Y', 'Y +=! X(m,n) * X(m,n) * float(1)', [[300, 400]], 250000, 'float32'],
  ['half', 'Y', 'Y +=! X(m,n)', [Array(3000).fill(1)], 3000, 'float16'],
  ['half', 'float Y', 'Y +=! half(X(m,n) * X(m,n))', [[300]], Infinity, 'float32'],
  ['byte', 'int Y', 'Y +=! X(m,n) * X(m,n)', [[200, 100]], 50000, 'int32'],
  ['byte', 'Y', 'Y +=! X(m,n)', [[200, 100]], 44, 'uint8'],
  ['float', 'int Y', 'Y +=! X(m,n)', [[0.75, 0.75]], 1, 'int32'],
  ['float', 'byte Y', 'Y max=! X(m,n)', [[300]], 255, 'uint8'],
  ['bool', 'Y', 'Y max=! X(m,n)', [[0, 1]], 1, 'bool'],
])('from %s to %s, %s', (type, result, body, X, Y, dtype) => {
  expect(run(over(body, type, result), { X })).toEqual({ Y });
  expect(graphOf(over(body, type, result)).outputs.get('Y').dtype).toBe(dtype);
});

test("an output's new symbol takes the inferred size", () => {
  expect(run(over('Y(k) = X(0, 2*k)  Y(k) = Y(k) * K', 'float', 'float(K) Y'), { X }).Y).toEqual([2, 6]);
});

describe('calls', () => {
  const LIBRARY = `
    def ends(float(R,C) A, int count) -> (Head, Tail) {
      Head(r,k) = A(r,k) where k in 0:count
      Tail(r) = A(r, C - 1)
    }
    def tanh(float(L) A, float scale) -> (B) { B(l) = tanh(A(l)) * scale }
    def f(float(M,N) X, int K) -> (int(M,K) H, T) {
      H, Last = ends(X, K)
      T = tanh(Last, 2 * N)
      T = tanh(T, 0)
      T(m) = tanh(T(m)) + Last(m)
    }`;

  test('pass tensors, scalars and run-time sizes', () => {
    const given = { X: [[1.5, 2, 3]], K: 1 };
    expect(run(LIBRARY, given)).toEqual({ H: [[1]], T: [3] });
    expect(run(LIBRARY, given, { outputs: ['Last'] })).toEqual({ Last: [3] });
    expect(run(LIBRARY, { A: X, count: 0 }, { entry: 'ends' })).toEqual({ Head: [[], []], Tail: [3, -6] });
  });

  test('name their stages as the caller does', () => {
    expect(graphOf(LIBRARY, { outputs: ['Last'] }).outputs.get('Last').op.labels.origin).toEqual({
      node: 'Last',
      operator: 'ends',
    });
  });

  test('hold run-time sizes to the signature', () => {
    const text = `def dot(float(N) A, float(N) B) -> (S) { S +=! A(i) * B(i) }
                  def f(float(P) U, float(Q) V) -> (S) { S = dot(U, V) }`;
    expect(run(text, { U: [1, 2], V: [3, 4] }).S).toBe(11);
    expect(() => run(text, { U: [1, 2], V: [3, 4, 5] })).toThrow('"B" must be [2], not [3]');
  });
});

describe('the tagged template', () => {
  const product = tc`def product(float(B,K) A, float(K,O) B) -> (Y) { Y(b,o) +=! A(b,k) * B(k,o) }`;

  test('gives a product as the one plain stage that te.sum gives', () => {
    const Y = product(te.placeholder([te.size('n'), 8], { name: 'A' }), te.placeholder([8, 4], { name: 'B' }));
    const [{ definition, labels, tag }, ...others] = stagesOf([Y]);
    expect([others, labels.requirements, tag]).toEqual([[], [], 'comm_reduce']);
    expect(definition.values).toEqual(definition.reduction.results);
    expect(definition.reduction.sources.map((source) => printExpr(source))).toEqual(['A[b, k] * B[k, o]']);
  });

  test.each([
    ['Y(m,n) = X(m,n) + 1', 'elemwise'],
    ['Y(m,k,n) = X(m,n) where k in 0:2', 'broadcast'],
    ['Y(n,m) = X(m,n)', 'injective'],
  ])('infers the tag of %s', (body, tag) => {
    expect(tc(over(body))(te.placeholder([2, 3])).tag).toBe(tag);
  });

  test('agrees with conv2d', () => {
    const conv = tc`def conv(float(N,C,H,W) X, float(F,C,R,S) W, int stride) -> (Y) {
      Y(n,f,y,x) +=! X(n, c, stride*y + ${2}*r, stride*x + ${2}*s) * W(f,c,r,s)
    }`;
    const inputs = [
      te.placeholder([2, 3, te.size('h'), 8], { name: 'X' }),
      te.placeholder([4, 3, 3, 2], { name: 'W' }),
    ];
    const outputs = { got: conv(...inputs, 2), want: topi.conv2d(...inputs, { strides: 2, dilation: 2 }) };
    const { got, want } = evaluate({ inputs, outputs }, randomInputs(inputs, { h: 10 }));
    expectClose(got, want);
  });

  test('takes sizes, numbers and booleans, and gives several outputs as a list', () => {
    const fill = tc`def fill(int K, float x, bool on) -> (A, B) { A(k) = x where k in 0:K  B = on }`;
    const [A, B] = fill(te.size('n'), 0.5, true);
    expect([String(A), String(B)]).toEqual(['tensor "A" (float32[n])', 'tensor "B" (bool[])']);
  });

  test.each([
    [[], /takes 2 arguments \(A, B\), not 0/],
    [[te.placeholder([2, 3]), te.placeholder([4, 5])], /<tc>:1:38: "B" must be \[3,5\], not \[4,5\]/],
    [[te.placeholder([2]), te.placeholder([4, 5])], /"A" has 2 dimensions/],
    [[te.placeholder([2, 2], { dtype: 'int32' }), 1], /"A" is a tensor of float32.*cast it/],
    [[[1, 2], 1], /takes te tensors/],
  ])('refuses wrong arguments %#', (args, message) => {
    expect(refusalOf(() => product(...args)).message).toMatch(message);
  });
});
