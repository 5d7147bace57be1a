import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { float, node, onnxModel } from './onnx.ts';
import { randomBytes, uniform } from './onnx-peer.ts';
import { int64, nested } from './tensors.ts';

// Small models with random weights, in the folders and with the names that transformers.js expects.

const [WIDTH, HEADS, HEAD, POSITIONS, MELS, FRAMES] = [32, 2, 16, 64, 80, 100];
const SPECIAL = ['[PAD]', '[UNK]', '<|endoftext|>', '<|startoftranscript|>', '<|notimestamps|>'];
const WORDS = 'the a cat dog bird sat ran flew on under over mat hill tree and then slowly far'.split(' ');
const VOCABULARY = [...WORDS, ...SPECIAL];
const idOf = (token) => VOCABULARY.indexOf(token);
const ids = (...shape) => ({ dtype: 'int64', shape });

/** Collects the nodes of a graph, and the weights of all of a model's graphs. `dtype` is how its products are stored. */
class Writer {
  nodes = [];

  constructor(dtype = 'fp32', shared = { initializers: {}, count: 0 }) {
    Object.assign(this, { dtype, shared });
  }

  /** An operand that is not a name is a constant. */
  op(type, operands, attrs, outputs = `v${this.shared.count++}`) {
    const names = operands.map((operand) => (typeof operand === 'string' ? operand : this.constant(operand)));
    this.nodes.push(node(type, names, outputs, attrs));
    return outputs;
  }

  constant(value, name = `c${this.shared.count++}`) {
    this.shared.initializers[name] = value;
    return name;
  }

  /** The same for the same name, so that two branches share it. */
  weight(name, shape, bound = 0.3, dtype = 'float32') {
    const seed = [...name].reduce((sum, letter) => (31 * sum + letter.charCodeAt(0)) % 65521, 1);
    return this.constant(uniform(shape, dtype, -bound, bound, seed), name);
  }

  dense(x, name, columns = WIDTH) {
    if (this.dtype === 'fp32') return this.op('MatMul', [x, this.weight(name, [WIDTH, columns])]);
    if (this.dtype === 'q4') {
      const stored = [randomBytes([columns, 1, WIDTH / 2], this.shared.count), this.weight(name, [columns], 0.05)];
      return this.op('com.microsoft.MatMulNBits', [x, ...stored], { K: WIDTH, N: columns, bits: 4, block_size: WIDTH });
    }
    const parts = ['codes', 'step', 'zero'].map((part) => `${name}.${part}`);
    const [codes, step, zero] = this.op('DynamicQuantizeLinear', [x], {}, parts);
    // Seven bits, since ONNX Runtime's sums of full bytes saturate on some processors.
    const sums = this.op('MatMulInteger', [codes, this.weight(name, [WIDTH, columns], 60, 'int8'), zero]);
    return this.op('Mul', [this.op('Cast', [sums], { to: 1 }), this.op('Mul', [step, nested(0.005)])]);
  }

  heads(x, name) {
    const split = this.op('Reshape', [this.dense(x, name), int64([0, 0, HEADS, HEAD])]);
    return this.op('Transpose', [split], { perm: [0, 2, 1, 3] });
  }

  normalised(x) {
    return this.op('LayerNormalization', [x, nested(Array(WIDTH).fill(1))], { epsilon: float(1e-5) });
  }

  /** `x` plus what it finds among `keys` and `values` where `mask` allows. */
  attended(x, name, [keys, values], mask) {
    const scores = this.op('MatMul', [
      this.heads(x, `${name}.q`),
      this.op('Transpose', [keys], { perm: [0, 1, 3, 2] }),
    ]);
    const masked = mask ? this.op('Where', [mask, scores, nested(-1e9)]) : scores;
    const mixed = this.op('MatMul', [this.op('Softmax', [masked]), values]);
    const joined = this.op('Reshape', [this.op('Transpose', [mixed], { perm: [0, 2, 1, 3] }), int64([0, 0, WIDTH])]);
    return this.normalised(this.op('Add', [x, this.dense(joined, `${name}.out`)]));
  }

