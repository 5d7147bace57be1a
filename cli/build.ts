import type { Argv } from 'yargs';
import { counted } from '../support/errors.ts';
import { BUILD_FLAGS, buildAndReport, buildOptionsOf, readModel } from './building.ts';
import { soleArgument } from './command.ts';
import { one } from './flags.ts';
import { print } from './terminal.ts';

/** `topi-build`. */
export async function buildCommand(parser: Argv): Promise<void> {
  const flags = await parser
    .usage('$0 MODEL [options]\n\nCompiles a .json, .onnx or .tc model to WebAssembly, WebGPU or CUDA.')
    .options({ ...BUILD_FLAGS, o: one('The build:', 'The folder to write (default: out)') })
    .example('$0 model.onnx --dim batch=1', 'Write out/model.mjs and its files')
    .example('$0 graph.json --target cuda -o gpu', 'Write gpu/model.cu and gpu/model.h')
    .example('$0 graph.json --explain --draw groups.html', 'See what fused, and why the rest did not')
    .parse();
  const [path, options] = [soleArgument(flags._, 'a model'), buildOptionsOf(flags)];
  const { artifact } = await buildAndReport(await readModel(path, flags), options, flags);
  const folder = flags.o || 'out';
  await artifact.write(folder);
  const { kernels, files } = artifact.manifest;
  print(`Built ${counted(kernels.length, 'kernel')} into ${folder}: ${files.join(', ')}`);
}
