import { estimateBytes } from '../../../ir/estimate.ts';
import { staticBytes } from '../../../ir/shape.ts';
import type { Buffer } from '../../../ir/stmt.ts';
import { BINDING_BYTES, type BindingInfo } from '../../../runtime/manifest.ts';
import { quote, TopiError } from '../../../support/errors.ts';

const piecesOf = (buffer: Buffer): number => Math.max(1, Math.ceil((staticBytes(buffer) ?? 0) / BINDING_BYTES));

/**
 * Fits a kernel's buffers into `available` bindings. One that is too large takes several. If they are too many, the smallest
 * share two pools: one for those that are only read, and one for those that are written.
 */
export function planBindings(
  params: readonly Buffer[],
  written: ReadonlySet<Buffer>,
  available: number,
): BindingInfo[] {
  const access = (buffer: Buffer): Pick<BindingInfo, 'writes'> => (written.has(buffer) ? { writes: true } : {});
  const pools: Buffer[][] = [[], []];
  const own = new Set(params);
  const count = (): number =>
    [...own].reduce((sum, buffer) => sum + piecesOf(buffer), 0) + pools.filter(({ length }) => length > 0).length;
  for (const buffer of params.toSorted((a, b) => estimateBytes(a) - estimateBytes(b))) {
    if (count() <= available) break;
    if (piecesOf(buffer) > 1) {
      const cause = `${quote(buffer.name)} and the other tensors of its kernel need ${count()} bindings of 128 MiB`;
      throw new TopiError('limit', `${cause}, and WebGPU gives a kernel ${available}`);
    }
    own.delete(buffer);
    pools[Number(written.has(buffer))].push(buffer);
  }
  return [
    ...[...own].flatMap((buffer) => {
      const whole = { param: params.indexOf(buffer), ...access(buffer) };
      return piecesOf(buffer) === 1
        ? [whole]
        : Array.from({ length: piecesOf(buffer) }, (_, piece) => ({ ...whole, piece }));
    }),
    ...pools.flatMap((pool) =>
      pool.length > 0 ? [{ pool: pool.map((buffer) => params.indexOf(buffer)), ...access(pool[0]) }] : [],
    ),
  ];
}