  keysAndValues(x, name) {
    return KINDS.map((kind) => this.heads(x, `${name}.${kind}`));
  }

  extent(x, axis) {
    return this.op('Gather', [this.op('Shape', [x]), int64(axis)]);
  }

  /** The embeddings of `input_ids` after `seen` tokens, and which of all the tokens each may see. */
  embedded(seen = int64(0)) {
    const total = this.op('Add', [seen, this.extent('input_ids', 1)]);
    const [all, positions] = [int64(0), seen].map((start) => this.op('Range', [start, total, int64(1)]));
    const x = this.op('Add', [
      this.op('Gather', [this.weight('words', [VOCABULARY.length, WIDTH], 1), 'input_ids']),
      this.op('Gather', [this.weight('places', [POSITIONS, WIDTH], 1), positions]),
    ]);
    return { x, causal: this.op('LessOrEqual', [all, this.op('Unsqueeze', [positions, int64([1])])]) };
  }

  padding() {
    return this.op('Unsqueeze', [this.op('Cast', ['attention_mask'], { to: 9 }), int64([1, 2])]);
  }

  /** A graph with these values as its outputs. */
  graph(results, prefix = '') {
    const outputs = Object.entries(results).map(([name, value]) => this.op('Identity', [value], {}, prefix + name));
    return { nodes: this.nodes, outputs: Object.fromEntries(outputs.map((name) => [name, { dtype: 'float32' }])) };
  }

  model(inputs, graph) {
    return onnxModel({ domains: ['com.microsoft'], inputs, initializers: this.shared.initializers, ...graph });
  }
}

const KINDS = ['key', 'value'];
const named = (prefix, values) => Object.fromEntries(KINDS.map((kind, i) => [`${prefix}.${kind}`, values[i]]));
const pastOf = (prefix, length) => named(prefix, Array(2).fill(['batch_size', HEADS, length, HEAD]));
const extended = (w, prefix, added) =>
  KINDS.map((kind, i) => w.op('Concat', [`${prefix}.${kind}`, added[i]], { axis: 2 }));
const TOKENS = { input_ids: ids('batch_size', 'sequence_length') };

function encoder() {
  const w = new Writer();
  const { x } = w.embedded();
  const last_hidden_state = w.attended(x, 'self', w.keysAndValues(x, 'self'), w.padding());
  return w.model({ ...TOKENS, attention_mask: TOKENS.input_ids }, w.graph({ last_hidden_state }));
}

function decoder(dtype) {
  const [w, past] = [new Writer(dtype), 'past_key_values.0'];
  const { x, causal } = w.embedded(w.extent(`${past}.key`, 2));
  const present = extended(w, past, w.keysAndValues(x, 'self'));
  const logits = w.dense(w.attended(x, 'self', present, w.op('And', [causal, w.padding()])), 'head', WORDS.length);
  const inputs = { ...TOKENS, attention_mask: ids('batch_size', 'total_length'), ...pastOf(past, 'past_length') };
  return w.model(inputs, w.graph({ logits, ...named('present.0', present) }));
}

function speechEncoder() {
  const w = new Writer();
  const filtered = w.op('Conv', ['input_features', w.weight('filter', [WIDTH, MELS, 3])], {
    pads: [1, 1],
    strides: [2],
  });
  const x = w.normalised(w.op('Transpose', [w.op('Gelu', [filtered])], { perm: [0, 2, 1] }));
  const last_hidden_state = w.attended(x, 'self', w.keysAndValues(x, 'self'));
  return w.model(
    { input_features: ['batch_size', 'feature_size', 'encoder_sequence_length'] },
    w.graph({ last_hidden_state }),
  );
}

