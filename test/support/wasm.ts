import { availableParallelism } from 'node:os';
import { buildWith } from '../../driver/build.ts';
import { printStmt } from '../../ir/print-stmt.ts';
import { expectAgreement } from './agreement.ts';

/** `expectAgreement` on a build for wasm. Gives the artifact, the rules chosen, and the vectorized loop nests. */
export async function expectRightOnWasm(graph, { dims, runs, tolerance, knobs, threads = 1, ...options } = {}) {
  const nests = [];
  const onPass = (pass, _, nest) => pass === 'vectorize' && nests.push(nest);
  const { artifact } = await buildWith(graph, options, { knobs: () => knobs, onPass });
  const model = await artifact.load({ threads });
  expect(model.threads).toBe(Math.min(threads, availableParallelism()));
  await expectAgreement(model, graph, { dims, runs, tolerance });
  return {
    artifact,
    nests,
    rules: artifact.groups.map(({ rule }) => rule),
    text: () => nests.map(printStmt).join('\n'),
  };
}
