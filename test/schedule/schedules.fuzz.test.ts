import { campaignOnEmulator, campaignOnWasm, scheduleCases } from '../support/campaigns.ts';
import { describeWith } from '../support/installed.ts';
import { primitivesOf } from '../support/random-primitives.ts';
import { scheduleTrial } from '../support/random-schedules.ts';

function expectCoverage({ trials, accepted, features }, target) {
  expect(accepted / trials).toBeGreaterThanOrEqual(0.7);
  expect(Object.keys(features).sort()).toEqual(primitivesOf(target).sort());
}

test('a random schedule computes what its definitions say on wasm, or is refused', async () => {
  expectCoverage(await campaignOnWasm(scheduleCases, scheduleTrial, 150), 'wasm');
});

describeWith('g++', 'on the emulator', () => {
  test('a random schedule computes what its definitions say, or is refused', async () => {
    expectCoverage(await campaignOnEmulator(scheduleCases, scheduleTrial, 240), 'cuda');
  });
});