/** As Optimum merges it: one branch for the first step, and one that has the caches and gives no new encoder cache. */
function speechDecoder() {
  const outer = new Writer();
  const [own, heard] = ['decoder', 'encoder'].map((side) => `past_key_values.0.${side}`);
  const branch = (isCached, prefix) => {
    const w = new Writer('fp32', outer.shared);
    const { x, causal } = w.embedded(isCached ? w.extent(`${own}.key`, 2) : undefined);
    const added = w.keysAndValues(x, 'self');
    const present = isCached ? extended(w, own, added) : added;
    const sound = isCached
      ? KINDS.map((kind) => `${heard}.${kind}`)
      : w.keysAndValues('encoder_hidden_states', 'cross');
    const logits = w.dense(w.attended(w.attended(x, 'self', present, causal), 'cross', sound), 'head', WORDS.length);
    const given = isCached ? Array(2).fill(uniform([0, HEADS, 1, HEAD], 'float32', 0, 1)) : sound;
    return w.graph({ logits, ...named('present.0.decoder', present), ...named('present.0.encoder', given) }, prefix);
  };
  const branches = { then_branch: branch(true, 'then/'), else_branch: branch(false, 'else/') };
  const outputs = Object.keys(branches.then_branch.outputs).map((name) => name.replace('then/', ''));
  const inputs = {
    ...TOKENS,
    encoder_hidden_states: ['batch_size', 'encoder_sequence_length / 2', WIDTH],
    ...pastOf(own, 'past_decoder_sequence_length'),
    ...pastOf(heard, 'encoder_sequence_length_out'),
    use_cache_branch: { dtype: 'bool', shape: [1] },
  };
  return outer.model(inputs, { nodes: [node('If', ['use_cache_branch'], outputs, branches)], outputs });
}

const tokenizer = (tokenizer_class) => ({
  'tokenizer_config.json': { tokenizer_class, pad_token: '[PAD]', unk_token: '[UNK]', model_max_length: POSITIONS },
  'tokenizer.json': {
    added_tokens: SPECIAL.map((content) => ({ id: idOf(content), content, special: true })),
    normalizer: null,
    pre_tokenizer: { type: 'BertPreTokenizer' },
    post_processor: null,
    decoder: { type: 'WordPiece', prefix: '##' },
    model: {
      type: 'WordPiece',
      unk_token: '[UNK]',
      continuing_subword_prefix: '##',
      vocab: Object.fromEntries(VOCABULARY.map((token, id) => [token, id])),
    },
  },
});

/** Writes the models `encoder`, `decoder` and `whisper` into `folder`. */
export function writeTransformersModels(folder) {
  const eos_token_id = idOf('<|endoftext|>');
  const models = {
    encoder: { ...tokenizer('BertTokenizer'), 'config.json': { model_type: 'bert' }, 'onnx/model.onnx': encoder() },
    decoder: {
      ...tokenizer('PreTrainedTokenizer'),
      'config.json': { model_type: 'gpt2', n_layer: 1, n_head: HEADS, n_embd: WIDTH },
      'generation_config.json': { eos_token_id },
      'onnx/model_quantized.onnx': decoder('q8'),
      'onnx/model_q4.onnx': decoder('q4'),
    },
    whisper: {
      ...tokenizer('WhisperTokenizer'),
      'config.json': {
        model_type: 'whisper',
        is_encoder_decoder: true,
        d_model: WIDTH,
        max_source_positions: FRAMES / 2,
        encoder_layers: 1,
        decoder_layers: 1,
        encoder_attention_heads: HEADS,
        decoder_attention_heads: HEADS,
      },
      'generation_config.json': {
        eos_token_id,
        decoder_start_token_id: idOf('<|startoftranscript|>'),
        no_timestamps_token_id: idOf('<|notimestamps|>'),
      },
      'preprocessor_config.json': {
        feature_extractor_type: 'WhisperFeatureExtractor',
        processor_class: 'WhisperProcessor',
        feature_size: MELS,
        sampling_rate: 16000,
        chunk_length: 1,
        hop_length: 160,
        n_fft: 400,
        n_samples: 160 * FRAMES,
        nb_max_frames: FRAMES,
      },
      'onnx/encoder_model.onnx': speechEncoder(),
      'onnx/decoder_model_merged.onnx': speechDecoder(),
    },
  };
  for (const [model, files] of Object.entries(models)) {
    for (const [name, contents] of Object.entries(files)) {
      const path = join(folder, model, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, name.endsWith('.json') ? JSON.stringify(contents) : contents);
    }
  }
}
