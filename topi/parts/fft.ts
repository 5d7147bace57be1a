import { constantOf, ifThenElse, int, select } from '../../ir/construct.ts';
import type { DType } from '../../ir/dtype.ts';
import type { Expr } from '../../ir/expr.ts';
import { dimension, type Shape, volume } from '../../ir/shape.ts';
import { computeStage } from '../../te/compute.ts';
import { Compute } from '../../te/definition.ts';
import { cos, pow, scalar, sin } from '../../te/functions.ts';
import { reduceAxis, sum } from '../../te/reduce.ts';
import type { Tensor } from '../../te/tensor.ts';
import { reshape } from '../reshape.ts';
import { butterfly } from './butterfly.ts';
import { type Complex, chosenFrom, conjugate, minus, minusI, partOf, plus, plusI, scaled, times } from './complex.ts';
import { stage } from './stage.ts';

// Stockham's fast Fourier transform, a stage for each pass. After some passes a row holds `count` transforms of `size`
// points one after the other, the jth being that of the elements j, j + count, j + 2 count, …. A pass joins `radix` of
// them into one. It reads and writes runs of `size` neighbours, and the last leaves the result in order.

/** The sequences that are transformed together. */
export interface Rows {
  /** The extents of the other axes. */
  readonly shape: Shape;
  /** How many of those come before the transformed axis. */
  readonly axis: number;
  readonly dtype: DType;
}

/** The element at `position` of a row. */
export type Signal = (row: readonly Expr[], position: Expr) => Complex;

/** The radices that have a butterfly, those that need the fewest passes first. */
const RADICES = [8, 4, 6, 2, 7, 5, 3];

/** `e^(-2πi × turns / period)` over `shape`. It is computed in `float64`, and at build time unless a size is free. */
function roots(shape: Shape, turns: (...at: Expr[]) => Expr, period: Expr, dtype: DType): (...at: Expr[]) => Complex {
  const [table] = computeStage(shape, (...at: Expr[]) => {
    const share = turns(...at)
      .cast('float64')
      .div(period.cast('float64'));
    return [cos, sin].map((wave) => wave(share.mul(-2 * Math.PI)).cast(dtype));
  });
  const { definition, labels } = table.op as Compute;
  const [re, im] = new Compute(definition, { ...labels, isPrecomputed: true }).outputs;
  return (...at) => [re.at(...at), im.at(...at)];
}

/** `shape` with `inner` in the place of the transformed axis. */
const around = <T>({ axis }: Rows, outer: readonly T[], ...inner: T[]): T[] => outer.toSpliced(axis, 0, ...inner);

/** Splits a point into its row, and the `count` indices that stand for the transformed axis. */
const apart = ({ axis }: Rows, at: readonly Expr[], count: number): [row: Expr[], ...inner: Expr[]] => [
  at.toSpliced(axis, count),
  ...at.slice(axis, axis + count),
];

/** A stage whose rows have the shape `digits`, read as sequences in row-major order. */
function stored(rows: Rows, digits: Shape, formula: (row: Expr[], ...digits: Expr[]) => Complex): Signal {
  const body = (...at: Expr[]): Complex => formula(...apart(rows, at, digits.length));
  const parts: readonly Tensor[] = computeStage(around(rows, rows.shape, ...digits), body, { trust: 'indices' });
  const [re, im] = parts.map((part) => reshape(part, { shape: around(rows, rows.shape, volume(digits)) }));
  return (row, position) => [re.at(...around(rows, row, position)), im.at(...around(rows, row, position))];
}

/** A pass makes `count` transforms of `radix × size` points. */
interface Pass {
  readonly count: Expr;
  readonly radix: Expr;
  readonly size: Expr;
  /** The `p`th input of the butterfly for the point `k` of the transform `j`, times its twiddle factor. */
  readonly input: (row: readonly Expr[], j: Expr, p: Expr, k: Expr) => Complex;
}

function butterflyPass(rows: Rows, { count, radix, size, input }: Pass): Signal {
  return stored(rows, [count, radix, size], (row, j, q, k) => {
    const inputs = Array.from({ length: constantOf(radix) as number }, (_, p) => input(row, j, int(p), k));
    return chosenFrom(butterfly(inputs), q);
  });
}

