import { proves, simplify } from '../../../ir/arith/simplify.ts';
import { constantOf, isConstant, load } from '../../../ir/construct.ts';
import { isHalf } from '../../../ir/dtype.ts';
import type { Expr, Load, Ramp } from '../../../ir/expr.ts';
import { flatIndex, unflatten } from '../../../ir/shape.ts';
import {
  type AllReduce,
  type Buffer,
  type For,
  type GpuAxis,
  type If,
  isGpuAxis,
  type Stmt,
  type Store,
  type Write,
} from '../../../ir/stmt.ts';
import { readsOf, writesOf } from '../../../ir/traverse-stmt.ts';
import { productStep } from '../../../schedule/accumulation.ts';
import { exchangesOf } from '../../gpu/all-reduce.ts';
import { atom, type Code, within } from '../../gpu/emit/code.ts';
import type { Evaluation } from '../../gpu/emit/evaluation.ts';
import { braces, indent } from '../../gpu/emit/lines.ts';
import { type Identifiers, loopName, positionName } from '../../gpu/emit/names.ts';
import { type Launch, launchOf } from '../../gpu/launch.ts';
import { WEBGPU } from '../device.ts';
import { Reductions } from './reductions.ts';
import type { Storage } from './storage.ts';
import { typeName } from './types.ts';
import { evaluation, type Surroundings } from './values.ts';

export const arrayType = ({ dtype, shape }: Buffer): string =>
  shape.reduceRight((element, extent) => `array<${element}, ${isConstant(extent, 0) ? 1 : extent}>`, typeName(dtype));

/** The indices of one lane of a vector. Lanes follow each other in memory, so in an array of arrays they may run on into the next row. */
function laneOf({ scope, shape }: Buffer, indices: readonly Expr[], lane: number): Expr[] {
  const last = indices.length - 1;
  const own = indices.map((index) =>
    index.kind === 'ramp' ? (lane === 0 ? index.base : simplify(index.base.add(lane))) : index,
  );
  if (scope === 'global' || last === 0 || lane === 0 || proves(own[last].lt(shape[last]))) return own;
  return unflatten(flatIndex(own, shape), shape).map((index) => simplify(index));
}

/** WGSL refuses a literal index that is out of range, even where no thread reaches it. */
function inRange({ scope, shape }: Buffer, indices: readonly Expr[], codes: readonly Code[]): Code[] {
  return codes.map((code, i) => {
    const known = constantOf(indices[i]);
    const extent = scope === 'global' ? Infinity : (constantOf(shape[i]) as number);
    return known !== undefined && (known < 0 || known >= extent) ? atom('0') : code;
  });
}

/** Writes the statements of one kernel as WGSL. Its shared buffers have their names already. */
export class StatementWriter {
  readonly reductions: Reductions;
  readonly #surroundings: Surroundings;
  readonly #names: Identifiers;
  readonly #storage: Storage;
  readonly #launch: Launch;
  readonly #barrier: readonly string[];

