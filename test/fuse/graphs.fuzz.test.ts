import { cudaBackend } from '../../target/cuda/backend.ts';
import { wasmTarget } from '../../target/wasm/target.ts';
import { campaign } from '../support/campaigns.ts';
import { describeWith } from '../support/installed.ts';

const rulesOf = ({ rules }) => rules.map(({ name }) => name).sort();

function expectReached(tally, mostUnbounded, wanted) {
  for (const [group, names] of Object.entries(wanted))
    expect({ [group]: names.filter((name) => !tally.names(group).includes(name)) }).toEqual({ [group]: [] });
  // A bound that is infinite would pass anything, so few outputs may have one.
  const { 'not compared': unbounded = 0, exact, 'within a bound': bounded } = tally.counts.outputs;
  expect(unbounded / (exact + bounded)).toBeLessThan(mostUnbounded);
}

const RUNS = ['bad lookup', 'bad sizes', 'good, with a size of 0', 'good, with a size of 1'];

test('a random graph computes what the oracles do, in every variant of wasm', async () => {
  const target = wasmTarget(false);
  // Only a backward pass has scores and long sums to split, and test/te/gradient covers that.
  const passes = target.graphPasses.map(({ name }) => name).filter((name) => !name.startsWith('split-'));
  expectReached(await campaign('wasm', 32, [83, 90, 123, 150, 157, 227, 578, 1754]), 0.15, {
    rule: rulesOf(target),
    rewrite: [...passes, 'fold-scales', 'packing'],
    options: ['fused', 'unfused', 'wide', 'from ONNX', 'random knobs'],
    variant: ['plain', 'relaxed', 'plain with threads', 'relaxed with threads'],
    runs: RUNS,
    'ONNX Runtime': ['runs compared'],
  });
});

describeWith('g++', 'on the emulator', () => {
  test('a random graph computes what the oracles do, with and without FMA', async () => {
    // The later seeds reach the rarer rules. Bounds grow sooner here, since more floats have 16 bits.
    expectReached(await campaign('emulator', 10, [25, 30, 66, 67, 123]), 0.3, {
      rule: rulesOf(cudaBackend.target({})),
      options: ['fused', 'unfused', 'from ONNX'],
      variant: ['emulator with FMA', 'emulator without FMA'],
      runs: RUNS,
    });
  });
});
