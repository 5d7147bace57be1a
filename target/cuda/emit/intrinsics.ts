import { polynomialOf, simplify } from '../../../ir/arith/simplify.ts';
import { allOf, conjuncts, load } from '../../../ir/construct.ts';
import { bytesOf, type DType } from '../../../ir/dtype.ts';
import type { Axis, Expr, Load } from '../../../ir/expr.ts';
import type { CudaImplementation, Intrinsic } from '../../../ir/intrinsic.ts';
import { flatIndex } from '../../../ir/shape.ts';
import { type Buffer, type For, type Stmt, threadIndex, type Write } from '../../../ir/stmt.ts';
import { loadsOf, usesAny } from '../../../ir/traverse.ts';
import { exprsOf, statementsOf } from '../../../ir/traverse-stmt.ts';
import { type Tile, tileOf, tilesOf } from '../../../schedule/analysis/match-intrinsic.ts';
import { TENSOR_CORE_TILE } from '../../../schedule/intrinsics.ts';
import type { Evaluation } from '../../gpu/emit/evaluation.ts';
import { braces, commentText } from '../../gpu/emit/lines.ts';
import { type Launch, TILE_ALIGNMENT } from '../../gpu/launch.ts';
import { CUDA } from '../device.ts';
import { fragmentLoad, LANE } from './fragments.ts';
import { isLaneProduct, refuse, WarpLanes } from './lane-products.ts';
import type { Names } from './names.ts';
import { typeName } from './operations.ts';

// In the loop nest, every lane of a warp has a whole copy of the accumulators that tensor cores update. Here the warp
// gets one copy, as opaque fragments, so the loops that clear, merge and store the accumulators are replaced too.

const SHAPE = `${TENSOR_CORE_TILE}, ${TENSOR_CORE_TILE}, ${TENSOR_CORE_TILE}`;
export const ACCUMULATOR_TYPE = `wmma::fragment<wmma::accumulator, ${SHAPE}, float>`;

const WHOLE_TILES =
  'the sums can only be copied out whole; compute them in a shared stage of their own, and finish them in another';

const movesWith = ({ corner }: Tile, { variable }: For): boolean => corner.some((index) => usesAny(index, [variable]));

/** What the statements' writer lends. */
export interface Writer {
  readonly names: Names;
  readonly evaluate: (exprs: readonly Expr[]) => Evaluation;
  readonly writeLoop: (loop: For, body: () => string[]) => string[];
}

/** How one kind of tensor-core product is spelled. `operand` is 0 for the left one. */
interface ProductForm {
  readonly declare: (array: string, tile: Tile, operand: number) => string;
  readonly load: (fragment: string, tile: Tile, operand: number) => string[];
  readonly multiply: (sums: Tile, a: string, b: string, types: readonly DType[]) => string[];
}

/** Writes the loops of one kernel that an intrinsic replaces. */
export class IntrinsicWriter {
  /** The buffers whose last two axes are a fragment. */
  readonly fragments = new Set<Buffer>();
  readonly #writer: Writer;
  readonly #lanes: WarpLanes | undefined;

  constructor(nest: Stmt, launch: Launch, writer: Writer) {
    this.#writer = writer;
    writer.names.alias(LANE, 'lane_index()');
    const statements = statementsOf(nest);
    this.#lanes = statements.some(isLaneProduct) ? new WarpLanes(nest, launch) : undefined;
    const lanes = statements.flatMap((stmt) =>
      stmt.kind === 'for' && stmt.mode === 'threadIdx.x' ? [stmt.variable] : [],
    );
    for (const stmt of statements) {
      if (stmt.kind === 'for' && stmt.intrinsic?.cuda === 'tensor cores') {
        const [{ buffer }] = tilesOf(stmt, stmt.intrinsic);
        if (launch.block[0] !== CUDA.warp || exprsOf(stmt).some((expr) => usesAny(expr, lanes))) {
          refuse(
            buffer,
            `threadIdx.x must be the ${CUDA.warp} lanes of a warp, which share each tile; bind the tiles to threadIdx.y and threadIdx.z`,
          );
        }
        this.fragments.add(buffer);
      }
      // A long sum adds its blocks' accumulators to another.
      if (stmt.kind !== 'store' || stmt.writes[0].buffer.scope !== 'local') continue;
      if (this.#readsFragment(stmt.writes[0].value)) this.fragments.add(stmt.writes[0].buffer);
    }
    for (const stmt of statements) {
      const reduced = stmt.kind === 'allReduce' && stmt.buffers.find((buffer) => this.fragments.has(buffer));
      if (reduced) refuse(reduced, 'it is reduced across threads; use rfactor for that part of the sum');
    }
  }

  #readsFragment(value: Expr): boolean {
    return loadsOf([value]).some(({ source }) => this.fragments.has(source as Buffer));
  }