  constructor(nest: Stmt, storage: Storage, surroundings: Omit<Surroundings, 'element'>) {
    const element = ({ source, indices }: Load, codes: readonly Code[]): Code =>
      this.#element(source as Buffer, indices, codes);
    this.#surroundings = { ...surroundings, element };
    this.#names = surroundings.names;
    this.#storage = storage;
    this.#launch = launchOf(nest);
    this.reductions = new Reductions(this.#surroundings, this.#launch.threads);
    // Threads may pass values through a global buffer that the kernel writes and also reads, or writes twice.
    const written = writesOf(nest).flatMap(({ buffer }) => (buffer.scope === 'global' ? [buffer] : []));
    const sharesGlobals =
      new Set(written).size < written.length || readsOf(nest).some(({ buffer }) => written.includes(buffer));
    this.#barrier =
      this.#launch.threads > 1 ? [...(sharesGlobals ? ['storageBarrier();'] : []), 'workgroupBarrier();'] : [];
  }

  write(stmt: Stmt): string[] {
    switch (stmt.kind) {
      case 'for':
        return isGpuAxis(stmt.mode) ? this.#boundLoop(stmt, stmt.mode) : this.#loop(stmt);
      case 'store':
        return stmt.writes[0].value.lanes > 1 ? this.#copy(stmt.writes[0]) : this.#store(stmt);
      case 'if':
        return this.#branch(stmt);
      case 'block':
        return stmt.statements.flatMap((part) => this.write(part));
      case 'allocate': {
        const { buffer, body } = stmt;
        if (buffer.scope === 'shared') return this.write(body);
        return [`var ${this.#names.declare(buffer)}: ${arrayType(buffer)};`, ...this.write(body)];
      }
      case 'barrier':
        return [...this.#barrier];
      case 'allReduce':
        return this.#allReduce(stmt);
    }
  }

  #evaluate(exprs: readonly Expr[]): Evaluation {
    return evaluation(exprs, this.#surroundings);
  }

  #element(buffer: Buffer, indices: readonly Expr[], codes: readonly Code[]): Code {
    const legal = inRange(buffer, indices, codes);
    if (buffer.scope === 'global') return this.#storage.load(buffer, legal[0]);
    return atom(this.#names.of(buffer) + legal.map(({ text }) => `[${text}]`).join(''));
  }

  #assignment(buffer: Buffer, indices: readonly Expr[], codes: readonly Code[], value: string): string {
    if (buffer.scope === 'global') return this.#storage.store(buffer, inRange(buffer, indices, codes)[0], value);
    return `${this.#element(buffer, indices, codes).text} = ${value};`;
  }

  #branch({ condition, body }: If): string[] {
    const { lines, results } = this.#evaluate([condition]);
    const [head, chosen] = [`if (${results[0].text})`, this.#names.scope(() => this.write(body))];
    const isShort = chosen.length === 1 && head.length + chosen[0].length < 100;
    return [...lines, ...(isShort ? [`${head} { ${chosen[0]} }`] : braces(head, chosen))];
  }

  #loop({ variable, begin, end, body }: For): string[] {
    const { lines, results } = this.#evaluate([begin, end]);
    // A bound that is data is loaded once.
    const held = end.touchesMemory ? this.#names.temporary() : undefined;
    return this.#names.scope(() => {
      const name = this.#names.declare(variable, loopName(variable.name));
      const head = `for (var ${name} = ${results[0].text}; ${name} < ${held ?? within(results[1], 2)}; ${name}++) {`;
      return [...lines, ...(held ? [`let ${held} = ${results[1].text};`] : []), head, ...indent(this.write(body)), '}'];
    });
  }

  #boundLoop({ variable, begin, end, body }: For, axis: GpuAxis): string[] {
    this.#names.alias(variable, positionName(axis));
    let inner = body;
    if (end !== variable.extent) inner = { kind: 'if', condition: variable.lt(end), body: inner };
    if (!isConstant(begin, 0)) inner = { kind: 'if', condition: variable.ge(begin), body: inner };
    return this.write(inner);
  }

  #store({ writes }: Store): string[] {
    // A store to memory rounds to 16 bits by itself.
    const values = writes.map(({ buffer, value }) =>
      buffer.scope === 'global' && isHalf(value.dtype) && value.kind === 'cast' && value.a.dtype === 'float32'
        ? value.a
        : value,
    );
    const fused = new Map(writes.map((write) => [write.value, productStep(write)]));
    const { lines, results } = evaluation(
      [...values, ...writes.flatMap(({ indices }) => indices)],
      this.#surroundings,
      fused,
    );
    const held: string[] = [];
    // A later value or index may read what an earlier write replaces.
    const codes = results.map((code, i) => {
      if (
        writes.length === 1 ||
        (i >= writes.length && !writes.some(({ indices }) => indices.some((index) => index.touchesMemory)))
      )
        return code;
      const name = this.#names.temporary();
      held.push(`let ${name} = ${code.text};`);
      return atom(name);
    });
    const subscripts = codes.splice(writes.length);
    const assignments = writes.map(({ buffer, indices }, i) =>
      this.#assignment(buffer, indices, subscripts.splice(0, indices.length), codes[i].text),
    );
    return [...lines, ...held, ...assignments];
  }

  /** A vector moves in whole words at an end that is in global memory, and otherwise lane by lane. */
  #copy({ buffer, indices, value }: Write): string[] {
    const { source, indices: from, lanes } = value as Load;
    const all = Array.from({ length: lanes }, (_, lane) => lane);
    const [loadsWords, storesWords] = [source as Buffer, buffer].map(
      (end) => end.scope === 'global' && this.#storage.movesWords(end, lanes),
    );
    const position = ([vector]: readonly Expr[]): Expr[] => [simplify((vector as Ramp).base.floorDiv(lanes))];
    const sources = loadsWords ? position(from) : all.map((lane) => load(source, laneOf(source as Buffer, from, lane)));
    const targets = storesWords ? [position(indices)] : all.map((lane) => laneOf(buffer, indices, lane));
    const { lines, results } = this.#evaluate([...sources, ...targets.flat()]);
    const [read, subscripts] = [results.slice(0, sources.length), results.slice(sources.length)];
    const vector =
      loadsWords &&
      this.#storage.loadVector(
        source as Buffer,
        inRange(source as Buffer, sources, read)[0].text,
        lanes,
        this.#names.temporary(),
      );
    const values = vector ? vector.values : read;
    const stores = storesWords
      ? this.#storage.storeVector(buffer, inRange(buffer, targets[0], subscripts)[0].text, values)
      : targets.map((target, lane) =>
          this.#assignment(buffer, target, subscripts.splice(0, target.length), values[lane].text),
        );
    return [...lines, ...(vector ? [vector.line] : []), ...stores];
  }

  #allReduce(stmt: AllReduce): string[] {
    const exchanges = exchangesOf(stmt, this.#launch, WEBGPU.warp);
    if (exchanges.length === 0) return [];
    const { lines, results } = this.#evaluate(stmt.buffers.map((buffer) => load(buffer, stmt.indices)));
    const elements = results.map(({ text }) => text);
    const total = this.reductions.reduce(stmt.reducer, exchanges, elements);
    if (elements.length === 1) return [...lines, `${elements[0]} = ${total};`];
    const name = this.#names.temporary();
    return [...lines, `let ${name} = ${total};`, ...elements.map((element, i) => `${element} = ${name}.v${i};`)];
  }
}
