// The part of a session that is the same for every model. It follows the tables and the struct that `session.ts` writes.

export const SESSION_NAMES: readonly string[] = [
  'Block',
  'Kept',
  'StateInfo',
  'Session',
  'grow',
  'exchange',
  'copy_rows',
  'append_rows',
  'wait_for',
  'read_size',
  'fail',
  'begin_turn',
  'rows_of',
  'sentence_for',
  'Options',
  'lay_out_state',
  'keep_state',
  'copy_state',
  'run_body',
  'session',
  'options',
  'turns',
  'needed',
  'bound',
  'failure',
];

export const SESSION_TYPES = `// Device memory that can grow, and so move.
struct Block {
  char *data;
  size_t bytes;
};

struct StateInfo {
  int input, output, rank, elementBytes;
  int axis; // along which it grows in place, or -1
};

// A state as the last run left it. One that grows in place has room for capacity positions along its axis.
struct Kept {
  Block block, spare;
  bool isSet, usesSpare;
  int64_t capacity, spareCapacity, shape[12];
};`;

export const SESSION_FUNCTIONS = `void exchange(Block &a, Block &b) {
  const Block was = a;
  a = b;
  b = was;
}

// Makes a block hold at least that many bytes, of which the first stay as they are.
cudaError_t grow(Block &block, int64_t bytes, void *stream, int64_t kept = 0) {
  if (size_t(bytes) <= block.bytes) return cudaSuccess;
  // A size that has grown once is likely to again, and leaving room makes that cheap.
  const size_t roomy = block.bytes + block.bytes / 2;
  Block larger = {nullptr, size_t(bytes) < roomy ? roomy : size_t(bytes)};
  cudaError_t status = cudaMalloc(&larger.data, larger.bytes);
  if (status != cudaSuccess) return status;
  if (kept > 0) status = cudaMemcpyAsync(larger.data, block.data, kept, cudaMemcpyDeviceToDevice, cudaStream_t(stream));
  if (status == cudaSuccess && block.data) status = cudaStreamSynchronize(cudaStream_t(stream));
  exchange(block, larger);
  cudaFree(larger.data);
  return status;
}

cudaError_t copy_rows(void *to, int64_t toPitch, const void *from, int64_t fromPitch, int64_t rows, int64_t bytes, void *stream) {
  if (rows == 0 || bytes == 0) return cudaSuccess;
  if (rows == 1) return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, cudaStream_t(stream));
  return cudaMemcpy2DAsync(to, toPitch, from, fromPitch, bytes, rows, cudaMemcpyDeviceToDevice, cudaStream_t(stream));
}

[[maybe_unused]] cudaError_t append_rows(Block &to, const void *from, int64_t rows, int64_t kept, int64_t added, int64_t pitch, void *stream) {
  const cudaError_t status = grow(to, rows * pitch, stream, kept);
  return status == cudaSuccess ? copy_rows(to.data + kept, pitch, from, added, rows, added, stream) : status;
}

template <typename... Numbers>
int fail(Session *session, int code, const char *format, Numbers... numbers) {
  snprintf(session->failure, sizeof session->failure, format, "", static_cast<long long>(numbers)...);
  return code;
}

// Waits for the device, and gives the fault that a kernel has met, if any.
[[maybe_unused]] int wait_for(Session *session, cudaError_t status, void *stream) {
  auto fault = Fault{};
  if (status == cudaSuccess)
    status = cudaMemcpyAsync(&fault, session->workspace.data, sizeof fault, cudaMemcpyDeviceToHost, cudaStream_t(stream));
  if (status == cudaSuccess) status = cudaStreamSynchronize(cudaStream_t(stream));
  if (status != cudaSuccess || !fault.code) return from_cuda(status);
  snprintf(session->failure, sizeof session->failure, "%s; the index is %s%llu", sentence_for(fault.code),
           fault.isNegative ? "-" : "", fault.isNegative ? 0 - fault.index : fault.index);
  return fault.code;
}

[[maybe_unused]] int read_size(Session *session, cudaError_t status, int64_t &size, const void *from, const char *format, void *stream) {
  if (status == cudaSuccess) status = cudaMemcpyAsync(&size, from, sizeof size, cudaMemcpyDeviceToHost, cudaStream_t(stream));
  if (const int code = wait_for(session, status, stream)) return code;
  return size < 0 || size > INT32_MAX ? fail(session, Error::Size, format, size) : 0;
}

[[maybe_unused]] int begin_turn(Session *session, cudaError_t status, const Options &options, int64_t turn, const char *format) {
  const int64_t most = options.max_turns < 0 || options.max_turns >= INT32_MAX ? INT32_MAX - 1 : options.max_turns;
  if (status != cudaSuccess) return from_cuda(status);
  if (turn > most) return fail(session, Error::Turns, format, most);
  return options.should_stop && options.should_stop(options.context) ? Error::Stopped : 0;
}

// A state is rows that end at its axis. Gives their number, and the bytes of one position along that axis.
int64_t rows_of(const StateInfo &state, const int64_t *shape, int64_t &unit) {
  int64_t rows = 1;
  unit = state.elementBytes;
  for (int axis = 0; axis < state.rank; axis++)
    if (axis != state.axis) (axis < state.axis ? rows : unit) *= shape[axis];
  return rows;
}

// Puts a state where a run reads it. What is given, or zeros, replace what is kept only if that run succeeds.
// One that shares its capacity with an earlier state takes just the room that is needed.
[[maybe_unused]] cudaError_t lay_out_state(const StateInfo &state, Kept &kept, const void *given, const int64_t *shape, int64_t needed, bool isExact, void *stream) {
  const bool isKept = kept.isSet && !given;
  kept.usesSpare = !isKept;
  if (state.axis < 0 ? isKept || given : isKept && (isExact ? needed == kept.capacity : needed <= kept.capacity)) return cudaSuccess;
  int64_t unit;
  const int64_t rows = rows_of(state, shape, unit), length = (state.axis < 0 ? 1 : shape[state.axis]) * unit;
  const int64_t most = INT32_MAX / size_max(1, rows * unit / state.elementBytes);
  const int64_t capacity = state.axis < 0 ? 1 : isExact ? needed : size_max(needed, size_min(size_max(16, needed + needed / 2), most));
  cudaError_t status = grow(kept.spare, rows * capacity * unit, stream);
  kept.spareCapacity = capacity;
  if (status != cudaSuccess || rows * capacity * unit == 0) return status;
  if (given) return copy_rows(kept.spare.data, capacity * unit, given, length, rows, length, stream);
  if (!isKept) return cudaMemsetAsync(kept.spare.data, 0, rows * capacity * unit, cudaStream_t(stream));
  status = copy_rows(kept.spare.data, capacity * unit, kept.block.data, kept.capacity * unit, rows, length, stream);
  if (status == cudaSuccess) status = cudaStreamSynchronize(cudaStream_t(stream));
  if (status != cudaSuccess) return status;
  exchange(kept.block, kept.spare);
  kept.capacity = capacity;
  cudaFree(kept.spare.data);
  kept.spare = Block{};
  return cudaSuccess;
}

[[maybe_unused]] void keep_state(const StateInfo &state, Kept &kept, Session *session) {
  if (state.axis < 0) exchange(kept.block, session->outputs[state.output]);
  else if (kept.usesSpare) exchange(kept.block, kept.spare), kept.capacity = kept.spareCapacity;
  memcpy(kept.shape, session->shapes[state.output], sizeof kept.shape);
  kept.isSet = true;
}

[[maybe_unused]] cudaError_t copy_state(const StateInfo &state, const Kept &kept, void *into, void *stream) {
  int64_t unit;
  const int64_t rows = rows_of(state, kept.shape, unit), length = (state.axis < 0 ? 1 : kept.shape[state.axis]) * unit;
  return copy_rows(into, length, kept.block.data, kept.capacity * unit, rows, length, stream);
}`;
