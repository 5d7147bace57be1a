import { tc, te, topi } from '../../index.ts';

/** One computation from `topi`, and other ways in which a user may write it. Each should be as fast. */
export interface SpellingCase {
  readonly name: string;
  readonly shapes: readonly [number[], number[]];
  readonly topi: (a: te.Tensor, b: te.Tensor) => te.Tensor;
  readonly written: (a: te.Tensor, b: te.Tensor) => te.Tensor;
  /** Whether the second operand is a weight, and not an input. */
  readonly weighted?: boolean;
}

const N = 512;
const flipped = <T>(pair: T[], flips: boolean): T[] => (flips ? pair.toReversed() : pair);

/** `C[i,j] = A[i,k] B[k,j]`, with the indices of any of the three exchanged, and the factors in either order. */
function product(variant: number): SpellingCase {
  const [flipA, flipB, flipC, swap] = [1, 2, 4, 8].map((bit) => (variant & bit) !== 0);
  const label = (name: string, indices: string, flips: boolean): string => name + flipped([...indices], flips).join('');
  const factors = flipped([label('A', 'ik', flipA), label('B', 'kj', flipB)], swap);
  const transposed = (tensor: te.Tensor, flips: boolean): te.Tensor => (flips ? topi.transpose(tensor) : tensor);
  return {
    name: `te ${label('C', 'ij', flipC)}=${factors.join('*')}`,
    shapes: [
      [N, N],
      [N, N],
    ],
    topi: (a, b) => transposed(topi.matmul(transposed(a, flipA), transposed(b, flipB)), flipC),
    written: (a, b) => {
      const k = te.reduceAxis(N, 'k');
      return te.compute([N, N], (...axes) => {
        const [i, j] = flipped([...axes], flipC);
        const [left, right] = flipped([a.at(...flipped([i, k], flipA)), b.at(...flipped([k, j], flipB))], swap);
        return te.sum(left.mul(right), k);
      });
    },
  };
}

export const SPELLINGS: readonly SpellingCase[] = [
  ...Array.from({ length: 16 }, (_, variant) => product(variant)),
  {
    name: 'tc matmul',
    shapes: [
      [N, N],
      [N, N],
    ],
    topi: (a, b) => topi.matmul(a, b),
    written: tc`def matmul(float(M,K) A, float(K,N) B) -> (C) { C(m,n) +=! A(m,k) * B(k,n) }`,
  },
  {
    name: 'tc batched A*Bt',
    shapes: [
      [12, 256, 64],
      [12, 256, 64],
    ],
    topi: (a, b) => topi.matmul(a, topi.transpose(b, { axes: [0, 2, 1] })),
    written: tc`def tbmm(float(B,N,M) X, float(B,K,M) Y) -> (Z) { Z(b,n,k) +=! X(b,n,m) * Y(b,k,m) }`,
  },
  {
    name: 'tc conv2d',
    shapes: [
      [1, 64, 58, 58],
      [64, 64, 3, 3],
    ],
    weighted: true,
    topi: (x, w) => topi.conv2d(x, w),
    written: tc`def conv(float(N,C,H,W) I, float(M,C,KH,KW) F) -> (O) {
      O(n,m,y,x) +=! I(n,c,y+kh,x+kw) * F(m,c,kh,kw)
    }`,
  },
];
