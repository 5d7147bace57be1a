import { load, toExpr } from '../ir/construct.ts';
import { type DType, isInteger, type TensorValue } from '../ir/dtype.ts';
import { type Expr, type ExprLike, freshId, type Size } from '../ir/expr.ts';
import { printShape, type Shape } from '../ir/shape.ts';
import { quote, TopiError } from '../support/errors.ts';
import type { Compute } from './definition.ts';

/** What gives a tensor its values. */
export type Operation =
  | Compute
  /** `isConstant` marks a parameter of an assembled group that is always given a constant. */
  | { readonly kind: 'placeholder'; readonly binds?: Size; readonly isConstant?: boolean }
  /** A deferred constant has a `formula`, which reads only constants with values. Asking for its data has that interpreted. */
  | { readonly kind: 'constant'; readonly value: TensorValue; readonly formula?: Tensor }
  /** The earlier results of a scan, as its own body sees them. */
  | { readonly kind: 'previous' };

/** A tuple of `Element` with as many entries as `S`, so that types follow the rank. */
export type OfRank<S extends readonly unknown[], Element> = { readonly [K in keyof S]: Element };

/** An input, a constant or the result of a compute. It never changes. */
export class Tensor<S extends Shape = Shape> {
  readonly id: number = freshId();
  readonly name: string;
  readonly dtype: DType;
  readonly shape: S;
  readonly op: Operation;

  constructor(name: string, dtype: DType, shape: S, op: Operation) {
    this.name = name;
    this.dtype = dtype;
    this.shape = shape;
    this.op = op;
  }

  get rank(): number {
    return this.shape.length;
  }

  /** The declared or inferred tag; `placeholder` or `constant` for a tensor that is not computed. */
  get tag(): string {
    return this.op.kind === 'compute' ? this.op.tag : this.op.kind;
  }

  /**
   * The element at `indices`. An index that was itself loaded is a lookup: a negative one counts from the end, and
   * one out of range fails the run.
   */
  at(...indices: readonly ExprLike[]): Expr {
    if (indices.length !== this.rank) {
      throw new TopiError('shape', `${this} needs ${this.rank} indices, and was given ${indices.length}`);
    }
    const exprs = indices.map((index) => toExpr(index, 'int32'));
    const wrong = exprs.find((index) => !isInteger(index.dtype));
    if (wrong) throw new TopiError('type', `an index of ${quote(this.name)} must be an integer, not ${wrong.dtype}`);
    return load(this, exprs);
  }

  toString(): string {
    return `tensor ${quote(this.name)} (${this.dtype}${printShape(this.shape)})`;
  }
}
