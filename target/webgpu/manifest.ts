import { int } from '../../ir/construct.ts';
import { bytesOf } from '../../ir/dtype.ts';
import { flattened } from '../../ir/instructions.ts';
import type { Kernel, Program } from '../../ir/program.ts';
import { staticBytes, volume } from '../../ir/shape.ts';
import type { ShaderInfo, WebGpuPackage } from '../../runtime/manifest.ts';
import { checksumOf } from '../../support/checksum.ts';
import { describeProgram } from '../program-writer.ts';
import type { SizeWriter } from '../size-writer.ts';
import type { Shader, WgslCode } from './emit/model.ts';

function describeShader({ name, params }: Kernel, shader: Shader, { write }: SizeWriter): ShaderInfo {
  const { sections, bindings, faults, sizes, launch, isFolded, hostLoops } = shader;
  return {
    name,
    sections,
    bindings,
    ...(faults && { faults }),
    bytes: params.map((buffer) => staticBytes(buffer) ?? ['mul', write(volume(buffer.shape)), bytesOf(buffer.dtype)]),
    sizes: sizes.map(write),
    grid: launch.grid.map((extent) => write(launch.threads > 0 ? extent : int(0))),
    ...(isFolded && { isFolded }),
    ...(hostLoops.length > 0 && { steps: hostLoops.map(({ begin, end }) => [write(begin), write(end)] as const) }),
  };
}

/** What the runtime needs in order to run `program`. `source` is the contents of `kernels.wgsl`. */
export function webGpuPackage(program: Program, { shaders }: WgslCode, source: Uint8Array): WebGpuPackage {
  const read = flattened(program.body ?? []).flatMap((instruction) =>
    'from' in instruction ? [instruction.from] : [],
  );
  const places = [...program.calls.flatMap(({ args }) => args), ...read];
  return {
    ...describeProgram(program, shaders, describeShader),
    weightOffsets: [...new Set(places.flatMap((place) => (place.kind === 'weight' ? [place.offset] : [])))].sort(
      (a, b) => a - b,
    ),
    weightsChecksum: checksumOf(program.weights),
    shadersChecksum: checksumOf(source),
  };
}
