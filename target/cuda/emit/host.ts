import { simplify } from '../../../ir/arith/simplify.ts';
import type { Kernel, Port, Program } from '../../../ir/program.ts';
import { volume } from '../../../ir/shape.ts';
import { checksumOf } from '../../../support/checksum.ts';
import { braces, wrapList } from '../../gpu/emit/lines.ts';
import { CHECKSUM_NAMES, CHECKSUM_SOURCE, hexLiteral } from './checksum.ts';
import { errorsOf, FIRST_FAULT, FIRST_SHAPE_ERROR, signatures } from './header.ts';
import { HostSizes } from './host-sizes.ts';
import type { KernelCode } from './kernel.ts';
import { launchLines } from './launches.ts';
import { emitSession } from './session.ts';
import { optionsType } from './session-header.ts';
import { stringLiteral } from './text.ts';
import { distinctSizes, reservedBytes } from './workspace.ts';

/** The host's half of `model.cu`: what is private to it, and the C interface. */
export function emitHost(
  program: Program,
  kernels: ReadonlyMap<Kernel, KernelCode>,
  prefix: string,
): Record<'types' | 'internal' | 'exported', string[]> {
  const { symbols, requirements, slots, outputs, inputs, weights, faults, calls } = program;
  const declared = signatures(prefix);
  const kernelNames = [...kernels.values()].map(({ name }) => name);
  const reserved = [
    ...kernelNames,
    ...CHECKSUM_NAMES,
    'check_dims',
    'plan_workspace',
    'is_usable',
    'from_cuda',
    'sentence_for',
    'Error',
  ];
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
  const errorNames = errorsOf(program).map(([name], i) => `${name[0]}${name.slice(1).toLowerCase()} = ${i + 1}`);
  const isUsable = (array: string, { shape }: Port, i: number, sizes: HostSizes): string =>
    `if (!is_usable(${array} ? ${array}[${i}] : nullptr, ${sizes.text(simplify(volume(shape).eq(0)))})) return Error::Argument;`;

  const common = [
    `struct Error {\n  enum { ${errorNames.join(', ')} };\n};`,
    'int from_cuda(cudaError_t status) {\n  return -int(status);\n}',
    ...(weights.length > 0 ? [CHECKSUM_SOURCE] : []),
    `bool is_usable(const void *pointer, bool isEmpty) {
  return isEmpty || (pointer && reinterpret_cast<uintptr_t>(pointer) % 16 == 0);
}`,
  ];
  const planning = (): string[] => [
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
    ...errorsOf(program).map(([, message], i) => [i + 1, message] as const),
    ...requirements.map(({ message }, i) => [FIRST_SHAPE_ERROR + i, message.map(String).join('')] as const),
    ...faults.map((message, i) => [FIRST_FAULT + i, message] as const),
  ];
  const shapeFunction = (kind: 'input' | 'output', ports: readonly Port[]): string =>
    define(`extern "C" ${declared[`${kind}_shape`]}`, [checkDims], (sizes) => [
      ...ports.flatMap(({ shape }, i) =>
        braces(`if (${kind} == ${i}${shape.length > 0 ? ' && shape' : ''})`, [
          ...shape.map((extent, axis) => `shape[${axis}] = ${sizes.text(extent)};`),
          'return 0;',
        ]),
      ),
      'return Error::Argument;',
    ]);
  const create = define(`extern "C" ${declared.create}`, [], () => [
    'if (!out || (bytes > 0 && !weights)) return Error::Argument;',
    '*out = nullptr;',
    `if (bytes != ${weights.length}u) return Error::Weights;`,
    ...(weights.length > 0
      ? [
          `if (checksum_of(static_cast<const char *>(weights), bytes) != ${hexLiteral(checksumOf(weights))}) return Error::Weights;`,
        ]
      : []),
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
  ]);
  const running = (): string[] => [
    define(`extern "C" ${declared.workspace_bytes}`, ['if (!out) return Error::Argument;', checkDims], () => [
      declareSlots,
      '*out = plan_workspace(dims, slots);',
      'return 0;',
    ]),
    shapeFunction('input', inputs),
    shapeFunction('output', outputs),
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
      ...calls.flatMap((call) => launchLines(program, call, kernels.get(call.kernel) as KernelCode, sizes)),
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
    define(`extern "C" ${declared.explain}`, ['if (!text) return Error::Argument;'], () => [
      `const int code = ${prefix}_check(model, workspace, stream);`,
      `snprintf(text, bytes, "%s", ${prefix}_error(code));`,
      ...(faults.length === 0
        ? []
        : [
            'auto fault = Fault{};',
            `if (code < ${FIRST_FAULT} || cudaMemcpy(&fault, workspace, sizeof fault, cudaMemcpyDeviceToHost)) return code;`,
            `snprintf(text, bytes, "%s; the index is %s%llu", ${prefix}_error(code), fault.isNegative ? "-" : "",`,
            '         fault.isNegative ? 0 - fault.index : fault.index);',
          ]),
      'return code;',
    ]),
  ];
  const sentences = define('const char *sentence_for(int code)', [], () =>
    braces('switch (code)', [
      'case 0: return "no error";',
      ...messages.map(([code, message]) => `case ${code}: return ${stringLiteral(message)};`),
      'default: return code < 0 ? cudaGetErrorString(cudaError_t(-code)) : "an unknown error code";',
    ]),
  );
  const own = program.body
    ? emitSession(program, kernels, prefix, reserved)
    : { internal: planning(), exported: running() };
  return {
    types: [`struct ${prefix}_t {\n  char *weights;\n};`, ...(program.body ? [`${optionsType(prefix)};`] : [])],
    internal: [...common, sentences, ...own.internal],
    exported: [
      create,
      define(`extern "C" ${declared.error}`, [], () => ['return sentence_for(code);']),
      ...own.exported,
      define(`extern "C" ${declared.destroy}`, [], () => ['if (model) cudaFree(model->weights);', 'free(model);']),
    ],
  };
}
