import type binaryen from 'binaryen';
import { loadBinaryen } from '#libraries';
import type { Kernel, Program } from '../../ir/program.ts';
import { faultsIn } from '../../ir/program.ts';
import { nodesOf } from '../../ir/traverse.ts';
import { exprsOf } from '../../ir/traverse-stmt.ts';
import type { WasmCode, WasmVariant } from './abi.ts';
import { addChecksum } from './emit/checksum.ts';
import { type Binaryen, Code, type Dialect } from './emit/code.ts';
import { FunctionWriter, PARAMETERS } from './emit/function.ts';
import { type Signature, signatureOf } from './signature.ts';

type Flags = Omit<WasmVariant, 'bytes'>;

const ALL_VARIANTS: readonly Flags[] = [false, true].flatMap((relaxed) =>
  [false, true].map((threads) => ({ relaxed, threads })),
);
const MAX_PAGES = 65536;

const signaturesOf = (kernels: readonly Kernel[]): Map<Kernel, Signature> =>
  new Map(kernels.map((kernel, i) => [kernel, signatureOf(kernel, i)]));

function declareMemory(module: binaryen.Module, shared: boolean): void {
  module.setMemory(1, shared ? MAX_PAGES : -1, null, [], shared);
  module.addMemoryImport('0', 'env', 'memory', shared);
}

/** binaryen's optimiser is not run: it takes seconds, and the loop passes and the emitter have done its work. */
function withModule<T>(
  api: Binaryen,
  functions: ReadonlyMap<Kernel, Signature>,
  faults: readonly string[],
  dialect: Dialect,
  use: (module: binaryen.Module) => T,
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
    const declared = new Set<string>();
    for (const [kernel, signature] of functions) {
      const { exportName } = signature;
      const code = new Code(
        api,
        module,
        dialect,
        PARAMETERS.map(() => 'i32'),
        declared,
      );
      new FunctionWriter(code, { kernel, signature, faults }, kernel.body).writeKernel();
      module.addFunctionExport(exportName, exportName);
    }
    return use(module);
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
  const kernels = [...new Set(program.calls.map(({ kernel }) => kernel))];
  const functions = signaturesOf(kernels);
  const hasDot = nodesOf(kernels.flatMap(({ body }) => exprsOf(body))).some(
    (node) => node.kind === 'binary' && node.op === 'quadDot',
  );
  const encoded = [...new Set(variants.map(({ relaxed }) => relaxed))].flatMap((relaxed) =>
    withModule(api, functions, program.faults, { relaxed, wide }, (module) => {
      if (program.weights.length > 0) addChecksum(api, module);
      const encode = (flags: Flags): WasmVariant => {
        declareMemory(module, flags.threads);
        return { ...flags, ...(relaxed && hasDot && { relaxedDot: true }), bytes: module.emitBinary() };
      };
      return variants.filter((flags) => flags.relaxed === relaxed).map(encode);
    }),
  );
  return { functions, variants: encoded };
}

/** A kernel in WebAssembly's text format. */
export async function wasmText(kernel: Kernel): Promise<string> {
  const [functions, faults] = [signaturesOf([kernel]), faultsIn([kernel])];
  return withModule(await loadBinaryen(), functions, faults, { relaxed: true, wide: false }, (module) =>
    module.emitText(),
  );
}
