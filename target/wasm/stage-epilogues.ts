import { load } from '../../ir/construct.ts';
import { type Allocate, allocate, block, type For, makeBuffer, type Stmt, store } from '../../ir/stmt.ts';
import { loadRewriter, nodesOf } from '../../ir/traverse.ts';
import { exprsOf, mapExprs, mapStatements, readsOf, statementsOf } from '../../ir/traverse-stmt.ts';
import type { Pass } from '../../schedule/pass.ts';

// V8 spills a value where it is defined, and an accumulator is defined inside its loop. So if a long epilogue makes
// any of a tile wait in memory, every step of the reduction stores it, and runs at half speed. Writing the tile out
// once, and running the epilogue from there as a loop, avoids that and shortens the code.

const isTileLoop = (stmt: Stmt): stmt is For =>
  stmt.kind === 'for' && (stmt.mode === 'unrolled' || stmt.mode === 'vectorized');

function stage(stmt: Allocate, longest: number): Stmt {
  const { buffer, body } = stmt;
  const parts = body.kind === 'block' ? body.statements : [];
  const epilogue = parts.at(-1);
  const followsLoop = parts
    .slice(0, -1)
    .some((part) => statementsOf(part).some((inner) => inner.kind === 'for' && !isTileLoop(inner)));
  if (!epilogue || !followsLoop) return stmt;
  const loops = statementsOf(epilogue).filter((inner) => inner.kind === 'for');
  const reads = readsOf(epilogue).filter((access) => access.buffer === buffer);
  const operations = nodesOf(exprsOf(epilogue)).filter(
    ({ touchesMemory, kind }) => touchesMemory && kind !== 'load',
  ).length;
  const isOneNest = statementsOf(epilogue).every(({ kind }) => kind !== 'block' && kind !== 'allocate');
  if (operations <= longest || !isOneNest || reads.length !== 1 || loops.length === 0 || !loops.every(isTileLoop))
    return stmt;

  const tile = makeBuffer(`${buffer.name}.tile`, buffer.dtype, buffer.shape, 'local');
  const [{ indices }] = reads;
  const copy = loops.reduceRight(
    (inner: Stmt, loop) => ({ ...loop, body: inner }),
    store([{ buffer: tile, indices, value: load(buffer, indices) }]),
  );
  const fromTile = mapExprs(
    epilogue,
    loadRewriter(({ source }, at) => (source === buffer ? load(tile, at) : undefined)),
  );
  const rolled = mapStatements(fromTile, (inner) =>
    inner.kind === 'for' && inner.mode === 'unrolled' ? { ...inner, mode: 'serial' } : inner,
  );
  return allocate([tile], block([{ ...stmt, body: block([...parts.slice(0, -1), copy]) }, rolled]));
}

/** Runs each epilogue of more than `longest` operations from a copy of its register tile. */
export function stageEpilogues(longest: number): Pass {
  return {
    name: 'stage-epilogues',
    run: (nest) => mapStatements(nest, (stmt) => (stmt.kind === 'allocate' ? stage(stmt, longest) : stmt)),
  };
}
