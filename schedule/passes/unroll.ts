import { constantOf, int } from '../../ir/construct.ts';
import { block, type For, type Stmt } from '../../ir/stmt.ts';
import { mapChildren, specialise } from '../../ir/traverse-stmt.ts';
import type { Pass } from '../pass.ts';

/** The pass that writes out every loop of known bounds that `selects` picks. */
function unrolling(name: string, selects: (loop: For, length: number) => boolean): Pass {
  const run = (stmt: Stmt): Stmt => {
    const [first, last] = stmt.kind === 'for' ? [constantOf(stmt.begin), constantOf(stmt.end)] : [];
    if (stmt.kind !== 'for' || first === undefined || last === undefined || !selects(stmt, last - first))
      return mapChildren(stmt, run);
    return block(
      Array.from({ length: last - first }, (_, i) =>
        run(specialise(stmt.body, new Map([[stmt.variable, int(first + i)]]))),
      ),
    );
  };
  return { name, run };
}

/** Removes the loops that run once or never, as most loops of a stage inside another do. */
export const removeSingleIterations: Pass = unrolling('trim', (_, length) => length <= 1);

export const unrollLoops: Pass = unrolling(
  'unroll',
  ({ mode }, length) => mode === 'unrolled' || (length <= 1 && mode === 'serial'),
);
