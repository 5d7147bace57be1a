import { simplify } from '../../../ir/arith/simplify.ts';
import { bytesOf } from '../../../ir/dtype.ts';
import type { Size } from '../../../ir/expr.ts';
import { sizesSetBy } from '../../../ir/instructions.ts';
import type { Kernel, Program, State } from '../../../ir/program.ts';
import { volume } from '../../../ir/shape.ts';
import { braces } from '../../gpu/emit/lines.ts';
import { type BodyContext, bodyLines, checkLines } from './body.ts';
import { HostSizes } from './host-sizes.ts';
import type { KernelCode } from './kernel.ts';
import { sessionSignatures } from './session-header.ts';
import { SESSION_FUNCTIONS, SESSION_NAMES, SESSION_TYPES } from './session-support.ts';
import { FAULT_BYTES, reservedBytes } from './workspace.ts';

// A model with a body learns its sizes as it runs, so the caller cannot give it all its memory first. A session owns that
// memory, with the outputs and the state.

const listed = (count: number): number => Math.max(1, count);

/** Gives each size that the caller left as -1 the extent of the state that is kept, or else 0. */
function dimsLines({ symbols, inputs, states = [] }: Program): string[] {
  return symbols.flatMap((symbol, i) => {
    const owners = states.flatMap(({ input }, k) => {
      const axis = inputs[input].shape.indexOf(symbol);
      return axis < 0 ? [] : [{ input, axis, kept: `session->kept[${k}]` }];
    });
    // A state that is given has a size which only the caller knows.
    const isLeftOut = `dims[${i}] == -1${owners.map(({ input }) => ` && !given[${input}]`).join('')}`;
    return [
      `dims[${i}] = asked[${i}];`,
      ...owners.map(({ axis, kept }) => `if (${isLeftOut} && ${kept}.isSet) dims[${i}] = ${kept}.shape[${axis}];`),
      ...(owners.length > 0 ? [`if (${isLeftOut}) dims[${i}] = 0;`] : []),
    ];
  });
}

function stateLines({ input, output, growth }: State, k: number, sizes: HostSizes, context: BodyContext): string[] {
  const { inputs, outputs, states = [] } = context.program;
  const shape = inputs[input].shape.map((extent) => sizes.text(extent));
  const capacity = growth && `dims[${context.sizes.indexOf(growth.capacity)}]`;
  const follows = states.slice(0, k).some((earlier) => growth && earlier.growth?.capacity === growth.capacity);
  const needed = follows ? capacity : growth ? sizes.text(outputs[output].shape[growth.axis]) : '0';
  return braces('', [
    `Kept &kept = session->kept[${k}];`,
    `const int64_t shape[12] = {${shape.map((extent) => `int64_t(${extent})`).join(', ')}};`,
    `if (kept.isSet && !given[${input}] && memcmp(shape, kept.shape, sizeof shape)) return Error::State;`,
    `if (status == cudaSuccess) status = lay_out_state(States[${k}], kept, given[${input}], shape, ${needed}, ${follows}, stream);`,
    `if (${growth ? 'true' : `!given[${input}]`}) inputs[${input}] = (kept.usesSpare ? kept.spare : kept.block).data;`,
    ...(capacity && !follows ? [`${capacity} = kept.usesSpare ? kept.spareCapacity : kept.capacity;`] : []),
  ]);
}

function runLines(context: BodyContext): string[] {
  const { program, kernels, sizes, withSizes } = context;
  const { inputs, outputs, symbols, requirements, faults, body = [], states = [] } = program;
  const isState = (input: number): boolean => states.some((state) => state.input === input);
  return [
    '[[maybe_unused]] const auto *const model = session->model;',
    `[[maybe_unused]] int64_t dims[${listed(sizes.length)}] = {}, turns = 0;`,
    `[[maybe_unused]] const void *inputs[${listed(inputs.length)}] = {};`,
    `if (${[inputs.length > 0 ? '!given' : 'false', ...(symbols.length > 0 ? ['!asked'] : [])].join(' || ')}) return Error::Argument;`,
    ...dimsLines(program),
    ...symbols.map((_, i) => `if (dims[${i}] < 0 || dims[${i}] > INT32_MAX) return Error::Dims;`),
    `cudaError_t status = grow(session->workspace, ${Math.max(FAULT_BYTES, reservedBytes(kernels))}, stream);`,
    '[[maybe_unused]] char *const arena = session->workspace.data;',
    '[[maybe_unused]] void *const workspace = arena;',
    'if (status == cudaSuccess) status = cudaMemsetAsync(workspace, 0, sizeof(int), cudaStream_t(stream));',
    ...braces(
      '',
      withSizes((own) => [
        ...checkLines(requirements, own),
        ...inputs.flatMap(({ shape }, i) => [
          `inputs[${i}] = given[${i}];`,
          `if (!is_usable(given[${i}], ${isState(i) ? `!given[${i}]` : own.text(simplify(volume(shape).eq(0)))})) return Error::Argument;`,
        ]),
        ...states.flatMap((state, k) => stateLines(state, k, own, context)),
      ]),
    ),
    ...bodyLines(body, context),
    faults.length > 0
      ? 'if (const int code = wait_for(session, status, stream)) return code;'
      : 'if (status != cudaSuccess) return from_cuda(status);',
    ...withSizes((own) =>
      outputs.flatMap(({ shape }, i) =>
        shape.map((extent, axis) => `session->shapes[${i}][${axis}] = ${own.text(extent)};`),
      ),
    ),
    ...states.map((_, k) => `if (!options.leaves_state) keep_state(States[${k}], session->kept[${k}], session);`),
    'return 0;',
  ];
}

