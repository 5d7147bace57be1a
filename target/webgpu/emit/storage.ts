import { bytesOf, type DType, isBigInteger } from '../../../ir/dtype.ts';
import type { Buffer, Stmt } from '../../../ir/stmt.ts';
import { type Access, readsOf, writesOf } from '../../../ir/traverse-stmt.ts';
import { BINDING_BYTES, type BindingInfo } from '../../../runtime/manifest.ts';
import { atom, type Code, call } from '../../gpu/emit/code.ts';
import { braces } from '../../gpu/emit/lines.ts';
import type { Identifiers } from '../../gpu/emit/names.ts';
import { VECTOR_BYTES } from '../../gpu/launch.ts';
import { decoded, encoded, typeName } from './types.ts';

/**
 * What a binding is an array of: the buffer's own `values`, 32-bit `words`, `quads` of words that one access moves, or
 * `atomics` where threads write different parts of one word.
 */
type Layout = 'values' | 'words' | 'quads' | 'atomics';

const CELLS = { words: 'u32', quads: 'vec4u', atomics: 'atomic<u32>' };
const PIECE_WORDS = BINDING_BYTES / 4;

/** Where a buffer lies: in the arrays of its pieces, from the word `start` on. */
interface Home {
  readonly name: string;
  readonly layout: Layout;
  readonly arrays: string[];
  readonly start?: string;
}

const accessorName = ({ name }: Home, job: string): string => `${name}_${job}`;

const bytesMoved = ({ buffer, indices }: Access): number => bytesOf(buffer.dtype) * (indices[0]?.lanes ?? 1);

/** A kernel's global buffers: their declarations, and the code that reads and writes them. */
export class Storage {
  /** The arguments that say where the pooled buffers start. */
  readonly starts: string[] = [];
  readonly #homes = new Map<Buffer, Home>();
  readonly #bindings: string[] = [];
  readonly #accessors = new Map<string, readonly string[]>();

