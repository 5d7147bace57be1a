import { eachCount, figureOf } from '../fuse/counts.ts';
import { FUSION_TABLE, forbids } from '../fuse/table.ts';
import type { Polynomial } from '../ir/arith/polynomial.ts';
import { GUESSED_SIZE } from '../ir/estimate.ts';
import type { Size } from '../ir/expr.ts';
import type { Kernel, Program } from '../ir/program.ts';
import type { SizeTree } from '../runtime/sizes.ts';
import { counted, quote, TopiError } from '../support/errors.ts';
import { checkOptions } from '../support/options.ts';
import { suggestion } from '../support/spelling.ts';
import { freeSizesIn, nodeCountOf, shortFormula } from './costs.ts';
import type { Drawable, DrawOptions } from './drawable.ts';
import type { BoundaryData, Cost, ExplorerData, KernelData, Listing } from './explorer-data.ts';
import { laidOutNodes, MAX_LAID_OUT_NODES, pictureOf } from './picture.ts';

function checkDrawOptions(options: DrawOptions, kernels: number, symbols: readonly string[]): void {
  checkOptions('draw', options, ['title', 'sizes', 'times']);
  const { times, sizes = {} } = options;
  const isAmount = (value: number): boolean => Number.isFinite(value) && value >= 0;
  if (times !== undefined && !(Array.isArray(times) && times.length === kernels && times.every(isAmount)))
    throw new TopiError('usage', `"times" must be ${counted(kernels, 'number')}, as this model's profile() gives`);
  for (const [name, size] of Object.entries(sizes)) {
    if (!symbols.includes(name))
      throw new TopiError('usage', `the model has no symbol ${quote(name)}${suggestion(name, symbols)}`);
    if (!Number.isInteger(size) || size < 0)
      throw new TopiError('usage', `the size of ${quote(name)} must be a whole number, not ${size}`);
  }
}

/** A symbol is taken for a batch if it is called one, or only ever leads the shapes of inputs with three axes or more. */
function usualSizeOf(symbol: Size, { inputs }: Program): number {
  const shapes = inputs.map(({ shape }) => shape).filter((shape) => shape.includes(symbol));
  const isBatch = shapes.length > 0 && shapes.every((shape) => shape.length > 2 && shape.lastIndexOf(symbol) === 0);
  return isBatch || /batch/i.test(symbol.name) ? 1 : GUESSED_SIZE.typical;
}

function costOf(count: Polynomial, { sizes }: Drawable): Cost {
  const figure = figureOf(count);
  if (figure !== null) return { size: figure };
  const terms = count.map(({ coefficient, factors }) =>
    factors.reduce((term: SizeTree, factor): SizeTree => ['mul', term, sizes.write(factor)], coefficient),
  );
  return { size: terms.reduce((a, b) => ['add', a, b]), formula: shortFormula(count) };
}

function boundariesOf({ groups }: Drawable): BoundaryData[] {
  const positions = new Map(groups.map(({ name }, i) => [name, i]));
  return groups.flatMap(({ boundaries }, from) =>
    boundaries.map(({ group, ...edge }) => ({
      ...edge,
      from,
      to: positions.get(group) as number,
      rowSays: FUSION_TABLE[edge.row - 1][4],
      rowAllows: !forbids(edge.merge),
    })),
  );
}

/** The distinct listings, and the position among them of each group's. */
async function listingsOf({ program, groups, history, textOf }: Drawable): Promise<[Listing[], number[]]> {
  const kernelsOf = groups.map(() => new Set<Kernel>());
  for (const { kernel, group } of program.calls) kernelsOf[group].add(kernel);
  const listings: Listing[] = [];
  const known = new Map<string, number>();
  const positions: number[] = [];
  for (const [first, [...kernels]] of kernelsOf.entries()) {
    const key = kernels.map(({ name }) => name).join();
    if (!known.has(key)) {
      known.set(key, listings.length);
      const texts = await Promise.all(kernels.map(textOf));
      listings.push({ first, nests: history.listingsOf(kernels), code: texts.join('\n') });
    }
    positions.push(known.get(key) as number);
  }
  return [listings, positions];
}

function kernelsOf(drawable: Drawable, listingOf: readonly number[]): KernelData[] {
  const inputs = new Set(drawable.program.inputs.map(({ name }) => name));
  return drawable.groups.map(({ name, rule, within, members, merges, folded, counts, weights, ...group }, i) => ({
    ...{ name, rule, within, members, merges, folded },
    reads: group.inputs.map((read) => ({
      name: read,
      kind: weights.includes(read) ? 'weight' : inputs.has(read) ? 'input' : 'value',
    })),
    writes: group.outputs,
    costs: eachCount((key) => costOf(counts[key], drawable)),
    listing: listingOf[i],
  }));
}

/** A build as the explorer shows it. */
export async function explore(drawable: Drawable, options: DrawOptions = {}): Promise<ExplorerData> {
  const { program, groups, language, sizes } = drawable;
  const free = [...new Set([...program.symbols, ...freeSizesIn(groups)])];
  checkDrawOptions(options, groups.length, free.map(sizes.nameOf));
  const given = new Map(Object.entries(options.sizes ?? {}));
  const [listings, listingOf] = await listingsOf(drawable);
  const boundaries = boundariesOf(drawable);
  const ends = [program.inputs, program.outputs].map((ports) => ports[0]?.name ?? 'constants');
  return {
    title: String(options.title ?? drawable.name ?? ends.join(' → ')),
    language,
    nodeCount: nodeCountOf(groups),
    symbols: free.map((size) => [sizes.nameOf(size), given.get(sizes.nameOf(size)) ?? usualSizeOf(size, program)]),
    kernels: kernelsOf(drawable, listingOf),
    sharedSizes: sizes.shared,
    boundaries,
    listings,
    picture: laidOutNodes(drawable) <= MAX_LAID_OUT_NODES ? await pictureOf(drawable, boundaries) : undefined,
    profile: options.times && { times: options.times, sizes: [...given] },
  };
}