/** A radix that only the run knows has no butterfly. Its pass is one real matrix product, over both parts. */
function productPass(rows: Rows, { count, radix, size, input }: Pass): Signal {
  const root = roots([radix, radix], (q, p) => q.mul(p).floorMod(radix), radix, rows.dtype);
  const matrix = stage([2, radix, 2, radix], ([to, q, from, p]) => {
    const [re, im] = root(q, p);
    return select(to.eq(from), re, select(to.lt(from), im.neg(), im));
  });
  const inputs = stage(around(rows, rows.shape, count, int(2), radix, size), (at) => {
    const [row, j, part, p, k] = apart(rows, at, 4);
    return partOf(input(row, j, p, k), part);
  });
  const [from, p] = [reduceAxis(2, 'part'), reduceAxis(radix, 'p')];
  const product = stage(around(rows, rows.shape, int(2), count, radix, size), (at) => {
    const [row, to, j, q, k] = apart(rows, at, 4);
    return sum(matrix.at(to, q, from, p).mul(inputs.at(...around(rows, row, j, from, p, k))), [from, p]);
  });
  const flat = reshape(product, { shape: around(rows, rows.shape, int(2), volume([count, radix, size])) });
  const read = (row: readonly Expr[], part: number, i: Expr): Expr => flat.at(...around(rows, row, int(part), i));
  return (row, position) => [read(row, 0, position), read(row, 1, position)];
}

/** The transform whose length is the product of `radices`. */
function stockham(rows: Rows, x: Signal, radices: Shape): Signal {
  return radices.reduce((before: Signal, radix, i) => {
    const [size, count] = [volume(radices.slice(0, i)), volume(radices.slice(i + 1))];
    const twiddle = roots([radix, size], (p, k) => p.mul(k), radix.mul(size), rows.dtype);
    const input: Pass['input'] = (row, j, p, k) => {
      const element = before(row, p.mul(count).add(j).mul(size).add(k));
      return i === 0 || constantOf(p) === 0 ? element : times(element, twiddle(p, k));
    };
    return (radix.kind === 'const' ? butterflyPass : productPass)(rows, { count, radix, size, input });
  }, x);
}

/** Radices whose product is `length`, if it has no prime factor above 7. The first pass is to fill a vector. */
function radicesOf(length: number): Expr[] | undefined {
  const found: number[] = [];
  let rest = length;
  for (const radix of RADICES) {
    // 4 × 4 is less work than 8 × 2.
    const leavesTwo = (): boolean => radix === 8 && rest % 32 === 16 && rest % 3 !== 0;
    for (; rest > 1 && rest % radix === 0 && !leavesTwo(); rest /= radix) found.push(radix);
  }
  return rest === 1
    ? [...found.filter((radix) => radix > 2), ...found.filter((radix) => radix === 2)].map(int)
    : undefined;
}

/** Radices whose product is `least` or a little more. A free length gets three, each near its cube root. */
function radicesCovering(least: Expr): Shape {
  const known = constantOf(least);
  if (known === undefined) {
    const root = (power: number, of: Expr): Expr => pow(of.cast('float64'), power).cast('int32').max(0);
    const first = dimension(
      root(1 / 3, least)
        .floorDiv(4)
        .add(1)
        .mul(4),
    );
    const rest = dimension(least.sub(1).floorDiv(first).add(1));
    const second = dimension(root(1 / 2, rest).max(1));
    return [first, second, dimension(rest.sub(1).floorDiv(second).add(1))];
  }
  for (let length = 8 * Math.ceil(known / 8); ; length += 8) {
    const radices = radicesOf(length);
    if (radices) return radices;
  }
}

/**
 * Bluestein's algorithm. Since 2nk = n² + k² - (k - n)², a transform is a convolution with a chirp, which may be padded
 * to any length that is quick.
 */
