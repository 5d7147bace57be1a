import { bytesOf } from '../../ir/dtype.ts';
import { checksumOf } from '../../support/checksum.ts';
import { TopiError } from '../../support/errors.ts';
import { asBytes, damaged, readWhole } from '../files.ts';
import { checkLoadOptions } from '../inputs.ts';
import { Interpreter } from '../interpreter.ts';
import { BINDING_BYTES, type InstructionInfo, SHADERS_FILE, WEIGHTS_FILE, type WebGpuPackage } from '../manifest.ts';
import type { WebGpuLoadOptions, WebGpuModel } from '../model.ts';
import { InterpretedSession } from '../session.ts';
import type { SizeTree } from '../sizes.ts';
import { kernelCount, StreamingModel } from '../streaming-model.ts';
import type { Block } from './blocks.ts';
import { Commands } from './commands.ts';
import { sharedDevice } from './device.ts';
import { compilePipeline, featuresFor } from './pipelines.ts';
import { type Loaded, WebGpuProcessor } from './processor.ts';
import { rowCopier } from './row-copier.ts';

/** Gives the contents of one of a build's files. */
export type WebGpuFiles = (file: string) => Promise<Uint8Array>;

/** Files on a disk or a server. */
export const filesAt =
  (locate: (file: string) => URL): WebGpuFiles =>
  async (file) =>
    asBytes(await readWhole(locate(file)), file);

async function readWeights(
  build: WebGpuPackage,
  files: WebGpuFiles,
  given: WebGpuLoadOptions['weights'],
): Promise<Uint8Array> {
  if (build.weightBytes === 0) return new Uint8Array();
  const bytes = given ? asBytes(given, 'weights') : await files(WEIGHTS_FILE);
  if (bytes.length !== build.weightBytes) {
    const problem = `is truncated or belongs to another build: it has ${bytes.length} bytes, not ${build.weightBytes}`;
    throw new TopiError('artifact', `${WEIGHTS_FILE} ${problem}; use the files of one build together`);
  }
  if (checksumOf(bytes) !== build.weightsChecksum) throw damaged(WEIGHTS_FILE);
  return bytes;
}

async function readShaders(build: WebGpuPackage, files: WebGpuFiles): Promise<string> {
  // A checkout or an editor may have added a byte order mark, which decoding drops, or carriage returns.
  const source = new TextDecoder().decode(await files(SHADERS_FILE)).replaceAll('\r\n', '\n');
  if (checksumOf(new TextEncoder().encode(source)) !== build.shadersChecksum) throw damaged(SHADERS_FILE);
  return source;
}

function upload({ weightOffsets }: WebGpuPackage, weights: Uint8Array, commands: Commands): Map<number, Block> {
  const blockOf = (bytes: Uint8Array): Block => ({
    buffers: Array.from({ length: Math.max(1, Math.ceil(bytes.length / BINDING_BYTES)) }, (_, i) => {
      const piece = bytes.subarray(i * BINDING_BYTES, (i + 1) * BINDING_BYTES);
      const buffer = commands.create(piece.length);
      commands.write(buffer, piece);
      return buffer;
    }),
  });
  return new Map(weightOffsets.map((offset, i) => [offset, blockOf(weights.subarray(offset, weightOffsets[i + 1]))]));
}

/** A straight program as a body: it makes room for everything, and then makes its calls. */
function straightBody({ slots, outputs, calls }: WebGpuPackage): InstructionInfo[] {
  const outputBytes = outputs.map(({ dtype, shape }) =>
    shape.reduce((bytes: SizeTree, dim) => ['mul', bytes, dim], bytesOf(dtype)),
  );
  return [
    ...slots.map((bytes, i) => ({ kind: 'reserve', place: ['slot', i], bytes }) as const),
    ...outputBytes.map((bytes, i) => ({ kind: 'reserve', place: ['output', i], bytes }) as const),
    ...calls.map((_, call) => ({ kind: 'call', call }) as const),
  ];
}

async function install(build: WebGpuPackage, source: string, bytes: Uint8Array, commands: Commands): Promise<Loaded> {
  const weights = upload(build, bytes, commands);
  await commands.finish();
  const [features, sections] = [await featuresFor(commands, source), source.split('\n\n')];
  const pipelines = await Promise.all(
    build.functions.map(({ name, sections: own, bindings, faults }) => {
      const writes = [...bindings.map((binding) => binding.writes === true), ...(faults ? [true] : [])];
      return compilePipeline(commands.device, name, own.map((i) => sections[i]).join('\n'), writes, features);
    }),
  );
  return { commands, pipelines, weights, copyRows: build.body && (await rowCopier(commands)) };
}

/** Loads a build: finds a device, copies the weights to it and compiles the kernels. Node looks for `webgpu` from `moduleUrl`. */
export async function loadWebGpu(
  build: WebGpuPackage,
  files: WebGpuFiles,
  moduleUrl: string | undefined,
  options: WebGpuLoadOptions = {},
): Promise<WebGpuModel> {
  checkLoadOptions(options);
  if (options.device !== undefined && typeof options.device?.createComputePipelineAsync !== 'function')
    throw new TopiError('usage', 'the option device must be a GPUDevice');
  const device = options.device ?? (await sharedDevice(moduleUrl));
  const [source, weights] = await Promise.all([readShaders(build, files), readWeights(build, files, options.weights)]);
  const commands = new Commands(device, build.faults);
  const loaded = await install(build, source, weights, commands).catch((error) => {
    commands.destroyAll();
    throw error;
  });
  const program = { ...build, body: build.body ?? straightBody(build) };
  let interpreter: Interpreter<Block> | undefined = new Interpreter(program, new WebGpuProcessor(build, loaded));
  const model = new StreamingModel(build, {
    kernels: kernelCount(build),
    open: () => new InterpretedSession(build, () => interpreter),
    async close() {
      interpreter = undefined;
      commands.destroyAll();
    },
  });
  // Its sessions take and give tensors on the device, which the type of a `StreamingModel` does not say.
  return Object.assign(model, { device }) as unknown as WebGpuModel;
}
