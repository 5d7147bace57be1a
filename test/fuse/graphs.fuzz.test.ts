import { campaignOnEmulator, campaignOnWasm, graphCases } from '../support/campaigns.ts';
import { describeWith } from '../support/installed.ts';
import { graphTrial } from '../support/random-graphs.ts';

/** A tolerance that is infinite would pass anything, so few outputs may have one. */
function expectMostCompared({ outputs, outputsNotCompared }) {
  expect(outputsNotCompared / outputs).toBeLessThan(0.15);
}

test('a random graph, fused, unfused or wide, computes what the evaluator does on wasm', async () => {
  expectMostCompared(await campaignOnWasm(graphCases, graphTrial, 50));
});

describeWith('g++', 'on the emulator', () => {
  test('a random graph, fused or unfused, computes what the evaluator does', async () => {
    expectMostCompared(await campaignOnEmulator(graphCases, graphTrial, 20));
  });
});
