import { constantOf, int, load } from '../../../ir/construct.ts';
import { quote, TopiError } from '../../../ir/errors.ts';
import type { Axis, Expr } from '../../../ir/expr.ts';
import { extentsOf } from '../../../ir/shape.ts';
import { simplify } from '../../../ir/simplify.ts';
import {
  allocate,
  type Buffer,
  block,
  type For,
  guarded,
  isGpuAxis,
  makeBuffer,
  NOTHING,
  type Stmt,
  store,
} from '../../../ir/stmt.ts';
import { bind, loadRewriter } from '../../../ir/traverse.ts';
import {
  childrenOf,
  mapChildren,
  mapExprs,
  mapStatements,
  readsOf,
  specialise,
  statementsOf,
  writesOf,
} from '../../../ir/traverse-stmt.ts';
import type { Pass } from '../../../schedule/pass.ts';

/** The most elements that a thread holds in registers on their way to shared memory. */
const MAX_IN_FLIGHT = 32;

const isSequential = (stmt: Stmt): stmt is For =>
  stmt.kind === 'for' && (stmt.mode === 'serial' || stmt.mode === 'unrolled');

/** The doubled buffers that are allocated in `stmt`, but not inside a sequential loop of it. */
function doubledIn(stmt: Stmt): Buffer[] {
  if (isSequential(stmt)) return [];
  const own = stmt.kind === 'allocate' && stmt.buffer.doubled ? [stmt.buffer] : [];
  return [...own, ...childrenOf(stmt).flatMap(doubledIn)];
}

/** `stmt` with only the writes that pass `keeps`, and without the allocations of `hoisted`. */
function only(stmt: Stmt, keeps: (buffer: Buffer) => boolean, hoisted: readonly Buffer[]): Stmt {
  return mapStatements(stmt, (inner) => {
    if (inner.kind === 'allocate') return hoisted.includes(inner.buffer) || !keeps(inner.buffer) ? inner.body : inner;
    const isWrite = inner.kind === 'store' || inner.kind === 'allReduce';
    return isWrite && !writesOf(inner).some(({ buffer }) => keeps(buffer)) ? NOTHING : inner;
  });
}

/** Redirects every access to a key of `doubles` to one half of its value. */
function inHalf(stmt: Stmt, doubles: ReadonlyMap<Buffer, Buffer>, half: Expr): Stmt {
  const reads = loadRewriter(({ source }, indices) => {
    const double = doubles.get(source as Buffer);
    return double && load(double, [half, ...indices]);
  });
  return mapStatements(mapExprs(stmt, reads), (inner) => {
    if (inner.kind !== 'store') return inner;
    return store(
      inner.writes.map((write) => {
        const double = doubles.get(write.buffer);
        return double ? { ...write, buffer: double, indices: [half, ...write.indices] } : write;
      }),
    );
  });
}

/**
 * Cuts a copy in two, around registers. A thread stalls when it uses a load, not when it issues one, so what stands
 * between the two halves hides the wait.
 */
function inFlight(fill: Stmt): { registers: Buffer[]; issue: Stmt; land: Stmt } {
  const statements = statementsOf(fill);
  const stores = statements.filter((stmt) => stmt.kind === 'store');
  const axes: Axis[] = statements.flatMap((stmt) =>
    stmt.kind === 'for' && !isGpuAxis(stmt.mode) ? [stmt.variable] : [],
  );
  const count = axes.reduce((total, { extent }) => total * (constantOf(extent) ?? Infinity), 1);
  const isCopy =
    stores.length === 1 && stores[0].writes.length === 1 && statements.every(({ kind }) => kind !== 'allocate');
  if (!isCopy || count > MAX_IN_FLIGHT) return { registers: [], issue: fill, land: NOTHING };
  const [write] = stores[0].writes;
  const held = makeBuffer(`${write.buffer.name}.next`, write.buffer.dtype, extentsOf(axes), 'local');
  const writing = (replacement: typeof write): Stmt =>
    mapStatements(fill, (stmt) =>
      stmt.kind === 'store' ? store([replacement]) : isSequential(stmt) ? { ...stmt, mode: 'unrolled' } : stmt,
    );
  return {
    registers: [held],
    issue: writing({ buffer: held, indices: axes, value: write.value }),
    land: writing({ ...write, value: load(held, axes) }),
  };
}

function pipeline(loop: For, buffers: readonly Buffer[]): Stmt {
  const { variable, begin, end, body } = loop;
  const rest = only(body, (buffer) => !buffers.includes(buffer), buffers);
  const fills = buffers.map((buffer) => only(body, (written) => written === buffer, buffers));
  const changing = new Set(writesOf(body).map(({ buffer }) => buffer));
  fills.forEach((fill, i) => {
    const needed = readsOf(fill).find(({ buffer }) => buffer !== buffers[i] && changing.has(buffer));
    if (!needed) return;
    throw new TopiError(
      'schedule',
      `cannot double-buffer stage ${quote(buffers[i].name)}: it reads ${quote(needed.buffer.name)}, which is computed ` +
        `inside the same loop over ${quote(variable.name)}; inline that stage or compute it further out`,
    );
  });
  const doubles = new Map(
    buffers.map((buffer): [Buffer, Buffer] => [
      buffer,
      {
        ...makeBuffer(buffer.name, buffer.dtype, [int(2), ...buffer.shape], buffer.scope),
        doubled: true,
        hasHalves: true,
      },
    ]),
  );
  const fillFor = (fill: Stmt, step: Expr): Stmt =>
    inHalf(specialise(fill, bind([variable], [step])), doubles, simplify(step.floorMod(2)));
  const next = variable.add(1);
  const ifMore = (parts: readonly Stmt[]): Stmt => guarded(simplify(next.lt(end)), block(parts));
  const ahead = fills.map((fill) => inFlight(fillFor(fill, next)));
  const steady = block([
    ifMore(ahead.map(({ issue }) => issue)),
    inHalf(rest, doubles, simplify(variable.floorMod(2))),
    ifMore(ahead.map(({ land }) => land)),
  ]);
  const first = guarded(simplify(begin.lt(end)), block(fills.map((fill) => fillFor(fill, begin))));
  const registers = ahead.flatMap((fill) => fill.registers);
  return allocate([...doubles.values(), ...registers], block([first, { ...loop, body: steady }]));
}

function doubleIn(stmt: Stmt): Stmt {
  // Found before the loops inside are changed, which leaves their own buffers out here.
  const buffers = isSequential(stmt) ? doubledIn(stmt.body) : [];
  const inner = mapChildren(stmt, doubleIn);
  return inner.kind === 'for' && buffers.length > 0 ? pipeline(inner, buffers) : inner;
}

/**
 * Gives each doubled buffer two halves, and fills one for the next iteration while the other is used. One that is not
 * inside a sequential loop has no next iteration, and stays as it is.
 */
export const doubleBuffer: Pass = { name: 'double-buffer', run: doubleIn };
