import type { DType } from '../../ir/dtype.ts';
import type { Expr } from '../../ir/expr.ts';
import { readOption } from '../../support/advice.ts';
import { quote, TopiError } from '../../support/errors.ts';
import { suggestion } from '../../support/spelling.ts';
import { about } from '../../support/subject.ts';
import { warn } from '../../support/warnings.ts';
import { sizeOf } from '../../te/size-of.ts';
import { constant } from '../../te/sources.ts';
import type { Tensor } from '../../te/tensor.ts';
import { convertValue } from '../convert.ts';
import type { BoundInputs } from '../inputs.ts';
import type { ComprehensionNode } from '../tc/node.ts';
import type { NodeEntry } from './format.ts';

/** What NumPy saves by default, and the types that it is taken as where a node needs that. */
const NUMPY_DEFAULTS: Partial<Record<DType, readonly DType[]>> = {
  float64: ['float32', 'float16', 'bfloat16'],
  int64: ['int32'],
};

export type Operand = Tensor | number | bigint | boolean | undefined;

/** The values of a graph by name, as far as they are defined. */
export class Values {
  readonly tensors: Map<string, Tensor>;
  /** Constants from files, whose type the graph does not declare. */
  readonly undeclared = new Set<Tensor>();
  /** Those constants in other types. All nodes share them, so that each has one gradient. */
  readonly #converted = new Map<string, Tensor>();

  readonly bound: BoundInputs;
  /** Whether a name that stands for an extent is that of a value, and not a symbol. */
  readonly isSize: (name: string) => boolean;

  constructor(bound: BoundInputs, isSize: (name: string) => boolean) {
    this.tensors = new Map(bound.tensors);
    this.bound = bound;
    this.isSize = isSize;
  }

  named(name: string): Tensor {
    return this.tensors.get(name) as Tensor;
  }

  /** What a name stands for as an extent: a symbol's size, or a value as a size. */
  extent(name: string): Expr | number {
    const { symbols, inputs } = this.bound;
    const dim = this.isSize(name) ? sizeOf(this.named(name)) : (symbols.get(name) as Expr);
    if (dim.kind === 'const') return dim.value as number;
    if (this.isSize(name) || inputs.some(({ shape }) => shape.includes(dim))) return dim;
    const known = inputs.flatMap(({ shape }) => shape.flatMap((extent) => (extent.kind === 'size' ? extent.name : [])));
    const advice = suggestion(name, new Set(known)) || `; give it a size with ${readOption('dims')}`;
    throw new TopiError('shape', `has the symbol ${quote(name)}, which is in no input's shape${advice}`);
  }

  operandsOf({ inputs }: NodeEntry, declared?: readonly DType[]): Operand[] {
    const operands = inputs.map((input) =>
      typeof input === 'string' ? this.tensors.get(input) : (input ?? undefined),
    );
    const types = operands.flatMap((operand) => (typeof operand === 'object' ? operand.dtype : []));
    return operands.map((operand, i) => {
      if (typeof operand !== 'object' || !this.undeclared.has(operand) || operand.op.kind !== 'constant')
        return operand;
      const wanted = declared ? [declared[i]] : types;
      const dtype = NUMPY_DEFAULTS[operand.dtype]?.find((narrower) => wanted.includes(narrower));
      const [{ name }, { value }] = [operand, operand.op];
      const convert = (to: DType): Tensor => {
        const key = `${operand.id} ${to}`;
        if (!this.#converted.has(key)) this.#converted.set(key, constant(convertValue(value, to, warn), { name }));
        return this.#converted.get(key) as Tensor;
      };
      return dtype
        ? about(
            () => `constant ${quote(name)}`,
            () => convert(dtype),
          )
        : operand;
    });
  }
}

/** What a node does. An operator's operands have whatever types they come with, and none of them is a size. */
export interface Call extends Partial<Pick<ComprehensionNode, 'types' | 'sizeOperands'>> {
  /** The names that stand for extents among its attributes. */
  readonly symbols: readonly string[];
  readonly apply: (operands: Operand[], values: Values) => readonly Tensor[];
}
