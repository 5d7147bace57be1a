import { concatBytes, utf8ToBytes } from '@noble/hashes/utils.js';
import type { Program } from '../../ir/program.ts';
import { readerOf } from '../../runtime/files.ts';
import { checkRequirements } from '../../runtime/inputs.ts';
import { STAMP_SECTION, type WasmManifest, type WasmPackage, WEIGHTS_FILE } from '../../runtime/manifest.ts';
import type { WasmLoadOptions, WasmModel } from '../../runtime/model.ts';
import { layOut } from '../../runtime/wasm/layout.ts';
import { loadWasm, type WasmFiles } from '../../runtime/wasm/load.ts';
import { workerScript } from '../../runtime/wasm/team.ts';
import { checksumOf } from '../../support/checksum.ts';
import type { Contents } from '../../support/contents.ts';
import { digestOf } from '../../support/digest.ts';
import type { BackendHost, Package } from '../backend.ts';
import { commonManifest } from '../manifest.ts';
import type { WasmCode, WasmVariant } from './abi.ts';
import { wasmText } from './emit.ts';
import { wasmProgram } from './manifest.ts';
import { declarationText, moduleText } from './standalone.ts';

const STAMP_LENGTH = 32;

const fileOf = ({ relaxed, threads }: WasmVariant): string =>
  `model${relaxed ? '.relaxed' : ''}${threads ? '.threads' : ''}.wasm`;

/** A module with a custom section appended. Both lengths are under 128, so each takes one byte. */
function stamped(module: Uint8Array, stamp: string): Uint8Array {
  const header = [0, 1 + STAMP_SECTION.length + stamp.length, STAMP_SECTION.length];
  return concatBytes(module, Uint8Array.from(header), utf8ToBytes(STAMP_SECTION + stamp));
}

/** A program and its modules as files, and as something to load without them. */
export function packageWasm(
  program: Program,
  code: WasmCode,
  wide: boolean,
  host: BackendHost,
): Package<WasmManifest, WasmLoadOptions, WasmModel> {
  const modules = new Map<string, Uint8Array>();
  const variants = code.variants.map((variant) => {
    const { relaxed, relaxedDot, threads } = variant;
    const [file, stamp] = [fileOf(variant), digestOf(variant.bytes, STAMP_LENGTH)];
    const bytes = stamped(variant.bytes, stamp);
    modules.set(file, bytes);
    return { file, relaxed, ...(relaxedDot && { relaxedDot }), threads, stamp, checksum: checksumOf(bytes) };
  });
  const weightsChecksum = checksumOf(program.weights);
  const build: WasmPackage = {
    ...wasmProgram(program, code),
    variants,
    weightsStamp: weightsChecksum.toString(16).padStart(STAMP_LENGTH, '0'),
    weightsChecksum,
  };
  // A model whose sizes are known is refused now if it cannot fit.
  if (build.symbols.length === 0 && !build.body) layOut(build, checkRequirements(build, new Map()), 1);

  const weights = [program.weights, utf8ToBytes(build.weightsStamp)];
  const binaries = new Map([...modules].map(([file, bytes]) => [file, [bytes]]));
  if (build.weightBytes > 0) binaries.set(WEIGHTS_FILE, weights);
  const scratch = [...code.functions.values()].map(({ scratchBytes }) => scratchBytes);
  const { version, ...common } = commonManifest(program, ['model.mjs', 'model.d.mts', ...binaries.keys()], scratch);
  const inMemory: WasmFiles = {
    module: async (file) => modules.get(file) as BufferSource,
    weights: readerOf(weights),
    workerScript: workerScript(),
  };
  return {
    manifest: { version, target: 'wasm', wide, ...common, ...build },
    files: async () =>
      new Map<string, Contents>([
        ['model.mjs', moduleText(build, await host.standaloneRuntime('wasm'))],
        ['model.d.mts', declarationText(build)],
        ...binaries,
      ]),
    load: (options) => loadWasm(build, inMemory, options),
    textOf: wasmText,
  };
}
