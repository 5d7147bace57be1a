import { CASES, graphOf } from '../../bench/cuda/cases.ts';
import { buildCuda, describeWith, expectRight } from '../support/cuda.ts';

const EVERY_CASE = CASES.flatMap((each) => ['float32', 'float16'].map((dtype) => [each.name, dtype, each]));

/** Each choice that differs from the rules' own in one knob. */
async function otherChoices(graph) {
  const { tunables } = await buildCuda(graph);
  return tunables.flatMap(({ knobs }) =>
    knobs.flatMap(({ name, candidates, value }) =>
      candidates.filter((other) => other !== value).map((other) => ({ [name]: other })),
    ),
  );
}

test.each(EVERY_CASE)('%s in %s builds with every knob, at sizes that fill a GPU', async (_, dtype, each) => {
  const graph = graphOf(each, dtype, false);
  const choices = await otherChoices(graph);
  expect(choices.length).toBeGreaterThan(0);
  for (const knobs of choices) await buildCuda(graph, { knobs });
});

describeWith('g++', 'the largest tiles', () => {
  test.each([
    ['float32', 1e-4],
    ['float16', 2e-2],
  ])('are right in %s', async (dtype, atol) => {
    const graph = graphOf(
      CASES.find(({ name }) => name === 'dense-gelu'),
      dtype,
      true,
    );
    for (const tiling of [0, 1, 2]) await expectRight(graph, { knobs: { tiling }, tolerance: { atol } });
  });
});
