import { applyOperator, checkAttrs, type Operator } from '../../../topi/operator.ts';
import { findUserOperator } from '../../../topi/registry.ts';
import type { Converter } from '../node.ts';
import { ARITHMETIC } from './arithmetic.ts';
import { ATTENTION, flexAttention } from './attention.ts';
import { CONTAINERS } from './containers.ts';
import { CONTROL } from './control.ts';
import { CONVOLUTION } from './convolution.ts';
import { CREATION } from './creation.ts';
import { ELEMENTWISE } from './elementwise.ts';
import { FILTERING } from './filtering.ts';
import { INDEXING } from './indexing.ts';
import { LOSS } from './loss.ts';
import { MICROSOFT_CONVERTERS, MICROSOFT_DOMAIN, UNOFFICIAL_CONVERTERS } from './microsoft/index.ts';
import { ML_CONVERTERS, ML_DOMAIN } from './ml/index.ts';
import { NORMALIZATION } from './normalization.ts';
import { POOLING } from './pooling.ts';
import { PRODUCT } from './product.ts';
import { QUANTIZATION } from './quantization.ts';
import { RANDOM } from './random.ts';
import { RECURRENT } from './recurrent.ts';
import { REDUCTION } from './reduction.ts';
import { RESIZE } from './resize.ts';
import { SEQUENTIAL } from './sequential.ts';
import { SHAPE } from './shape.ts';
import { SIGNAL } from './signal.ts';

/** The converters of the standard operators, by name. */
export const CONVERTERS: ReadonlyMap<string, Converter> = new Map(
  [
    ARITHMETIC,
    ATTENTION,
    CONTAINERS,
    CONTROL,
    CONVOLUTION,
    CREATION,
    ELEMENTWISE,
    FILTERING,
    INDEXING,
    LOSS,
    NORMALIZATION,
    POOLING,
    PRODUCT,
    QUANTIZATION,
    RANDOM,
    RECURRENT,
    REDUCTION,
    RESIZE,
    SEQUENTIAL,
    SHAPE,
    SIGNAL,
  ].flatMap(Object.entries),
);

/** The converters of ONNX's further domains. */
const DOMAINS: ReadonlyMap<string, ReadonlyMap<string, Converter>> = new Map([
  [ML_DOMAIN, ML_CONVERTERS],
  [MICROSOFT_DOMAIN, MICROSOFT_CONVERTERS],
  ['', UNOFFICIAL_CONVERTERS],
  ['ai.onnx.preview', new Map([['FlexAttention', flexAttention]])],
]);

function converterFor(operator: Operator): Converter {
  // ONNX has no booleans, and writes 0 or 1 instead.
  const typed = ([name, value]: [string, unknown]): [string, unknown] => {
    const isFlag =
      Object.hasOwn(operator.attrs.shape, name) &&
      typeof operator.attrs.shape[name].safeParse(undefined).data === 'boolean';
    return [name, isFlag && (value === 0 || value === 1) ? value === 1 : value];
  };
  return (node) => {
    const attrs = Object.fromEntries(Object.entries(node.allAttributes()).map(typed));
    return applyOperator(operator, node.optionalInputs(), checkAttrs(operator, attrs, operator.spell));
  };
}

/**
 * The converter of a standard operator, or else one for the user's operator of that name, with or without its domain.
 * Those of further domains come last, so that a user can define a form that they refuse.
 */
export function findConverter(domain: string, type: string): Converter | undefined {
  const standard = domain === '' ? CONVERTERS.get(type) : undefined;
  const users = findUserOperator(`${domain}.${type}`) ?? findUserOperator(type);
  return standard ?? (users ? converterFor(users) : DOMAINS.get(domain)?.get(type));
}