  /** Refuses a write that would take a fragment apart. */
  checkPlain({ buffer, value }: Write): void {
    if (this.fragments.size > 0 && (this.fragments.has(buffer) || this.#readsFragment(value)))
      refuse(buffer, WHOLE_TILES);
  }

  /** The code in place of `loop`, if it is one to replace. */
  replace(loop: For): string[] | undefined {
    if (typeof loop.intrinsic?.cuda === 'function') return this.#call(loop, loop.intrinsic, loop.intrinsic.cuda);
    const around: For[] = [];
    let core: Stmt = loop;
    for (
      ;
      core.kind === 'for' && !core.intrinsic && core.mode === 'unrolled' && core.end.kind === 'const';
      core = core.body
    )
      around.push(core);
    if (core.kind === 'for' && typeof core.intrinsic?.cuda === 'string') {
      const tiles = tilesOf(core, core.intrinsic);
      // A loop that moves both operands has nothing to reuse.
      if (core !== loop && tiles.slice(1).every((tile) => movesWith(tile, loop))) return undefined;
      return this.#multiply(around, tiles, isLaneProduct(core) ? this.#laneForm() : this.#tileForm());
    }
    if (this.fragments.size === 0 || loop.body.kind !== 'for') return undefined;
    const guards: Expr[] = [];
    let inner = loop.body.body;
    for (; inner.kind === 'if'; inner = inner.body) guards.push(...conjuncts(inner.condition));
    if (inner.kind !== 'store') return undefined;
    const [{ buffer, indices, value }] = inner.writes;
    if (!this.fragments.has(buffer) && !this.#readsFragment(value)) return undefined;
    const axes = [loop.variable, loop.body.variable];
    return this.#move(load(buffer, indices) as Load, value, axes, guards);
  }

  /** Evaluates the fragment or the first element of each tile. */
  #locate(tiles: readonly Tile[], use: (texts: readonly string[]) => string[]): string[] {
    const places = tiles.map(({ buffer, corner }) => {
      if (this.fragments.has(buffer)) return load(buffer, corner.slice(0, -2));
      return load(buffer, buffer.scope === 'global' ? [simplify(flatIndex(corner, buffer.shape))] : corner);
    });
    const { lines, results } = this.#writer.evaluate(places);
    return [...lines, ...use(results.map(({ text }, i) => (this.fragments.has(tiles[i].buffer) ? text : `&${text}`)))];
  }

  #call(loop: For, intrinsic: Intrinsic, implementation: CudaImplementation): string[] {
    const tiles = tilesOf(loop, intrinsic);
    return this.#locate(tiles, (texts) => {
      const [output, ...inputs] = tiles.map(({ strides }, i) => ({ pointer: `(${texts[i]})`, strides }));
      return [
        `// ${commentText(intrinsic.name)}`,
        ...braces(
          '',
          implementation(output, ...inputs)
            .trim()
            .split('\n'),
        ),
      ];
    });
  }

  /** The unrolled loops `around` a product. nvcc does not merge loads of one fragment, so each is loaded ahead, once. */
  #multiply(around: readonly For[], [sums, ...operands]: readonly Tile[], form: ProductForm): string[] {
    const { names, writeLoop } = this.#writer;
    const within = (loops: readonly For[], body: () => string[]): string[] =>
      loops.length === 0 ? body() : writeLoop(loops[0], () => within(loops.slice(1), body));
    const loaded = operands.map((tile, i) => {
      const own = around.filter((loop) => movesWith(tile, loop));
      const name = names.fresh(`${'ab'[i]}_fragment`);
      const element = (): string => name + own.map(({ variable }) => `[${names.of(variable)}]`).join('');
      const declaration = form.declare(name + own.map(({ end }) => `[${end}]`).join(''), tile, i);
      return { element, lines: [declaration, ...within(own, () => form.load(element(), tile, i))] };
    });
    const step = (): string[] =>
      form.multiply(
        sums,
        loaded[0].element(),
        loaded[1].element(),
        operands.map(({ buffer }) => buffer.dtype),
      );
    return [...loaded.flatMap(({ lines }) => lines), ...within(around, step)];
  }

  #tileForm(): ProductForm {
    return {
      declare: (array, tile, i) =>
        `wmma::fragment<wmma::matrix_${'ab'[i]}, ${SHAPE}, ${typeName(tile.buffer.dtype)}, wmma::${layoutOf(tile).order}> ${array};`,
      load: (fragment, tile) =>
        this.#locate([tile], ([pointer]) => [
          `wmma::load_matrix_sync(${fragment}, ${pointer}, ${layoutOf(tile).stride});`,
        ]),
      multiply: (sums, a, b) => this.#locate([sums], ([into]) => [`wmma::mma_sync(${into}, ${a}, ${b}, ${into});`]),
    };
  }

  #laneForm(): ProductForm {
    return {
      declare: (array) => `unsigned ${array}[4];`,
      load: (fragment, tile, i) =>
        fragmentLoad(fragment, (this.#lanes as WarpLanes).warpTile(tile, i === 0), this.#writer.evaluate),
      multiply: (sums, a, b, [left, right]) =>
        this.#locate([sums], ([pointer]) => {
          // Each instruction takes one group of columns: a pair of floats' results, or every other one of bytes'.
          const [down, group, across = 2 * group] = sums.strides;
          const name = this.#writer.names.fresh('sums');
          const instruction =
            bytesOf(left) === 1
              ? `mma_bytes<${left === 'int8'}, ${right === 'int8'}>`
              : `mma_${left === 'float32' ? 'tf32' : left}`;
          const half = (i: number): string => {
            const own = [0, across, down, down + across].map((offset) => `${name}[${offset + i * group}]`);
            return `${instruction}(${own.join(', ')}, ${a}, ${b}[${2 * i}], ${b}[${2 * i + 1}]);`;
          };
          return [`${typeName(sums.buffer.dtype)} *const ${name} = ${pointer};`, half(0), half(1)];
        }),
    };
  }

  #move(target: Load, value: Expr, axes: readonly Axis[], guards: readonly Expr[]): string[] {
    const buffer = target.source as Buffer;
    const tile = (element: Expr | undefined): Tile =>
      (element?.kind === 'load' && tileOf(element, axes, axes)) || refuse(buffer, WHOLE_TILES);
    if (this.fragments.has(buffer)) {
      if (value.kind === 'const') {
        return this.#locate([tile(target)], ([sums]) => [
          `wmma::fill_fragment(${sums}, ${this.#writer.evaluate([value]).results[0].text});`,
        ]);
      }
      const part = value.kind === 'binary' && value.op === 'add' && value.a === target ? value.b : undefined;
      return this.#locate([tile(target), tile(part)], ([sums, more]) => {
        const i = this.#writer.names.fresh('element');
        return [
          '#pragma unroll',
          `for (int ${i} = 0; ${i} < ${sums}.num_elements; ${i}++) ${sums}.x[${i}] += ${more}.x[${i}];`,
        ];
      });
    }
    const [to, from] = [tile(target), tile(value)];
    const { order, stride } = layoutOf(to);
    // The whole warp stores what the nest has its first lane store.
    const tests = guards.filter((guard) => guard !== threadIndex('threadIdx.x').eq(0));
    const partial = tests.find((guard) => usesAny(guard, axes));
    if (partial)
      refuse(buffer, `only the part of a tile where ${partial} would be stored; make its extents multiples of 16`);
    const test = this.#writer.evaluate([allOf(tests)]);
    const lines = this.#locate([to, from], ([pointer, sums]) => [
      `wmma::store_matrix_sync(${pointer}, ${sums}, ${stride}, wmma::mem_${order});`,
    ]);
    return tests.length === 0 ? lines : [...test.lines, ...braces(`if (${test.results[0].text})`, lines)];
  }
}

function layoutOf({ buffer, corner, strides: [rows, columns] }: Tile): { order: string; stride: number } {
  if (buffer.scope !== 'shared') refuse(buffer, "its tiles must be in shared memory; cache it with the scope 'shared'");
  const [stride, bytes] = [Math.max(rows, columns), bytesOf(buffer.dtype)];
  const starts = polynomialOf(flatIndex(corner, buffer.shape));
  const isAligned =
    (stride * bytes) % 16 === 0 && starts.every(({ coefficient }) => (coefficient * bytes) % TILE_ALIGNMENT === 0);
  if (Math.min(rows, columns) !== 1 || !isAligned) {
    refuse(
      buffer,
      `a tile must start at a multiple of ${TILE_ALIGNMENT} bytes, with dense rows or columns a multiple of 16 bytes apart; use storageAlign`,
    );
  }
  return { order: columns === 1 ? 'row_major' : 'col_major', stride };
}
