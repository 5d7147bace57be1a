import { simplify } from '../../ir/arith/simplify.ts';
import { allOf, constantOf, int, select } from '../../ir/construct.ts';
import { bytesOf, elementCount } from '../../ir/dtype.ts';
import type { Axis, Expr } from '../../ir/expr.ts';
import type { Kernel } from '../../ir/program.ts';
import { extentsOf, staticShape, volume } from '../../ir/shape.ts';
import { type Allocate, type Buffer, guarded, type Stmt } from '../../ir/stmt.ts';
import { canFault, isSizeOnly } from '../../ir/traverse.ts';
import { childrenOf, exprsOf, readsOf, writesOf } from '../../ir/traverse-stmt.ts';
import type { WasmFunction } from './abi.ts';

const SCRATCH_ALIGNMENT = 64;
const MAX_REGISTER_ELEMENTS = 256;

/** The outermost parallel loops of a nest, and what one point of them does. */
export function tasksOf(nest: Stmt): { axes: Axis[]; body: Stmt } {
  const axes: Axis[] = [];
  const conditions: Expr[] = [];
  let body = nest;
  for (;;) {
    const inner = body.kind === 'if' && body.body.kind === 'for' ? body.body : body;
    if (inner.kind !== 'for' || inner.mode !== 'parallel') return { axes, body: guarded(allOf(conditions), body) };
    if (body.kind === 'if') conditions.push(body.condition);
    axes.push(inner.variable);
    body = inner.body;
  }
}

/** Whether a buffer is small, indexed by constants and used by one function, so that it can be held in locals. */
function fitsRegisters({ buffer, body }: Allocate): boolean {
  const size = elementCount(staticShape(buffer.shape) ?? [Infinity]);
  const isKnown = (index: Expr): boolean =>
    positionsOf(index)?.every((position) => position >= 0 && position < size) ?? false;
  const isInOtherFunction = (stmt: Stmt): boolean =>
    stmt.kind === 'block' && stmt.isOutlined
      ? indicesInto(buffer, stmt).length > 0
      : childrenOf(stmt).some(isInOtherFunction);
  return (
    buffer.scope === 'local' &&
    size <= MAX_REGISTER_ELEMENTS &&
    indicesInto(buffer, body).every(isKnown) &&
    !isInOtherFunction(body)
  );
}

/** The element that each lane of an index stands for, if they are all known. */
export function positionsOf(index: Expr): number[] | undefined {
  const [base, stride] =
    index.kind === 'ramp' ? [constantOf(index.base), constantOf(index.stride)] : [constantOf(index), 0];
  return base === undefined || stride === undefined
    ? undefined
    : Array.from({ length: index.lanes }, (_, lane) => base + lane * stride);
}

export const indicesInto = (buffer: Buffer, body: Stmt): Expr[] =>
  [...readsOf(body), ...writesOf(body)].flatMap((access) => (access.buffer === buffer ? access.indices : []));

/** How a kernel is called and where its own buffers lie. All variants of its code share this. */
export interface Signature extends WasmFunction {
  /** The offset in a thread's scratch of each allocation that is not held in locals. */
  readonly offsets: ReadonlyMap<Allocate, Expr>;
}

export function signatureOf({ name, body }: Kernel, position: number): Signature {
  const offsets = new Map<Allocate, Expr>();
  // The record of a fault comes first.
  const start = int(exprsOf(body).some(canFault) ? SCRATCH_ALIGNMENT : 0);
  let scratchBytes = start;
  const place = (stmt: Stmt, offset: Expr): void => {
    let end = offset;
    if (stmt.kind === 'allocate' && !fitsRegisters(stmt)) {
      const bytes = volume(stmt.buffer.shape).mul(bytesOf(stmt.buffer.dtype));
      offsets.set(stmt, offset);
      end = simplify(offset.add(bytes.ceilDiv(SCRATCH_ALIGNMENT).mul(SCRATCH_ALIGNMENT)));
      scratchBytes = simplify(scratchBytes.max(end));
    }
    for (const child of childrenOf(stmt)) place(child, end);
  };
  place(body, start);
  const all = volume(extentsOf(tasksOf(body).axes));
  // A kernel that is not for these sizes wakes no thread.
  const isGuarded = body.kind === 'if' && body.condition.lanes === 1 && isSizeOnly(body.condition);
  const tasks = isGuarded ? select(body.condition, all, int(0)) : all;
  return { exportName: `${position}.${name}`, tasks, scratchBytes, offsets };
}
