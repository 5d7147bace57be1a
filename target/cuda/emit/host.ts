import { constant, constantOf } from '../../../ir/construct.ts';
import type { Expr } from '../../../ir/expr.ts';
import type { Call, Place, Port, Program, Routine } from '../../../ir/program.ts';
import { volume } from '../../../ir/shape.ts';
import { simplify } from '../../../ir/simplify.ts';
import { LIMITS } from '../launch.ts';
import { FIRST_FAULT, FIRST_SHAPE_ERROR, GENERAL_ERRORS, signatures } from './header.ts';
import { SLOT_ALIGNMENT } from './helpers.ts';
import { HostSizes } from './host-sizes.ts';
import { type Kernel, mayExceedGrid } from './kernel.ts';
import { braces, commentText, stringLiteral, wrapList } from './text.ts';

/** As many addresses as `write_addresses` takes at once. */
const ADDRESSES_PER_LAUNCH = 256;

/** The bytes at the start of the workspace, before the slots: the fault word, then the table of addresses. */
function reservedBytes(kernels: ReadonlyMap<Routine, Kernel>): number {
  const needs = [...kernels].map(([{ params }, kernel]) =>
    kernel.takesTable ? 8 + 8 * params.length : +kernel.faults,
  );
  return Math.ceil(needs.reduce((a, b) => Math.max(a, b), 0) / SLOT_ALIGNMENT) * SLOT_ALIGNMENT;
}

/** A slot's sizes, with only the greatest of the constant ones. */
function distinctSizes(sizes: readonly Expr[]): Expr[] {
  const known = sizes.reduce((most, size) => Math.max(most, constantOf(size) ?? 0), 0);
  const open = [...new Set(sizes)].filter(({ kind }) => kind !== 'const');
  return known > 0 || open.length === 0 ? [...open, constant(known, 'int64')] : open;
}

/** The size of the workspace, unless it depends on a symbol. */
export function workspaceBytes({ slots }: Program, kernels: ReadonlyMap<Routine, Kernel>): number | null {
  const largest = slots.map((sizes) => constantOf(distinctSizes(sizes)[0]) ?? Number.NaN);
  const total = largest.reduce((sum, bytes) => sum + Math.ceil(bytes / SLOT_ALIGNMENT) * SLOT_ALIGNMENT, 0);
  return Number.isNaN(total) ? null : reservedBytes(kernels) + total;
}

