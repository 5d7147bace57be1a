import { isConstant, load } from '../../../ir/construct.ts';
import { bytesOf } from '../../../ir/dtype.ts';
import { type Expr, type Fault, type Load, Value, type Var } from '../../../ir/expr.ts';
import {
  type Allocate,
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
import { loadsOf, postOrder, rewriter } from '../../../ir/traverse.ts';
import { exprsOf, mapExprs, readsAny, statementsOf, writesOf } from '../../../ir/traverse-stmt.ts';
import { productStep } from '../../../schedule/accumulation.ts';
import { exchangesOf } from '../../gpu/all-reduce.ts';
import { type Evaluation, isLazy } from '../../gpu/emit/evaluation.ts';
import { braces, indent } from '../../gpu/emit/lines.ts';
import { loopName, positionName } from '../../gpu/emit/names.ts';
import { type Launch, launchOf, TILE_ALIGNMENT, VECTOR_BYTES } from '../../gpu/launch.ts';
import { CUDA } from '../device.ts';
import { ACCUMULATOR_TYPE, IntrinsicWriter } from './intrinsics.ts';
import type { Names } from './names.ts';
import { divisorOf, typeName } from './operations.ts';
import type { Helper } from './prelude.ts';
import { type DynamicShared, dynamicSharedOf } from './shared-memory.ts';
import { evaluation, type Surroundings } from './values.ts';

const firstLane = (index: Expr): Expr => (index.kind === 'ramp' ? index.base : index);

/** The helper that makes `write`, if it is a copy that needs one. */
function copierFor({ buffer, value }: Write): Helper | undefined {
  if (value.kind !== 'load') return undefined;
  const isFetch =
    (value.source as Buffer).scope === 'global' && value.lanes * bytesOf(value.dtype) >= CUDA.asyncCopyBytes;
  return buffer.isAsynchronous && isFetch ? 'copy_async' : value.lanes > 1 ? 'copy_vector' : undefined;
}

/** Writes the statements of one kernel as C. */
export class StatementWriter implements Surroundings {
  readonly #names: Names;
  readonly #launch: Launch;
  readonly #divisors: ReadonlyMap<Expr, string>;
  readonly faultCode: (fault: Fault) => number;
  readonly #intrinsics: IntrinsicWriter;
  readonly dynamicShared: DynamicShared;
  /** The identifiers that the statements have mentioned. */
  readonly used = new Set<string>();

  /** `divisors` has the name of each `Divisor` parameter. */
  constructor(nest: Stmt, names: Names, divisors: ReadonlyMap<Expr, string>, faultCode: (fault: Fault) => number) {
    this.#divisors = divisors;
    this.#names = names;
    this.#launch = launchOf(nest);
    this.dynamicShared = dynamicSharedOf(nest);
    this.#intrinsics = new IntrinsicWriter(nest, this.#launch, {
      names,
      evaluate: (exprs) => this.#evaluate(exprs),
      writeLoop: (loop, body) => this.#loop(loop, body),
    });
    this.faultCode = faultCode;
  }

  nameOf(named: Var | Load['source']): string {
    const name = this.#names.of(named);
    this.used.add(name);
    return name;
  }

  divisorName(division: Expr): string | undefined {
    const divisor = divisorOf(division);
    return divisor && this.#divisors.get(divisor);
  }

  temporary(): string {
    return this.#names.temporary();
  }

  #evaluate(exprs: readonly Expr[]): Evaluation {
    return evaluation(exprs, this);
  }

  #scoped(stmt: Stmt): string[] {
    return this.#names.scope(() => this.write(stmt));
  }

  write(stmt: Stmt): string[] {
    switch (stmt.kind) {
      case 'for':
        return isGpuAxis(stmt.mode)
          ? this.#boundLoop(stmt, stmt.mode)
          : (this.#intrinsics.replace(stmt) ?? this.#plainLoop(stmt));
      case 'store':
        return this.#store(stmt);
      case 'if':
        return this.#branch(stmt);
      case 'block':
        return this.#sequence(stmt.statements);
      case 'allocate':
        return this.#allocation(stmt);
      case 'barrier':
        if (stmt.pending === undefined) return ['__syncthreads();'];
        return ['__pipeline_commit();', `__pipeline_wait_prior(${stmt.pending});`, '__syncthreads();'];
      case 'allReduce':
        return this.#allReduce(stmt);
    }
  }

  #sequence(statements: readonly Stmt[]): string[] {
    const parts: string[][] = [];
    for (let i = 0; i < statements.length; i++) {
      const [stmt, next] = [statements[i], statements[i + 1]];
      const isPair = stmt.kind === 'if' && next?.kind === 'if' && next.condition === stmt.condition.not();
      if (isPair && !stmt.condition.touchesMemory) {
        parts.push(this.#branch(stmt, next.body));
        i++;
      } else parts.push(this.write(stmt));
    }
    return parts.flat();
  }

  #branch({ condition, body }: If, otherwise?: Stmt): string[] {
    const { lines, results } = this.#evaluate([condition]);
    const head = `if (${results[0].text})`;
    const chosen = this.#scoped(body);
    if (otherwise) return [...lines, `${head} {`, ...indent(chosen), ...braces('} else', this.#scoped(otherwise))];
    const isShort = chosen.length === 1 && body.kind === 'store' && head.length + chosen[0].length < 100;
    return [...lines, ...(isShort ? [`${head} ${chosen[0]}`] : braces(head, chosen))];
  }

  #loop({ variable, begin, end, mode }: For, body: () => string[]): string[] {
    const { lines, results } = this.#evaluate([begin, end]);
    const limit = results[1].precedence > 3 ? results[1].text : `(${results[1].text})`;
    const unrolls = (mode === 'unrolled' || mode === 'vectorized') && begin.kind === 'const' && end.kind === 'const';
    return this.#names.scope(() => {
      const name = this.#names.declare(variable, loopName(variable.name));
      const head = `for (int ${name} = ${results[0].text}; ${name} < ${limit}; ${name}++)`;
      return [...lines, ...(unrolls ? ['#pragma unroll'] : []), ...braces(head, body())];
    });
  }

  /** nvcc would load a bound that is data again for each test on it in the body, so those loads get names. */
  #plainLoop(loop: For): string[] {
    const { begin, end, body } = loop;
    const isData = begin.touchesMemory || end.touchesMemory;
    const [again, written] = isData ? [loadsOf(exprsOf(body)), writesOf(body).map(({ buffer }) => buffer)] : [[], []];
    const retested = postOrder([begin, end], (expr) => (isLazy(expr) ? [expr.condition] : expr.operands)).filter(
      (expr) => expr.kind === 'load' && again.includes(expr) && !readsAny(expr, new Set(written)),
    );
    if (retested.length === 0) return this.#loop(loop, () => this.write(body));
    const { lines, results } = this.#evaluate(retested);
    const held = new Map(retested.map((expr) => [expr, new Value('bound', expr.dtype)]));
    const declarations = [...held.values()].map(
      (value, i) => `const ${typeName(value.dtype)} ${this.#names.declare(value)} = ${results[i].text};`,
    );
    const named = mapExprs(loop, rewriter({ before: (expr) => held.get(expr) })) as For;
    return [...lines, ...declarations, ...this.#loop(named, () => this.write(named.body))];
  }

  #boundLoop({ variable, begin, end, body }: For, axis: GpuAxis): string[] {
    this.#names.alias(variable, positionName(axis));
    let inner = body;
    if (end !== variable.extent) inner = { kind: 'if', condition: variable.lt(end), body: inner };
    if (!isConstant(begin, 0)) inner = { kind: 'if', condition: variable.ge(begin), body: inner };
    return this.write(inner);
  }

  #store({ writes }: Store): string[] {
    const [{ buffer, indices, value }] = writes;
    for (const write of writes) this.#intrinsics.checkPlain(write);
    const copier = writes.length === 1 && copierFor(writes[0]);
    if (copier && value.kind === 'load') {
      const ends = [load(buffer, indices.map(firstLane)), load(value.source, value.indices.map(firstLane))];
      const { lines, results } = this.#evaluate(ends);
      return [...lines, `${copier}<${value.lanes}>(&${results[0].text}, &${results[1].text});`];
    }
    const values = writes.map((write) => write.value);
    const fused = new Map(writes.map((write) => [write.value, productStep(write)]));
    const { lines, results } = evaluation([...values, ...writes.flatMap((write) => write.indices)], this, fused);
    const texts = results.map(({ text }) => text);
    const held: string[] = [];
    // A later value may read what an earlier write replaces.
    const read = new Set(loadsOf(values.slice(1)).map(({ source }) => source));
    if (writes.some((write) => read.has(write.buffer))) {
      values.forEach(({ dtype }, i) => {
        const isReplaced = writes.some((write) => this.nameOf(write.buffer) === texts[i]);
        if (/^\w+$/.test(texts[i]) && !isReplaced) return;
        const name = this.temporary();
        held.push(`const ${typeName(dtype)} ${name} = ${texts[i]};`);
        texts[i] = name;
      });
    }
    const subscripts = texts.splice(writes.length).map((text) => `[${text}]`);
    const assignments = writes.map((write, i) => {
      const target = this.nameOf(write.buffer) + subscripts.splice(0, write.indices.length).join('');
      return `${target} = ${texts[i]};`;
    });
    return [...lines, ...held, ...assignments];
  }

  #allocation({ buffer, body, inside }: Allocate): string[] {
    const name = this.#names.declare(buffer);
    const { fragments } = this.#intrinsics;
    const extents = buffer.shape.map((extent) => `[${isConstant(extent, 0) ? 1 : extent}]`);
    if (fragments.has(buffer))
      return [`${ACCUMULATOR_TYPE} ${name}${extents.slice(0, -2).join('')};`, ...this.write(body)];
    const offset = inside?.offset ?? this.dynamicShared.offsets.get(buffer);
    if (offset !== undefined) {
      const address = `${inside ? `reinterpret_cast<char *>(&${this.nameOf(inside.host)})` : 'dynamic_shared()'} + ${offset}`;
      return [
        `auto &${name} = *reinterpret_cast<${typeName(buffer.dtype)}(*)${extents.join('')}>(${address});`,
        ...this.write(body),
      ];
    }
    const stores = statementsOf(body).filter((stmt) => stmt.kind === 'store');
    const reads = loadsOf(exprsOf(body)).filter(({ source }) => source === buffer);
    const isVectored = [...reads, ...stores.flatMap(({ writes }) => writes.filter((w) => w.buffer === buffer))].some(
      ({ indices }) => indices.some((index) => index.lanes > 1),
    );
    const qualifiers = [
      reads.length === 0 ? '[[maybe_unused]] ' : '',
      buffer.scope === 'shared' ? '__shared__ ' : '',
      // nvcc merges neighbouring accesses to an array that it knows to be aligned.
      isVectored || buffer.scope === 'shared'
        ? `__align__(${fragments.size > 0 && buffer.scope === 'shared' ? TILE_ALIGNMENT : VECTOR_BYTES}) `
        : '',
    ];
    return [`${qualifiers.join('')}${typeName(buffer.dtype)} ${name}${extents.join('')};`, ...this.write(body)];
  }

  #allReduce(stmt: AllReduce): string[] {
    const { reducer, buffers, indices } = stmt;
    const exchanges = exchangesOf(stmt, this.#launch, CUDA.warp);
    if (exchanges.length === 0) return [];
    const isTuple = buffers.length > 1;
    const write = (): string[] => {
      const { lines, results } = this.#evaluate(buffers.map((buffer) => load(buffer, indices)));
      const elements = results.map(({ text }) => text);
      const type = isTuple ? 'Tuple' : typeName(buffers[0].dtype);
      const value = isTuple ? this.#names.fresh('tuple') : elements[0];
      const combine = this.#names.scope(() => {
        const operands = [reducer.left, reducer.right].map((fields, side) => {
          const name = this.#names.fresh('ab'[side]);
          for (const [i, field] of fields.entries()) this.#names.alias(field, isTuple ? `${name}.v${i}` : name);
          return `${type} ${name}`;
        });
        const combined = this.#evaluate(reducer.combined);
        const result = combined.results.map(({ text }) => text).join(', ');
        const body = [...combined.lines, `return ${isTuple ? `Tuple{${result}}` : result};`];
        const head = `[](${operands.join(', ')})`;
        return body.length === 1 ? `${head} { ${body[0]} }` : braces(head, body).join('\n');
      });
      const calls = exchanges.flatMap(({ helper, count, stride }) =>
        `${value} = ${helper}<${count}, ${stride}, ${this.#launch.threads}>(${value}, ${combine});`.split('\n'),
      );
      if (!isTuple) return [...lines, ...calls];
      const fields = buffers.map(({ dtype }, i) => `${typeName(dtype)} v${i};`).join(' ');
      const unpack = elements.map((element, i) => `${element} = ${value}.v${i};`);
      return [...lines, `struct Tuple { ${fields} } ${value} = {${elements.join(', ')}};`, ...calls, ...unpack];
    };
    return isTuple ? braces('', this.#names.scope(write)) : write();
  }
}
