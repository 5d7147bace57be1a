import { interfaceOf } from '../../graph/interface.ts';
import { sourcesOf } from '../../graph/sources.ts';
import { bytesIn, bytesOf, type TensorValue } from '../../ir/dtype.ts';
import { flattened } from '../../ir/instructions.ts';
import { staticBytes } from '../../ir/shape.ts';
import { TopiError } from '../../support/errors.ts';
import { emitWasm } from '../../target/wasm/emit.ts';
import { instantiate } from '../../target/wasm/instantiate.ts';
import { wasmTarget } from '../../target/wasm/target.ts';
import { formulaOf } from '../../te/build-time.ts';
import { placeholder } from '../../te/sources.ts';
import type { Tensor } from '../../te/tensor.ts';
import { automaticGroups } from '../groups.ts';
import { type Code, link, tensorsOf, type Weights } from '../link.ts';
import { type Batch, planBatches } from './batches.ts';
import { type Box, boxIn, cropped, shapeOfBox, wholeOf } from './crop.ts';
import { firstOfEqual } from './equal-weights.ts';

const WEIGHT_ALIGNMENT = 64;
const MAX_WEIGHT_BYTES = 2 ** 32;
/** What a build holds in wasm memory beside the model's weights and the program's. */
const BATCH_BYTES = 16 << 20;

/** Visits each run of bytes that `box` covers in `tensor`, with its position there and among the box's own bytes. */
function eachRun(tensor: Tensor, box: Box, visit: (inTensor: number, inBox: number, length: number) => void): void {
  const [extents, sizes] = [wholeOf(tensor), box].map(shapeOfBox);
  const strides = extents.map((_, axis) => extents.slice(axis + 1).reduce((a, b) => a * b, bytesOf(tensor.dtype)));
  const lastCut = sizes.findLastIndex((size, axis) => size < extents[axis]);
  const length = lastCut < 0 ? (staticBytes(tensor) as number) : sizes[lastCut] * strides[lastCut];
  let inBox = 0;
  const walk = (axis: number, at: number): void => {
    if (axis < lastCut) {
      for (let i = box[axis][0]; i < box[axis][1]; i++) walk(axis + 1, at + i * strides[axis]);
      return;
    }
    visit(lastCut < 0 ? 0 : at + box[axis][0] * strides[axis], inBox, length);
    inBox += length;
  };
  walk(0, 0);
}

const dataOf = ({ op }: Tensor): Uint8Array => bytesIn((op as { readonly value: TensorValue }).value);

/** Compiles a batch to wasm and runs it in `memory`, with its constants as the inputs. */
async function runBatch(
  { results, boxes }: Batch,
  destinations: ReadonlyMap<Tensor, Uint8Array>,
  memory: WebAssembly.Memory,
): Promise<void> {
  const sources = sourcesOf(results);
  const inputs = sources.map((source, i) =>
    placeholder(shapeOfBox(boxIn(boxes, source)), { name: String(i), dtype: source.dtype }),
  );
  const outputTensors = cropped(results, boxes, new Map(sources.map((source, i) => [source, inputs[i]])));
  const graph = { inputs, outputs: new Map(outputTensors.map((tensor, i) => [String(i), tensor])) };
  const { steps } = automaticGroups(graph, wasmTarget(false), {});
  const calls = steps.map((step) => ({ kind: 'call', call: { ...step, group: 0 } }) as const);
  const program = link({
    ...interfaceOf(graph),
    inputTensors: inputs,
    outputTensors,
    groups: [{ name: 'constants', nodes: [], operators: [] }],
    code: calls,
    weights: await gatherWeights(calls),
  });
  const code = await emitWasm(program, { variants: [{ relaxed: false, threads: false }] });
  const prepared = (await instantiate(program, code, memory)).prepare();
  for (const [i, source] of sources.entries()) {
    const [whole, part] = [dataOf(source), bytesIn(prepared.inputs[i])];
    eachRun(source, boxIn(boxes, source), (from, to, length) => part.set(whole.subarray(from, from + length), to));
  }
  prepared.run();
  for (const [i, result] of results.entries()) {
    const [whole, part] = [destinations.get(result) as Uint8Array, bytesIn(prepared.outputs[i])];
    eachRun(result, boxIn(boxes, result), (to, from, length) => whole.set(part.subarray(from, from + length), to));
  }
}

/** Computes tensors that depend on constants alone, each into the bytes that it is mapped to. */
export async function computeInto(destinations: ReadonlyMap<Tensor, Uint8Array>, budget = BATCH_BYTES): Promise<void> {
  // One memory serves all batches, since only a garbage collection would give one back.
  let memory: WebAssembly.Memory | undefined;
  for (const batch of planBatches([...destinations.keys()], budget)) {
    memory ??= new WebAssembly.Memory({ initial: 1 });
    await runBatch(batch, destinations, memory);
  }
}

/** Lays out the constants that `code` reads, and copies or computes each into its place. */
export async function gatherWeights(code: Code): Promise<Weights> {
  const constants = [...new Set(flattened(code).flatMap(tensorsOf))].filter(({ op }) => op.kind === 'constant');
  const firstOf = firstOfEqual();
  const offsets = new Map<Tensor, number>();
  let end = 0;
  for (const tensor of new Set(constants.map(firstOf))) {
    const offset = Math.ceil(end / WEIGHT_ALIGNMENT) * WEIGHT_ALIGNMENT;
    offsets.set(tensor, offset);
    end = offset + (staticBytes(tensor) as number);
  }
  if (end >= MAX_WEIGHT_BYTES)
    throw new TopiError('limit', `the weights take ${end} bytes, which is past the limit of 4 GiB`);
  const bytes = new Uint8Array(end);
  const deferred = new Map<Tensor, Uint8Array>();
  for (const [tensor, offset] of offsets) {
    const [formula, place] = [formulaOf(tensor), bytes.subarray(offset, offset + (staticBytes(tensor) as number))];
    if (formula) deferred.set(formula, place);
    else place.set(dataOf(tensor));
  }
  await computeInto(deferred);
  return { bytes, offsets: new Map(constants.map((tensor) => [tensor, offsets.get(firstOf(tensor)) as number])) };
}
