import { proves, simplify } from '../../../ir/arith/simplify.ts';
import { bool, constantOf, isConstant, load } from '../../../ir/construct.ts';
import { estimateBytes } from '../../../ir/estimate.ts';
import type { Expr, Source } from '../../../ir/expr.ts';
import { volume } from '../../../ir/shape.ts';
import {
  allocate,
  type Buffer,
  block,
  type For,
  guarded,
  makeBuffer,
  NOTHING,
  type Stmt,
  store,
} from '../../../ir/stmt.ts';
import { loadRewriter, nodesOf } from '../../../ir/traverse.ts';
import {
  type Access,
  exprsOf,
  mapChildren,
  mapExprs,
  mapStatements,
  readsOf,
  statementsOf,
  writesOf,
} from '../../../ir/traverse-stmt.ts';
import type { Pass } from '../../../schedule/pass.ts';
import { type Accumulation, separateSums } from './separate-sums.ts';

// V8 spills a value where it is defined, and an accumulator is defined inside its loop. So if a long epilogue makes
// any of a tile wait in memory, every step of the reduction stores it, and runs at half speed. Writing the tile out
// once, and running the epilogue from there as a loop, avoids that and shortens the code.
//
// One tile is too short a loop to hide the latency of a long formula, or of the memory that it reads. So the tiles that
// stand side by side are all written out first, and the epilogue then runs along their whole rows.
//
// With copies, the sums of a tuple need not be in registers together either. Each can have a whole tile in turn.

/** What is better not left in registers. */
export interface TileLimits {
  /** The operations of an epilogue, and the bytes of all the accumulators. */
  readonly operations: number;
  readonly bytes: number;
}

/** The copies of this many tiles stay in L1. */
const MAX_TILES = 64;

/** A reduction into a register tile, and the nest that stores its results. */
interface TiledReduction {
  /** The reduction, or each sum of a tuple that is too large for the registers. */
  readonly parts: readonly Accumulation[];
  readonly epilogue: Stmt;
  /** The epilogue's loops, and its reads of the accumulators. */
  readonly loops: readonly For[];
  readonly reads: readonly Access[];
}

const isTileLoop = (stmt: Stmt): stmt is For =>
  stmt.kind === 'for' && (stmt.mode === 'unrolled' || stmt.mode === 'vectorized');

const hasSerialLoop = (stmt: Stmt): boolean =>
  statementsOf(stmt).some((inner) => inner.kind === 'for' && !isTileLoop(inner));

function allocationsOf(stmt: Stmt): { buffers: Buffer[]; body: Stmt } {
  const buffers: Buffer[] = [];
  let body = stmt;
  for (; body.kind === 'allocate'; body = body.body) buffers.push(body.buffer);
  return { buffers, body };
}

/** `stmt` as a tiled reduction, if it is one whose epilogue or whose tile is past the `limits`. */
function pastLimits(stmt: Stmt, limits: TileLimits): TiledReduction | undefined {
  const { buffers: accumulators, body } = allocationsOf(stmt);
  const statements = accumulators.length > 0 && body.kind === 'block' ? body.statements : [];
  const [reduction, epilogue] = [statements.slice(0, -1), statements.at(-1)];
  if (!epilogue || !reduction.some(hasSerialLoop)) return undefined;
  const inside = statementsOf(epilogue);
  const loops = inside.filter((inner) => inner.kind === 'for');
  const reads = readsOf(epilogue).filter(({ buffer }) => accumulators.includes(buffer));
  const operations = nodesOf(exprsOf(epilogue)).filter(
    ({ touchesMemory, kind }) => touchesMemory && kind !== 'load',
  ).length;
  const isTileNest =
    loops.length > 0 && loops.every(isTileLoop) && inside.every(({ kind }) => kind !== 'block' && kind !== 'allocate');
  // The copy is made outside the epilogue's guards, so it must be in bounds without them.
  const isOwnElement = ({ buffer, indices: [index] }: Access): boolean =>
    index === reads[0].indices[0] && proves(index.ge(0).and(index.lt(volume(buffer.shape))));
  const whole = { accumulators, reduction };
  const isTooLarge = accumulators.reduce((bytes, buffer) => bytes + estimateBytes(buffer), 0) > limits.bytes;
  const separate = isTooLarge && accumulators.length > 1 ? separateSums(whole) : undefined;
  const fits =
    (operations > limits.operations || separate !== undefined) &&
    isTileNest &&
    reads.length > 0 &&
    reads.every(isOwnElement) &&
    !writesOf(epilogue).some(({ buffer }) => accumulators.includes(buffer));
  return fits ? { parts: separate ?? [whole], epilogue, loops, reads } : undefined;
}

