import type { Expr } from '../../../../ir/expr.ts';

// The matrices are those of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", with shared terms
// factored out.

export type Transform = (values: readonly Expr[]) => Expr[];

/** A way to compute `tile` neighbouring results of a 3-tap filter with `tile + 2` multiplications. */
export interface Scheme {
  readonly tile: number;
  readonly image: Transform;
  readonly weights: Transform;
  readonly result: Transform;
  /** The transposes of those two, for the gradient of the weights. */
  readonly weightsTransposed: Transform;
  readonly resultTransposed: Transform;
}

const TWO: Scheme = {
  tile: 2,
  image: ([a, b, c, d]) => [a.sub(c), b.add(c), c.sub(b), b.sub(d)],
  weights: ([a, b, c]) => [a, a.add(c).add(b).mul(0.5), a.add(c).sub(b).mul(0.5), c],
  result: ([a, b, c, d]) => [a.add(b).add(c), b.sub(c).sub(d)],
  weightsTransposed: ([a, b, c, d]) => [b.add(c).mul(0.5).add(a), b.sub(c).mul(0.5), b.add(c).mul(0.5).add(d)],
  resultTransposed: ([a, b]) => [a, a.add(b), a.sub(b), b.neg()],
};

const FOUR: Scheme = {
  tile: 4,
  image: ([a, b, c, d, e, f]) => {
    const [even, odd] = [c.mul(-4).add(e), b.mul(-4).add(d)];
    const [near, far] = [e.sub(c), d.sub(b)];
    return [
      a.mul(4).add(c.mul(-5).add(e)),
      even.add(odd),
      even.sub(odd),
      far.mul(2).add(near),
      far.mul(-2).add(near),
      b.mul(4).add(d.mul(-5).add(f)),
    ];
  },
  weights: ([a, b, c]) => {
    const [ends, scaledEnds] = [a.add(c), c.mul(4).add(a)];
    return [
      a.mul(1 / 4),
      ends.add(b).mul(-1 / 6),
      ends.sub(b).mul(-1 / 6),
      scaledEnds.add(b.mul(2)).mul(1 / 24),
      scaledEnds.sub(b.mul(2)).mul(1 / 24),
      c,
    ];
  },
  result: ([a, b, c, d, e, f]) => {
    const [sum1, difference1, sum2, difference2] = [b.add(c), b.sub(c), d.add(e), d.sub(e)];
    return [
      a.add(sum1).add(sum2),
      difference2.mul(2).add(difference1),
      sum2.mul(4).add(sum1),
      difference2.mul(8).add(difference1).add(f),
    ];
  },
  weightsTransposed: ([a, b, c, d, e, f]) => {
    const [sum1, difference1, sum2, difference2] = [b.add(c), b.sub(c), d.add(e), d.sub(e)];
    return [
      a.mul(1 / 4).add(
        sum1
          .mul(-4)
          .add(sum2)
          .mul(1 / 24),
      ),
      difference1
        .mul(-2)
        .add(difference2)
        .mul(1 / 12),
      sum2
        .sub(sum1)
        .mul(1 / 6)
        .add(f),
    ];
  },
  resultTransposed: ([a, b, c, d]) => {
    const [even1, odd1, even2, halfOdd2] = [a.add(c), b.add(d), c.mul(4).add(a), d.mul(4).add(b)];
    return [a, even1.add(odd1), even1.sub(odd1), halfOdd2.mul(2).add(even2), halfOdd2.mul(-2).add(even2), d];
  },
};

export const SCHEMES: readonly Scheme[] = [TWO, FOUR];