/** The host's half of `model.cu`: what is private to it, and the C interface. */
export function emitHost(
  program: Program,
  kernels: ReadonlyMap<Routine, Kernel>,
  faults: readonly string[],
  prefix: string,
): { readonly internal: string[]; readonly exported: string[] } {
  const { symbols, requirements, slots, outputs, inputs, weights, calls } = program;
  const declared = signatures(prefix);
  const kernelNames = [...kernels.values()].map(({ name }) => name);
  const reserved = [...kernelNames, 'check_dims', 'plan_workspace', 'is_usable', 'from_cuda', 'Error'];
  /** A function, preceded by `checks` and then by the sizes that its `body` turns out to use. */
  const define = (head: string, checks: readonly string[], body: (sizes: HostSizes) => string[]): string => {
    const sizes = new HostSizes(symbols, reserved);
    const lines = body(sizes);
    return braces(head, [...checks, ...sizes.declarations, ...lines]).join('\n');
  };
  const checkDims = 'if (const int status = check_dims(dims)) return status;';
  const dimsChecks = [
    'if (!dims) return Error::Argument;',
    ...braces(`for (int i = 0; i < ${symbols.length}; i++)`, [
      'if (dims[i] < 0 || dims[i] > INT32_MAX) return Error::Dims;',
    ]),
  ];
  const errorNames = GENERAL_ERRORS.map(([name], i) => `${name[0]}${name.slice(1).toLowerCase()} = ${i + 1}`);
  const isUsable = (array: string, { shape }: Port, i: number, sizes: HostSizes): string =>
    `if (!is_usable(${array} ? ${array}[${i}] : nullptr, ${sizes.text(simplify(volume(shape).eq(0)))})) return Error::Argument;`;

  const internal = [
    `struct Error {\n  enum { ${errorNames.join(', ')} };\n};`,
    'int from_cuda(cudaError_t status) {\n  return -int(status);\n}',
    `bool is_usable(const void *pointer, bool isEmpty) {
  return isEmpty || (pointer && reinterpret_cast<uintptr_t>(pointer) % 16 == 0);
}`,
    define(
      `int check_dims(const int64_t *${symbols.length > 0 ? 'dims' : ''})`,
      symbols.length > 0 ? dimsChecks : [],
      (sizes) => [
        ...requirements.map(
          ({ condition }, i) => `if (${sizes.text(condition.not())}) return ${FIRST_SHAPE_ERROR + i};`,
        ),
        'return 0;',
      ],
    ),
    define(
      `// Gives the size of the workspace and the place of each slot, which holds one buffer at a time.
size_t plan_workspace([[maybe_unused]] const int64_t *dims, [[maybe_unused]] size_t *slots)`,
      [],
      (sizes) => [
        `size_t bytes = ${reservedBytes(kernels)};`,
        ...slots.flatMap((needs, i) =>
          wrapList(
            `slots[${i}] = take_slot(bytes, {`,
            distinctSizes(needs).map((size) => sizes.text(size)),
            '});',
          ),
        ),
        'return bytes;',
      ],
    ),
  ];

  const declareSlots = `size_t slots[${Math.max(1, slots.length)}];`;
  const messages = [
    ...GENERAL_ERRORS.map(([, message], i) => [i + 1, message] as const),
    ...requirements.map(({ message }, i) => [FIRST_SHAPE_ERROR + i, message.map(String).join('')] as const),
    ...faults.map((message, i) => [FIRST_FAULT + i, message] as const),
  ];
  const exported = [
    `struct ${prefix}_t {\n  char *weights;\n};`,
    define(`extern "C" ${declared.create}`, [], () => [
      'if (!out || (bytes > 0 && !weights)) return Error::Argument;',
      '*out = nullptr;',
      `if (bytes != ${weights.length}u) return Error::Weights;`,
      `${prefix}_t *model = static_cast<${prefix}_t *>(calloc(1, sizeof(${prefix}_t)));`,
      'if (!model) return Error::Memory;',
      ...(weights.length === 0
        ? []
        : [
            'cudaError_t status = cudaMalloc(&model->weights, bytes);',
            'if (status == cudaSuccess) status = cudaMemcpy(model->weights, weights, bytes, cudaMemcpyHostToDevice);',
            '// A copy from pageable memory may return early, and a run on a non-blocking stream would not wait for it.',
            'if (status == cudaSuccess) status = cudaStreamSynchronize(nullptr);',
            ...braces('if (status != cudaSuccess)', [
              'cudaFree(model->weights);',
              'free(model);',
              'return from_cuda(status);',
            ]),
          ]),
      '*out = model;',
      'return 0;',
    ]),
    define(`extern "C" ${declared.workspace_bytes}`, ['if (!out) return Error::Argument;', checkDims], () => [
      declareSlots,
      '*out = plan_workspace(dims, slots);',
      'return 0;',
    ]),
    define(`extern "C" ${declared.output_shape}`, [checkDims], (sizes) => [
      ...outputs.flatMap(({ shape }, i) =>
        braces(`if (output == ${i}${shape.length > 0 ? ' && shape' : ''})`, [
          ...shape.map((extent, axis) => `shape[${axis}] = ${sizes.text(extent)};`),
          'return 0;',
        ]),
      ),
      'return Error::Argument;',
    ]),
    define(`extern "C" ${declared.run}`, [checkDims], (sizes) => [
      declareSlots,
      'if (!model || !is_usable(workspace, plan_workspace(dims, slots) == 0)) return Error::Argument;',
      ...inputs.map((port, i) => isUsable('inputs', port, i, sizes)),
      ...outputs.map((port, i) => isUsable('outputs', port, i, sizes)),
      ...(slots.length + reservedBytes(kernels) > 0
        ? ['[[maybe_unused]] char *const arena = static_cast<char *>(workspace);']
        : []),
      faults.length > 0
        ? 'cudaError_t status = cudaMemsetAsync(workspace, 0, sizeof(int), static_cast<cudaStream_t>(stream));'
        : 'cudaError_t status = cudaSuccess;',
      ...calls.flatMap((call) => launchLines(program, call, kernels.get(call.routine) as Kernel, sizes)),
      'return from_cuda(status);',
    ]),
    define(`extern "C" ${declared.check}`, [], () => [
      `if (!model${faults.length > 0 ? ' || !workspace' : ''}) return Error::Argument;`,
      'const cudaStream_t queue = static_cast<cudaStream_t>(stream);',
      ...(faults.length === 0
        ? ['return from_cuda(cudaStreamSynchronize(queue));']
        : [
            'int fault = 0;',
            'cudaError_t status = cudaMemcpyAsync(&fault, workspace, sizeof fault, cudaMemcpyDeviceToHost, queue);',
            'if (status == cudaSuccess) status = cudaStreamSynchronize(queue);',
            'return status == cudaSuccess ? fault : from_cuda(status);',
          ]),
    ]),
    define(`extern "C" ${declared.error}`, [], () =>
      braces('switch (code)', [
        'case 0: return "no error";',
        ...messages.map(([code, message]) => `case ${code}: return ${stringLiteral(message)};`),
        'default: return code < 0 ? cudaGetErrorString(cudaError_t(-code)) : "an unknown error code";',
      ]),
    ),
    define(`extern "C" ${declared.destroy}`, [], () => ['if (model) cudaFree(model->weights);', 'free(model);']),
  ];
  return { internal, exported };
}

