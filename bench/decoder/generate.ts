import type { Stream, Tensors } from '../../runtime/model.ts';

// Times decoders. This file runs in Node and in the page, so it imports nothing.

/** One runtime with the decoder loaded. */
export interface Decoder {
  reset(): Promise<void>;
  /** Computes the logits that follow `tokens`, after all the tokens since the last `reset`. */
  feed(tokens: readonly number[]): Promise<void>;
  /** The probabilities that those logits give to the likeliest tokens, or to all. */
  probabilities(): Promise<ReadonlyMap<number, number>>;
}

/** Milliseconds a token in each lap: of a short prompt, of decoding after it, and of decoding after a long one. */
export type Laps = Record<'prompt' | 'early' | 'late', number[]>;

export const [SHORT, LONG] = [64, 1024];
const STEPS = 16;
/** Thirty random layers magnify the rounding of activations. The likeliest tokens still stand far above the usual one. */
const MAX_LOG_ERROR = 1;

const tokensFrom = (start: number, length: number): number[] =>
  Array.from({ length }, (_, i) => 300 + (((start + i) * 7919) % 40000));

export function inputsFor(tokens: readonly number[], seen: number): Tensors {
  const total = seen + tokens.length;
  return {
    tokens: { dtype: 'int64', shape: [1, tokens.length], data: BigInt64Array.from(tokens, BigInt) },
    mask: { dtype: 'int64', shape: [1, total], data: new BigInt64Array(total).fill(1n) },
  };
}

export function softmax(logits: Float32Array): Map<number, number> {
  const weights = Array.from(logits, Math.exp);
  const sum = weights.reduce((a, b) => a + b);
  return new Map(weights.map((weight, token) => [token, weight / sum]));
}

export function ourDecoder(model: Stream): Decoder {
  let [seen, outputs]: [number, Tensors] = [0, {}];
  return {
    reset: () => {
      seen = 0;
      return model.reset();
    },
    feed: async (tokens) => {
      outputs = await model.run(inputsFor(tokens, seen));
      seen += tokens.length;
    },
    probabilities: async () => softmax(outputs.logits.data as Float32Array),
  };
}

/** The median over `pieces`. */
async function msPerToken(decoder: Decoder, pieces: readonly number[][]): Promise<number> {
  const times: number[] = [];
  for (const piece of pieces) {
    const start = performance.now();
    await decoder.feed(piece);
    times.push((performance.now() - start) / piece.length);
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}

const steps = (start: number): number[][] => tokensFrom(start, STEPS).map((token) => [token]);

async function checkAgreement([[firstName, first], ...others]: [string, Decoder][]): Promise<void> {
  const expected = await first.probabilities();
  for (const [name, decoder] of others) {
    const likeliest = [...(await decoder.probabilities())].sort(([, a], [, b]) => b - a).slice(0, 5);
    for (const [token, p] of likeliest) {
      if (!(Math.abs(Math.log(p / (expected.get(token) as number))) < MAX_LOG_ERROR))
        throw new Error(`${name} gives token ${token} the probability ${p}, and ${firstName} ${expected.get(token)}`);
    }
  }
}

/** Times the decoders in turns, and checks that they agree with the first. One more lap warms them up. */
export async function raceDecoders(decoders: Record<string, Decoder>, laps: number): Promise<Record<string, Laps>> {
  const entrants = Object.entries(decoders);
  const times = Object.fromEntries(
    entrants.map(([name]): [string, Laps] => [name, { prompt: [], early: [], late: [] }]),
  );
  for (let lap = 0; lap <= laps; lap++) {
    for (const [name, decoder] of entrants) {
      await decoder.reset();
      times[name].prompt[Math.max(0, lap - 1)] = await msPerToken(decoder, [tokensFrom(0, SHORT)]);
      times[name].early[Math.max(0, lap - 1)] = await msPerToken(decoder, steps(SHORT));
    }
  }
  await checkAgreement(entrants);
  for (const [, decoder] of entrants) await decoder.feed(tokensFrom(SHORT + STEPS, LONG - SHORT - STEPS));
  for (let lap = 0; lap < laps; lap++)
    for (const [name, decoder] of entrants) times[name].late.push(await msPerToken(decoder, steps(LONG + lap * STEPS)));
  await checkAgreement(entrants);
  return times;
}