/** The functions of a session: what is private to `model.cu`, and the C interface. */
export function emitSession(
  program: Program,
  kernels: ReadonlyMap<Kernel, KernelCode>,
  prefix: string,
  reserved: readonly string[],
): { readonly internal: string[]; readonly exported: string[] } {
  const { symbols, inputs, outputs, slots, body = [], states = [] } = program;
  const capacities = new Set(states.flatMap(({ growth }) => growth?.capacity ?? []));
  const sizes: Size[] = [...symbols, ...capacities, ...sizesSetBy(body)];
  const withSizes: BodyContext['withSizes'] = (write) => {
    const own = new HostSizes(sizes, [
      ...reserved,
      ...SESSION_NAMES,
      'States',
      'given',
      'asked',
      'kept',
      'code',
      'Fault',
    ]);
    const lines = write(own);
    return [...own.declarations, ...lines];
  };
  const declared = sessionSignatures(prefix);
  const define = (name: keyof typeof declared, lines: readonly string[]): string =>
    braces(`extern "C" ${declared[name]}`, lines).join('\n');
  const table = states.map(({ input, output, growth }) => {
    const { shape, dtype } = inputs[input];
    return `{${input}, ${output}, ${shape.length}, ${bytesOf(dtype)}, ${growth?.axis ?? -1}}`;
  });
  const internal = [
    SESSION_TYPES,
    `[[maybe_unused]] const StateInfo States[${listed(states.length)}] = {${table.join(', ')}};`,
    `struct Session {
  const ${prefix}_t *model;
  Block workspace, outputs[${outputs.length}], slots[${listed(slots.length)}];
  Kept kept[${listed(states.length)}];
  int64_t shapes[${outputs.length}][12];
  bool hasOutputs;
  char failure[1024];
};`,
    `using Options = ${prefix}_options_t;`,
    SESSION_FUNCTIONS,
    braces(
      'int run_body(Session *session, [[maybe_unused]] const void *const *given, [[maybe_unused]] const int64_t *asked,\n    [[maybe_unused]] const Options &options, void *stream)',
      runLines({ program, kernels, sizes, withSizes }),
    ).join('\n'),
  ];
  const ranks = `const int ranks[] = {${outputs.map(({ shape }) => shape.length).join(', ')}};`;
  const exported = [
    `struct ${prefix}_session_t : Session {};`,
    define('session_create', [
      'if (!model || !out) return Error::Argument;',
      `*out = static_cast<${prefix}_session_t *>(calloc(1, sizeof **out));`,
      'if (!*out) return Error::Memory;',
      '(*out)->model = model;',
      'return 0;',
    ]),
    define('session_run', [
      'if (!session) return Error::Argument;',
      '*session->failure = 0;',
      'const int code = run_body(session, inputs, dims, options ? *options : Options{-1, nullptr, nullptr, 0}, stream);',
      'if (!*session->failure) snprintf(session->failure, sizeof session->failure, "%s", sentence_for(code));',
      'session->hasOutputs = code == 0;',
      'return code;',
    ]),
    define('session_output', [
      ranks,
      `if (!session || !session->hasOutputs || output < 0 || output >= ${outputs.length}) return Error::Argument;`,
      'if (shape) memcpy(shape, session->shapes[output], ranks[output] * sizeof *shape);',
      'if (data) *data = session->outputs[output].data;',
      `for (int k = 0; k < ${states.length}; k++)`,
      '  if (data && States[k].output == output) *data = nullptr;',
      'return 0;',
    ]),
    define('session_state', [
      ...braces(`for (int k = 0; session && k < ${states.length}; k++)`, [
        'if (States[k].input != input) continue;',
        'const Kept &kept = session->kept[k];',
        'if (!kept.isSet) return Error::State;',
        'if (shape) memcpy(shape, kept.shape, States[k].rank * sizeof *shape);',
        'return into ? from_cuda(copy_state(States[k], kept, into, stream)) : 0;',
      ]),
      'return Error::Argument;',
    ]),
    define('session_reset', ['if (session)', '  for (Kept &kept : session->kept) kept.isSet = false;']),
    define('session_explain', ['return session ? session->failure : sentence_for(Error::Argument);']),
    define('session_destroy', [
      'if (!session) return;',
      'cudaFree(session->workspace.data);',
      'for (Block &block : session->outputs) cudaFree(block.data);',
      'for (Block &block : session->slots) cudaFree(block.data);',
      'for (Kept &kept : session->kept) cudaFree(kept.block.data), cudaFree(kept.spare.data);',
      'free(session);',
    ]),
  ];
  return { internal, exported };
}