function addressOf(place: Place): string {
  if (place.kind === 'weight') return `model->weights + ${place.offset}`;
  return place.kind === 'slot' ? `arena + slots[${place.index}]` : `${place.kind}s[${place.index}]`;
}

function launchLines({ kernels }: Program, call: Call, kernel: Kernel, sizes: HostSizes): string[] {
  const { grid, block, threads } = kernel.launch;
  if (threads === 0) return [];
  const dim3 = (extents: readonly string[]): string =>
    `dim3(${extents
      .slice(
        0,
        1 +
          Math.max(
            0,
            extents.findLastIndex((extent) => extent !== '1'),
          ),
      )
      .join(', ')})`;
  const capped = (extent: Expr, i: number): Expr =>
    mayExceedGrid(extent, i) ? extent.min(LIMITS.blocksInYAndZ) : extent;
  const blocks = grid.map((extent, i) =>
    extent.kind === 'const' ? sizes.text(capped(extent, i)) : `unsigned(${sizes.text(capped(extent, i))})`,
  );
  const start = (items: readonly string[]): string[] =>
    wrapList('if (status == cudaSuccess) status = launch(', items, ');');
  const addresses = call.args.map(addressOf);
  const lines = [`TOPI_BEFORE_KERNEL(${call.kernel}); // ${commentText(kernels[call.kernel].name)}`];
  for (let at = 0; kernel.takesTable && at < addresses.length; at += ADDRESSES_PER_LAUNCH) {
    const some = addresses.slice(at, at + ADDRESSES_PER_LAUNCH);
    const list = some.map(
      (address, i) => `${i === 0 ? 'Addresses{{' : ''}${address}${i + 1 === some.length ? '}}' : ''}`,
    );
    lines.push(
      ...start(['write_addresses', 'dim3(1)', 'dim3(1)', 'stream', `arena + ${8 + 8 * at}`, ...list, `${some.length}`]),
    );
  }
  const values = [
    ...(kernel.takesTable ? ['arena + 8'] : addresses),
    ...kernel.sizes.map((size) => sizes.text(size)),
    ...(kernel.faults ? ['workspace'] : []),
  ];
  return [...lines, ...start([kernel.name, dim3(blocks), dim3(block.map(String)), 'stream', ...values])];
}
