import { topi } from '../../index.ts';
import { applied, elementsOf, expectResult, sumOver, tabulate } from '../support/operators.ts';
import { randomTensors } from '../support/tensors.ts';

test('matmul broadcasts its batches and takes vectors', () => {
  const operands = randomTensors([2, 1, 3, 4], [5, 4, 6], [4], [6, 4]);
  const [a, b, v, w] = operands.map(elementsOf);
  expectResult(
    (a, b, v, w) => [topi.matmul(a, b), topi.matmul(v, b), topi.matmul(w, v), topi.matmul(v, v), topi.dense(a, w)],
    operands,
    [
      tabulate([2, 5, 3, 6], (m, n, i, j) => sumOver([4], (k) => a(m, 0, i, k) * b(n, k, j))),
      tabulate([5, 6], (n, j) => sumOver([4], (k) => v(k) * b(n, k, j))),
      tabulate([6], (i) => sumOver([4], (k) => w(i, k) * v(k))),
      tabulate([], () => sumOver([4], (k) => v(k) ** 2)),
      tabulate([2, 1, 3, 6], (m, _, i, j) => sumOver([4], (k) => a(m, 0, i, k) * w(j, k))),
    ],
  );
  for (const symbolic of [false, true]) {
    expect(() => applied(topi.matmul, [operands[3], operands[3]], { symbolic })).toThrow(
      'cannot multiply [6,4] by [6,4]',
    );
  }
});

describe('einsum', () => {
  const operands = randomTensors([2, 3], [3, 4], [4, 4], [5, 2, 3]);
  const [a, b, c, d] = operands.map(elementsOf);
  test.each([
    ['ij,jk', [0, 1], tabulate([2, 4], (i, k) => sumOver([3], (j) => a(i, j) * b(j, k)))],
    ['ba', [0], tabulate([3, 2], (j, i) => a(i, j))],
    ['ii', [2], tabulate([], () => sumOver([4], (i) => c(i, i)))],
    ['ij, kk -> ki', [0, 2], tabulate([4, 2], (k, i) => sumOver([3], (j) => a(i, j) * c(k, k)))],
    ['ij,kl,jk->li', [0, 2, 1], tabulate([4, 2], (l, i) => sumOver([3, 4], (j, k) => a(i, j) * b(j, k) * c(k, l)))],
    ['...j,...j', [3, 0], tabulate([5, 2], (n, i) => sumOver([3], (j) => d(n, i, j) * a(i, j)))],
  ])('%s', (equation, chosen, want) => {
    expectResult(
      (...all) =>
        topi.einsum(
          chosen.map((i) => all[i]),
          { equation },
        ),
      operands,
      want,
    );
  });

  test.each([
    ['ij', 'it is for 1 operands, not 2'],
    ['ij,jkl', 'does not fit an operand of rank 2'],
    ['ij,jk->iz', 'z must be in an operand'],
    ['ij,ik', 'needs one extent for i: 2 is not 3'],
    ['i1,jk', 'must be letters'],
  ])('refuses %s', (equation, message) => {
    expect(() => applied((x, y) => topi.einsum([x, y], { equation }), operands)).toThrow(message);
  });
});