/** A loop whose iterations are tiles, and the condition for one to run. */
interface Tiles {
  readonly loop: For;
  readonly condition: Expr;
}

/** Whether the reductions of all of `tiles` may run before their epilogues, which in a scan feed them. */
function canWait({ loop, condition }: Tiles, { parts, epilogue }: TiledReduction): boolean {
  const written = writesOf(epilogue).map(({ buffer }) => buffer);
  const isShort = isConstant(loop.begin, 0) && (constantOf(loop.end) ?? Infinity) <= MAX_TILES;
  return (
    loop.mode === 'serial' &&
    isShort &&
    loop.end === loop.variable.extent &&
    !condition.touchesMemory &&
    !readsOf(block([...parts.flatMap(({ reduction }) => reduction), epilogue])).some(({ buffer }) =>
      written.includes(buffer),
    )
  );
}

/** The reduction, for each of `tiles` if given, and then the epilogue from copies of the accumulators. */
function fromCopies({ parts, epilogue, loops, reads }: TiledReduction, tiles?: Tiles): Stmt {
  const eachTile = (body: Stmt): Stmt => (tiles ? { ...tiles.loop, body: guarded(tiles.condition, body) } : body);
  const inCopy = ({ shape }: Source, index: Expr): Expr[] => [
    tiles ? simplify(tiles.loop.variable.mul(volume(shape)).add(index)) : index,
  ];
  // Shared buffers are never held in registers.
  const copyOf = ({ name, dtype, shape }: Buffer): Buffer =>
    makeBuffer(`${name}.tile`, dtype, tiles ? [tiles.loop.end, ...shape] : shape, 'shared');
  const copies = new Map<Source, Buffer>(reads.map(({ buffer }) => [buffer, copyOf(buffer)]));
  const reduceAndCopy = ({ accumulators, reduction }: Accumulation): Stmt => {
    const writes = reads
      .filter(({ buffer }) => accumulators.includes(buffer))
      .map(({ buffer, indices }) => ({
        buffer: copies.get(buffer) as Buffer,
        indices: inCopy(buffer, indices[0]),
        value: load(buffer, indices),
      }));
    const copy = loops.reduceRight((inner: Stmt, loop) => ({ ...loop, body: inner }), store(writes));
    return writes.length > 0 ? allocate(accumulators, block([...reduction, copy])) : NOTHING;
  };
  const fromCopy = loadRewriter(({ source }, [index]) =>
    copies.has(source) ? load(copies.get(source) as Buffer, inCopy(source, index)) : undefined,
  );
  const rolled = mapStatements(mapExprs(epilogue, fromCopy), (inner) =>
    inner.kind === 'for' && inner.mode === 'unrolled' ? { ...inner, mode: 'serial' } : inner,
  );
  const alongRows = (stmt: Stmt): Stmt =>
    stmt.kind === 'for' && stmt.mode === 'serial' ? { ...stmt, body: alongRows(stmt.body) } : eachTile(stmt);
  return allocate([...copies.values()], block([eachTile(block(parts.map(reduceAndCopy))), alongRows(rolled)]));
}

/** Runs epilogues from copies of their register tiles, where either is past the `limits`. */
export function stageEpilogues(limits: TileLimits): Pass {
  const staged = (found: TiledReduction, tiles?: Tiles): Stmt =>
    fromCopies(
      { ...found, parts: found.parts.map((part) => ({ ...part, reduction: part.reduction.map(run) })) },
      tiles,
    );
  const stagedTogether = (loop: For): Stmt | undefined => {
    const [condition, tile] = loop.body.kind === 'if' ? [loop.body.condition, loop.body.body] : [bool(true), loop.body];
    const found = pastLimits(tile, limits);
    return found && canWait({ loop, condition }, found) ? staged(found, { loop, condition }) : undefined;
  };
  const run = (stmt: Stmt): Stmt => {
    if (stmt.kind === 'for') return stagedTogether(stmt) ?? mapChildren(stmt, run);
    const [found, { buffers, body }] = [pastLimits(stmt, limits), allocationsOf(stmt)];
    if (found) return staged(found);
    return buffers.length > 0 ? allocate(buffers, run(body)) : mapChildren(stmt, run);
  };
  return { name: 'stage-epilogues', run };
}