  constructor(nest: Stmt, params: readonly Buffer[], bindings: readonly BindingInfo[], names: Identifiers) {
    const [reads, writes] = [readsOf(nest), writesOf(nest)];
    const layoutOf = (members: readonly Buffer[], isAlone: boolean): Layout => {
      const [loaded, stored] = [reads, writes].map((all) =>
        all.filter(({ buffer }) => members.includes(buffer)).map(bytesMoved),
      );
      if (stored.some((bytes) => bytes < 4)) return 'atomics';
      if (!isAlone) return 'words';
      // Storing part of a vector may store all of it.
      if ([...loaded, ...stored].includes(VECTOR_BYTES) && stored.every((bytes) => bytes === VECTOR_BYTES))
        return 'quads';
      return bytesOf(members[0].dtype) >= 4 ? 'values' : 'words';
    };
    for (const [i, binding] of bindings.entries()) {
      const isPool = 'pool' in binding;
      const members = (isPool ? binding.pool : [binding.param]).map((param) => params[param]);
      const layout = layoutOf(members, !isPool && binding.piece === undefined);
      const array = names.fresh(isPool ? 'pool' : members[0].name);
      const cell = layout === 'values' ? typeName(members[0].dtype) : CELLS[layout];
      this.#bindings.push(
        `@group(0) @binding(${i}) var<storage${binding.writes ? ', read_write' : ''}> ${array}: array<${cell}>;`,
      );
      for (const buffer of members) {
        const name = isPool ? names.fresh(buffer.name) : array;
        if (isPool) this.starts.push(name);
        const home = this.#homes.get(buffer) ?? {
          name,
          layout,
          arrays: [],
          start: isPool ? `args.${name}` : undefined,
        };
        home.arrays.push(array);
        this.#homes.set(buffer, home);
      }
    }
  }

  /** With the functions that the code so far has called. */
  get declarations(): string[] {
    return [...this.#bindings, ...[...this.#accessors.values()].flat()];
  }

  load(buffer: Buffer, index: Code): Code {
    const [home, { dtype }] = [this.#homeOf(buffer), buffer];
    if (home.layout === 'values') return atom(`${home.name}[${index.text}]`);
    const accessor = this.#accessor(accessorName(home, 'load'), `(at: i32) -> ${typeName(dtype)}`, () => {
      const word = (position: string): Code => atom(this.#word(home, position));
      if (isBigInteger(dtype)) return [`return ${call('vec2u', word('2 * at'), word('2 * at + 1')).text};`];
      const { position, shift } = partOfWord(dtype);
      return [`return ${decoded(dtype, word(position), shift).text};`];
    });
    return call(accessor, index);
  }

  store(buffer: Buffer, index: Code, value: string): string {
    const [home, { dtype }] = [this.#homeOf(buffer), buffer];
    if (home.layout === 'values') return `${home.name}[${index.text}] = ${value};`;
    const accessor = this.#accessor(accessorName(home, 'store'), `(at: i32, value: ${typeName(dtype)})`, () => {
      if (isBigInteger(dtype))
        return [this.#setWord(home, '2 * at', 'value.x'), this.#setWord(home, '2 * at + 1', 'value.y')];
      const [bits, { position, shift }] = [encoded(dtype, atom('value')).text, partOfWord(dtype)];
      if (bytesOf(dtype) === 4) return [this.#setWord(home, 'at', bits)];
      // Each step leaves the neighbours' bits as they are, whenever they store.
      const mask = `0x${'ff'.repeat(bytesOf(dtype))}u`;
      return inPieces(
        home,
        position,
        (cell) => `atomicAnd(&${cell}, ~(${mask} << ${shift})); atomicOr(&${cell}, ${bits} << ${shift});`,
      );
    });
    return `${accessor}(${index.text}, ${value});`;
  }

  /** Whether `lanes` neighbouring elements are best moved as whole words. */
  movesWords(buffer: Buffer, lanes: number): boolean {
    return this.#homeOf(buffer).layout !== 'values' && lanes * bytesOf(buffer.dtype) >= 4;
  }

  /** The statement that loads the vector at `position`, counted in vectors, under `name`; and the value of each lane. */
  loadVector(buffer: Buffer, position: string, lanes: number, name: string): { line: string; values: Code[] } {
    const [home, { dtype }] = [this.#homeOf(buffer), buffer];
    const count = (lanes * bytesOf(dtype)) / 4;
    const words = Array.from({ length: count }, (_, i) => this.#word(home, wordOf(position, count, i)));
    const whole = this.#isQuad(buffer, lanes)
      ? `${home.name}[${position}]`
      : count > 1
        ? `vec${count}u(${words.join(', ')})`
        : words[0];
    const values = Array.from({ length: lanes }, (_, lane) => {
      const byte = lane * bytesOf(dtype);
      const fields = 'xyzw'.slice(byte >> 2, (byte >> 2) + (isBigInteger(dtype) ? 2 : 1));
      const word = atom(count > 1 ? `${name}.${fields}` : name);
      return isBigInteger(dtype) ? word : decoded(dtype, word, `${8 * (byte % 4)}u`);
    });
    return { line: `let ${name} = ${whole};`, values };
  }

  storeVector(buffer: Buffer, position: string, values: readonly Code[]): string[] {
    const [home, { dtype }] = [this.#homeOf(buffer), buffer];
    const inWord = 4 / bytesOf(dtype);
    const words = isBigInteger(dtype)
      ? values.flatMap(({ text }) => [`${text}.x`, `${text}.y`])
      : Array.from({ length: values.length / inWord }, (_, i) =>
          values
            .slice(i * inWord, (i + 1) * inWord)
            .map((value, lane) =>
              lane > 0 ? `(${encoded(dtype, value).text} << ${(32 / inWord) * lane}u)` : encoded(dtype, value).text,
            )
            .join(' | '),
        );
    if (this.#isQuad(buffer, values.length)) return [`${home.name}[${position}] = vec4u(${words.join(', ')});`];
    return words.map((word, i) => this.#setWord(home, wordOf(position, words.length, i), word));
  }

  #homeOf(buffer: Buffer): Home {
    return this.#homes.get(buffer) as Home;
  }

  #isQuad(buffer: Buffer, lanes: number): boolean {
    return this.#homeOf(buffer).layout === 'quads' && lanes * bytesOf(buffer.dtype) === VECTOR_BYTES;
  }

  #accessor(name: string, signature: string, body: () => string[]): string {
    if (!this.#accessors.has(name)) {
      const [head, lines] = [`fn ${name}${signature}`, body()];
      this.#accessors.set(name, lines.length === 1 ? [`${head} { ${lines[0]} }`] : braces(head, lines));
    }
    return name;
  }

  #word(home: Home, position: string): string {
    const read = (cell: string): string => (home.layout === 'atomics' ? `atomicLoad(&${cell})` : cell);
    if (home.arrays.length === 1) return read(cellOf(home, 0, position));
    const accessor = this.#accessor(accessorName(home, 'word'), '(at: i32) -> u32', () =>
      inPieces(home, 'at', (cell) => `return ${read(cell)};`),
    );
    return `${accessor}(${position})`;
  }

  #setWord(home: Home, position: string, word: string): string {
    const write = (cell: string): string =>
      home.layout === 'atomics' ? `atomicStore(&${cell}, ${word});` : `${cell} = ${word};`;
    return inPieces(home, position, write).join(' ');
  }
}

/** Where the element `at` lies, for a type of up to 32 bits. */
function partOfWord(dtype: DType): { position: string; shift: string } {
  const count = 4 / bytesOf(dtype);
  return count === 1
    ? { position: 'at', shift: '0u' }
    : { position: `at / ${count}`, shift: `u32(at % ${count} * ${32 / count})` };
}

const wordOf = (vector: string, count: number, i: number): string =>
  count === 1 ? vector : `${count} * (${vector}) + ${i}`;

function cellOf({ layout, arrays, start }: Home, piece: number, position: string): string {
  if (layout === 'quads') return `${arrays[0]}[(${position}) / 4][(${position}) & 3]`;
  if (arrays.length > 1) return `${arrays[piece]}[(${position}) % ${PIECE_WORDS}]`;
  return `${arrays[0]}[${start ? `${start} + ` : ''}${position}]`;
}

/** The statements that `use` the word at `position`, in whichever piece it lies. */
function inPieces(home: Home, position: string, use: (cell: string) => string): string[] {
  const uses = home.arrays.map((_, piece) => use(cellOf(home, piece, position)));
  if (uses.length === 1) return uses;
  const arms = uses.map((statement, piece) => `${piece === 0 ? 'default' : `case ${piece}`} { ${statement} }`);
  return braces(`switch ((${position}) / ${PIECE_WORDS})`, arms);
}
