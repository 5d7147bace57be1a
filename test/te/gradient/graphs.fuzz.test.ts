import fc from 'fast-check';
import { evaluate, TopiError, te } from '../../../index.ts';
import { lossOf, slopeOf, slopesAlong } from '../../support/finite-differences.ts';
import { fuzz } from '../../support/fuzz.ts';
import { randomGraph } from '../../support/random-graphs.ts';
import { randomTensor } from '../../support/tensors.ts';
import { expectRightOnWasm } from '../../support/wasm.ts';

const MAX_POINTS = 20_000;
const seeds = fc.noBias(fc.noShrink(fc.nat()));

/** Whether the graph had a slope to compare. */
async function check(seed, steps) {
  const { graph, expectations, description, points } = randomGraph(seed, steps, { dtype: 'float64', runs: 1 });
  const { inputs } = graph;
  const [wrt, results] = [inputs, Object.values(graph.outputs)].map((list) =>
    list.filter(({ dtype }) => dtype === 'float64'),
  );
  const [run] = points <= MAX_POINTS && wrt.length > 0 && results.length > 0 ? expectations() : [];
  if (!run) return false;
  const values = { ...run.inputs };
  for (const [i, { name }] of wrt.entries()) values[name] = randomTensor(values[name].shape, 'float64', seed + i);
  const loss = lossOf(results);
  const lossAt = (given) => evaluate({ inputs, outputs: { loss } }, given).loss.data[0];
  try {
    if (!Number.isFinite(lossAt(values))) return false;
  } catch (error) {
    if (error instanceof TopiError) return false;
    throw error;
  }

  let isCompared = false;
  try {
    const backward = { inputs, outputs: { ...te.gradient(loss, wrt) } };
    const gradients = evaluate(backward, values);
    for (const [i, { name }] of wrt.entries()) {
      const direction = randomTensor(values[name].shape, 'float64', 50 + i);
      const slopes = [1e-6, 1e-4].flatMap((step) => slopesAlong(lossAt, values, name, direction, step));
      const [slope, expected] = [slopeOf(gradients[i], direction), (slopes[0] + slopes[1]) / 2];
      const margin = 1e-3 * (1 + Math.abs(expected));
      // At a kink, or past a narrower type, differences do not agree among themselves.
      if (!slopes.every((each) => Math.abs(each - expected) < margin) || /float(32|16)/.test(description)) continue;
      if (!(Math.abs(slope - expected) < margin))
        throw new Error(`the slope along ${name} is ${slope}, not ${expected}`);
      isCompared = true;
    }
    if (isCompared)
      await expectRightOnWasm(backward, {
        runs: [values],
        truth: () => gradients,
        tolerance: { rtol: 1e-6, atol: 1e-6 },
      });
  } catch (cause) {
    if (cause.code === 'unsupported' && cause.message.includes('te.withGradient')) return false;
    throw new Error(`${description}\n${cause.message}`, { cause });
  }
  return isCompared;
}

test(
  'the gradients of random graphs agree with finite differences, also when compiled',
  async () => {
    const compared = [];
    const property = fc.asyncProperty(seeds, fc.array(seeds, { minLength: 1, maxLength: 5 }), async (seed, steps) => {
      compared.push(await check(seed, steps));
    });
    await fuzz(property, 60, 10);
    expect(compared.filter(Boolean).length / compared.length).toBeGreaterThan(0.4);
  },
  2 ** 30,
);
