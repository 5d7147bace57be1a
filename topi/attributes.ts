import { z } from 'zod';
import { size } from '../ir/construct.ts';
import { DTYPES } from '../ir/dtype.ts';
import { type Expr, isExpr } from '../ir/expr.ts';

// The kinds of attribute. Each description completes "must be …" in a message, and is shown in the reference.

/** How JSON, which has no such numbers, spells them. */
export const SPECIAL_NUMBERS = { nan: Number.NaN, inf: Infinity, '-inf': -Infinity } as const;

/** A value that a program can give and JSON cannot, and which the JSON Schema therefore leaves out. */
const fromProgram = <T>(test: (value: unknown) => boolean): z.ZodType<T, T> => z.custom<T>(test).meta({ not: {} });

export const flag = z.boolean().describe('true or false');
export const integer = z.int32().describe('an integer');
export const count = z.int32().min(0).describe('an integer from 0');
export const positive = z.int32().min(1).describe('an integer from 1');
export const finite = z.number().describe('a finite number');

/** Any value of an element, infinities and 64-bit integers included. */
export const scalar = z
  .union([
    z.number(),
    fromProgram<number | bigint>((value) => typeof value === 'number' || typeof value === 'bigint'),
    z.enum(['nan', 'inf', '-inf']).transform((text) => SPECIAL_NUMBERS[text]),
  ])
  .describe('a number');

/** A number in quotes is a slip, not the name of a symbol. */
export const symbolName = z.string().regex(/[^\s\d.+-]/);

/** An extent or a position, which may depend on sizes. */
export const dim = z
  .union([z.number().multipleOf(1), fromProgram<Expr>(isExpr), symbolName.transform((name): Expr => size(name))])
  .describe('an integer or a symbol');

export function choice<const T extends readonly string[]>(...names: T): z.ZodEnum<{ [Name in T[number]]: Name }> {
  return z.enum(names).describe(`one of ${names.join(', ')}`) as z.ZodEnum<{ [Name in T[number]]: Name }>;
}

export const dtype = choice(...DTYPES);

type List<T extends z.ZodType> = z.ZodType<readonly z.output<T>[], readonly z.input<T>[]>;

export function listOf<T extends z.ZodType>(item: T): List<T> {
  return z.array(item).describe(`a list, each ${describe(item)}`);
}

export function oneOrList<T extends z.ZodType>(item: T): z.ZodUnion<readonly [T, List<T>]> {
  return z.union([item, listOf(item)]).describe(`${describe(item)}, or a list of them`);
}

/** One axis or several. */
export const axes = oneOrList(integer);

/** What values a schema takes, in words. */
export function describe(schema: z.ZodType): string | undefined {
  if (schema instanceof z.ZodNullable) return `${describe(schema.unwrap() as z.ZodType)} or null`;
  const isWrapper = schema instanceof z.ZodDefault || schema instanceof z.ZodOptional;
  return schema.description ?? (isWrapper ? describe(schema.unwrap() as z.ZodType) : undefined);
}
