import fc from 'fast-check';
import { Dice } from '../../support/dice.ts';
import { fuzz } from '../../support/fuzz.ts';
import { randomQuantizedProducts } from '../../support/random-weights.ts';
import { expectRightOnWasm } from '../../support/wasm.ts';

test(
  'products with weights of any quantised format agree with the evaluator',
  async () => {
    const property = fc.asyncProperty(fc.noShrink(fc.noBias(fc.nat())), async (seed) => {
      const dice = new Dice(seed);
      const { graph, runs, text } = randomQuantizedProducts(dice);
      const options = { wide: dice.chance(0.2), threads: dice.pick([1, 1, 1, 2]), fuse: dice.chance(0.9) };
      // Only the largest sums of bytes pass 2²⁴, and round.
      await expectRightOnWasm(graph, { ...options, runs, tolerance: { rtol: 1e-6, atol: 0.1 } }).catch((cause) => {
        throw new Error(`${text} ${JSON.stringify(options)}: ${cause.message}`, { cause });
      });
    });
    await fuzz(property, 40, 20);
  },
  2 ** 30,
);
