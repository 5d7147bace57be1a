import type { Row } from '../../../../graph/rows.ts';
import { binary, bool, int, isConstant, load } from '../../../../ir/construct.ts';
import { Axis, type Expr, Value } from '../../../../ir/expr.ts';
import { sumOf } from '../../../../ir/reducer.ts';
import { sameDim } from '../../../../ir/shape.ts';
import { inBlocks, paddedElement } from '../../../../te/blocks.ts';
import { axesFor } from '../../../../te/compute.ts';
import { Compute, computeOf } from '../../../../te/definition.ts';
import { roundedToBytes } from '../../../../te/round-to-bytes.ts';
import { originScope } from '../../../../te/scope.ts';
import type { Tensor } from '../../../../te/tensor.ts';
import { labelsOf } from './activations.ts';
import { type Ways, wordOf } from './words.ts';

/** Makes the copies of rows that products need. Products over one tensor share theirs, and so can share a kernel. */
export class RowCopies {
  readonly #copies = new Map<string, Tensor>();

  /** The row's element at `index`, where the row goes on with zeros up to `length`. */
  padded(row: Row, length: Expr, index: Expr): Expr {
    const { read, position } = row;
    if (sameDim(read.source.shape[position], length)) return load(read.source, read.indices.with(position, index));
    return this.#copy('padded', row, length, index, (element, at) => element(at));
  }

  /** The same for `length` words, each of which holds `ways` neighbours. */
  packed(row: Row, ways: Ways, length: Expr, index: Expr): Expr {
    return this.#copy(`by${ways}`, row, length, index, (element, at) =>
      wordOf(Array.from({ length: ways }, (_, i) => element(at.mul(ways).add(i)).cast('int32'))),
    );
  }

  /** The mean over `count` words, in the present `block` of them, of the sum of a word's four bytes. */
  meanQuad({ read, position }: Row, block: Axis, count: number): Expr {
    const source = read.source as Tensor;
    const means = this.#once(`mean ${source.id} ${count}`, () => {
      const blocks = besideStageOf(source, () => inBlocks(source, position, count));
      const [axes, word, sum] = [
        axesFor(blocks.shape.slice(0, -1)),
        new Axis('word', int(count)),
        new Value('sum', 'int32'),
      ];
      const sources = [binary('quadDot', load(blocks, [...axes, word]), 0x01010101)];
      const reduction = { reducer: sumOf(['int32']), axes: [word], sources, where: bool(true), results: [sum] };
      return new Compute({ axes, reduction, values: [sum.cast('float32').mul(1 / count)] }, labelsOf(source, 'mean'))
        .outputs[0];
    });
    return load(means, read.indices.with(position, isConstant(block.extent, 1) ? int(0) : block));
  }

  /** The row's present element, once the row is rounded to 8 bits in blocks of `size`. */
  rounded({ read, position }: Row, size: number): Expr {
    const source = read.source as Tensor;
    const round = (): Tensor => besideStageOf(source, () => roundedToBytes(source, position, size).values);
    return load(this.#once(`rounded ${source.id} ${position} ${size}`, round), read.indices);
  }

  #copy(
    kind: string,
    { read, position }: Row,
    length: Expr,
    index: Expr,
    value: (element: (at: Expr) => Expr, at: Expr) => Expr,
  ): Expr {
    const source = read.source as Tensor;
    const copy = this.#once(`${kind} ${source.id} ${position} ${length.id}`, () => {
      const axes = axesFor(source.shape.with(position, length));
      const element = (at: Expr): Expr => paddedElement(source, (axes as readonly Expr[]).with(position, at), position);
      return new Compute({ axes, values: [value(element, axes[position])] }, labelsOf(source, kind)).outputs[0];
    });
    return load(copy, read.indices.with(position, index));
  }

  #once(key: string, make: () => Tensor): Tensor {
    if (!this.#copies.has(key)) this.#copies.set(key, make());
    return this.#copies.get(key) as Tensor;
  }
}

/** Has the stages that `make` defines belong to the node that gives `source`. */
function besideStageOf(source: Tensor, make: () => Tensor): Tensor {
  const origin = computeOf(source)?.labels.origin;
  return origin ? originScope(origin, make) : make();
}
