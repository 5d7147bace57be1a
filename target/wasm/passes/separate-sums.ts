import { allocate, type Buffer, type Stmt, store } from '../../../ir/stmt.ts';
import { mapStatements, readsOf, statementsOf, writesOf } from '../../../ir/traverse-stmt.ts';

/** A reduction's statements, and the accumulators that hold its results. */
export interface Accumulation {
  readonly accumulators: readonly Buffer[];
  readonly reduction: readonly Stmt[];
}

/** `stmt` with only the write at `position` of each tuple, and the buffers that those need. */
const onlyWrite = (stmt: Stmt, position: number): Stmt =>
  mapStatements(stmt, (inner) => {
    if (inner.kind === 'store') return store([inner.writes[position]]);
    if (inner.kind !== 'allocate') return inner;
    return allocate(
      writesOf(inner.body).some(({ buffer }) => buffer === inner.buffer) ? [inner.buffer] : [],
      inner.body,
    );
  });

/** A reduction of a tuple as one for each of its elements, if none needs another. This is loop fission. */
export function separateSums({ accumulators, reduction }: Accumulation): Accumulation[] | undefined {
  const stores = reduction.flatMap((stmt) => statementsOf(stmt)).filter((stmt) => stmt.kind === 'store');
  if (stores.some(({ writes }) => writes.length !== accumulators.length)) return undefined;
  const parts = accumulators.map((buffer, i) => ({
    accumulators: [buffer],
    reduction: reduction.map((stmt) => onlyWrite(stmt, i)),
  }));
  const writerOf = new Map(stores.flatMap(({ writes }) => writes.map(({ buffer }, i) => [buffer, i])));
  const isOwn = ({ accumulators: [own], reduction }: Accumulation, i: number): boolean =>
    writerOf.get(own) === i && reduction.flatMap(readsOf).every(({ buffer }) => (writerOf.get(buffer) ?? i) === i);
  return parts.every(isOwn) ? parts : undefined;
}
