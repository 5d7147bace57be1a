import type binaryen from 'binaryen';
import type { Program, Routine } from '../../ir/program.ts';
import type { WasmCode, WasmFunction, WasmVariant } from './abi.ts';
import { type Binaryen, Code, type Dialect } from './emit/code.ts';
import { FunctionWriter, PARAMETERS } from './emit/function.ts';

type Flags = Omit<WasmVariant, 'bytes'>;

const ALL_VARIANTS: readonly Flags[] = [false, true].flatMap((relaxed) =>
  [false, true].map((threads) => ({ relaxed, threads })),
);
const MAX_PAGES = 65536;

/** Importing binaryen takes over half a second, so it waits until there is something to emit. */
const loadBinaryen = async (): Promise<Binaryen> => (await import('binaryen')).default;

function declareMemory(module: binaryen.Module, shared: boolean): void {
  module.setMemory(1, shared ? MAX_PAGES : -1, null, [], shared);
  module.addMemoryImport('0', 'env', 'memory', shared);
}

/** binaryen's optimiser is not run: it takes seconds, and the loop passes and the emitter have done its work. */
function withModule<T>(
  api: Binaryen,
  routines: readonly Routine[],
  dialect: Dialect,
  use: (module: binaryen.Module, described: Omit<WasmCode, 'variants'>) => T,
): T {
  const module = new api.Module();
  try {
    module.setFeatures(
      api.Features.SIMD128 |
        api.Features.RelaxedSIMD |
        api.Features.Atomics |
        api.Features.NontrappingFPToInt |
        api.Features.SignExt,
    );
    declareMemory(module, false);
    const [imports, faults] = [new Set<string>(), new Map<string, number>()];
    const faultCode = (message: string): number =>
      faults.get(message) ?? (faults.set(message, faults.size + 1).get(message) as number);
    const functions = new Map<Routine, WasmFunction>();
    for (const routine of routines) {
      const code = new Code(api, module, dialect, PARAMETERS.length, imports);
      const signature = new FunctionWriter(code, routine, faultCode).write();
      const exportName = `${functions.size}.${routine.name}`;
      module.addFunction(
        exportName,
        api.createType(PARAMETERS.map(() => api.i32)),
        api.none,
        code.locals,
        module.block(null, code.statements),
      );
      module.addFunctionExport(exportName, exportName);
      functions.set(routine, { exportName, ...signature });
    }
    return use(module, { functions, faults: [...faults.keys()] });
  } finally {
    module.dispose();
  }
}

/** One module for the whole program, in each of `variants`: by default plain and relaxed SIMD, with and without threads. */
export async function emitWasm(
  program: Program,
  { variants = ALL_VARIANTS, wide = false }: { readonly variants?: readonly Flags[]; readonly wide?: boolean } = {},
): Promise<WasmCode> {
  const api = await loadBinaryen();
  const routines = [...new Set(program.calls.map(({ routine }) => routine))];
  const builds = [...new Set(variants.map(({ relaxed }) => relaxed))].map((relaxed) =>
    withModule(api, routines, { relaxed, wide }, (module, described) => {
      const encode = (flags: Flags): WasmVariant => {
        declareMemory(module, flags.threads);
        return { ...flags, bytes: module.emitBinary() };
      };
      return { ...described, variants: variants.filter((flags) => flags.relaxed === relaxed).map(encode) };
    }),
  );
  return { ...builds[0], variants: builds.flatMap((build) => build.variants) };
}

/** A routine in WebAssembly's text format. */
export async function wasmText(routine: Routine): Promise<string> {
  return withModule(await loadBinaryen(), [routine], { relaxed: true, wide: false }, (module) => module.emitText());
}
