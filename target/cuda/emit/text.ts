import { plainName } from '../../gpu/emit/names.ts';

// The user's text on its way into C: as an identifier, a comment or a string, and never as code.

const words = (text: string): string[] => text.trim().split(/\s+/);

const KEYWORDS = words(`
  alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
  concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else
  enum explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
  nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return short signed
  sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef typeid
  typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq`);

/** Lower-case macros of the system's headers, and CUDA's own names. */
const PREDEFINED = words(`
  linux unix i386 errno stdin stdout stderr math_errhandling near far threadIdx blockIdx blockDim gridDim warpSize dim3
  nvcuda wmma L_ctermid L_cuserid L_tmpnam P_tmpdir`);

const TAKEN = new Set([...KEYWORDS, ...PREDEFINED]);

/** A legal identifier that stays as close to `name` as it can. */
export function identifier(name: string): string {
  const plain = plainName(name);
  // No list of macros and type names can be complete, so whatever is spelled like one gets a prefix.
  const mayBeMacro = /^([A-Z][A-Z0-9]{2}|[A-Z]{2}_|[A-Z]_[A-Z]|M_\d|cuda[A-Z])|_t$/.test(plain);
  return mayBeMacro ? `v_${plain}_v` : TAKEN.has(plain) ? `${plain}_v` : plain;
}

/** A C string literal that holds `text` as UTF-8. */
export function stringLiteral(text: string): string {
  const escaped = Array.from(new TextEncoder().encode(text), (byte) => {
    const character = String.fromCharCode(byte);
    if ('"\\?'.includes(character)) return `\\${character}`;
    return byte >= 32 && byte < 127 ? character : `\\${byte.toString(8).padStart(3, '0')}`;
  });
  return `"${escaped.join('')}"`;
}

/** The extents of a grid or a block as CUDA writes them, without the 1s at the end. */
export function withoutTrailingOnes(extents: readonly string[]): string[] {
  return extents.filter((_, i) => i === 0 || extents.slice(i).some((extent) => extent !== '1'));
}
