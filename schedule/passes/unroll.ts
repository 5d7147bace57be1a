import { constantOf, int } from '../../ir/construct.ts';
import { block, type For, type Stmt } from '../../ir/stmt.ts';
import { mapChildren, specialise } from '../../ir/traverse-stmt.ts';
import type { Pass } from '../pass.ts';

/** The iterations of a loop that was asked to be unrolled or has at most one, if its bounds are known. */
function iterations({ begin, end, mode }: For): number[] | undefined {
  const [first, last] = [constantOf(begin), constantOf(end)];
  if (first === undefined || last === undefined) return undefined;
  const isTrivial = last - first <= 1 && (mode === 'serial' || mode === 'parallel');
  return mode === 'unrolled' || isTrivial ? Array.from({ length: last - first }, (_, i) => first + i) : undefined;
}

function unroll(stmt: Stmt): Stmt {
  const points = stmt.kind === 'for' ? iterations(stmt) : undefined;
  if (stmt.kind !== 'for' || !points) return mapChildren(stmt, unroll);
  return block(points.map((point) => unroll(specialise(stmt.body, new Map([[stmt.variable, int(point)]])))));
}

/** Writes out unrolled loops, and removes loops of one iteration. */
export const unrollLoops: Pass = { name: 'unroll', run: unroll };