function bluestein(rows: Rows, x: Signal, length: Expr): Signal {
  const radices = radicesCovering(dimension(length.mul(2).sub(1).max(1)));
  const [padded, period] = [volume(radices), length.cast('int64').mul(2)];
  const chirp = roots([length], (n) => n.cast('int64').mul(n.cast('int64')).floorMod(period), period, rows.dtype);
  const orZero = (n: Expr, [re, im]: Complex): Complex => [
    ifThenElse(n.lt(length), re, 0),
    ifThenElse(n.lt(length), im, 0),
  ];
  const transformed = (over: Rows, formula: Signal): Signal => stockham(over, stored(over, [padded], formula), radices);

  const share = scalar(1, rows.dtype).div(padded.cast(rows.dtype));
  const filter = transformed({ ...rows, shape: [], axis: 0 }, (_, n) => {
    const distance = n.min(padded.sub(n));
    return orZero(distance, scaled(conjugate(chirp(distance)), share));
  });
  const spectrum = transformed(rows, (row, n) => orZero(n, times(x(row, n), chirp(n))));
  const convolved = transformed(rows, (row, k) => conjugate(times(spectrum(row, k), filter([], k))));
  return (row, k) => times(conjugate(convolved(row, k)), chirp(k));
}

/** The discrete Fourier transform of the first `length` elements of each row. */
export function fft(rows: Rows, x: Signal, length: Expr): Signal {
  const radices = radicesOf(constantOf(length) ?? 0);
  return radices ? stockham(rows, x, radices) : bluestein(rows, x, length);
}

/** The inverse of `fft`, times `length`. */
export function inverseFft(rows: Rows, x: Signal, length: Expr): Signal {
  const swapped =
    (signal: Signal): Signal =>
    (row, position) => {
      const [re, im] = signal(row, position);
      return [im, re];
    };
  return swapped(fft(rows, swapped(x), length));
}

/** Half of a length that is known to be even. */
const halfOf = (length: Expr): Expr | undefined =>
  (constantOf(length) ?? 1) % 2 === 0 ? length.floorDiv(2) : undefined;

/** The first `bins` results of `fft` for a real signal. Pairs of neighbours go through half the length as complex numbers. */
export function realFft(rows: Rows, x: Signal, length: Expr, bins: Expr): Signal {
  const half = halfOf(length);
  if (!half) {
    const spectrum = fft(rows, x, length);
    // The first bin and the middle one are real, and rounding would leave them an imaginary part.
    return (row, k) => {
      const [re, im] = spectrum(row, k);
      return [re, select(k.eq(0).or(k.mul(2).eq(length)), 0, im)];
    };
  }
  const packed = fft(rows, (row, n) => [x(row, n.mul(2))[0], x(row, n.mul(2).add(1))[0]], half);
  const twiddle = roots([bins], (k) => k, length, rows.dtype);
  return (row, k) => {
    const [z, mirror] = [packed(row, k.floorMod(half)), conjugate(packed(row, half.sub(k).floorMod(half)))];
    return scaled(minusI(plus(z, mirror), times(minus(z, mirror), twiddle(k))), 0.5);
  };
}

/** The real signal, times `length`, whose spectrum begins with `x`. The imaginary parts that it cannot have are ignored. */
export function inverseRealFft(rows: Rows, x: Signal, length: Expr): (row: readonly Expr[], position: Expr) => Expr {
  const half = halfOf(length);
  if (!half) {
    const spectrum = stored(rows, [length], (row, k) => {
      const [re, im] = x(row, k.min(length.sub(k)));
      return [re, select(k.eq(0).or(k.mul(2).eq(length)), 0, select(k.mul(2).gt(length), im.neg(), im))];
    });
    const signal = inverseFft(rows, spectrum, length);
    return (row, n) => signal(row, n)[0];
  }
  const twiddle = roots([half], (k) => k.neg(), length, rows.dtype);
  const spectrum = stored(rows, [half], (row, k) => {
    const [z, mirror] = [x(row, k), conjugate(x(row, half.sub(k)))].map(
      ([re, im]): Complex => [re, select(k.eq(0), 0, im)],
    );
    return plusI(plus(z, mirror), times(minus(z, mirror), twiddle(k)));
  });
  const packed = inverseFft(rows, spectrum, half);
  return (row, n) => partOf(packed(row, n.floorDiv(2)), n.floorMod(2));
}
