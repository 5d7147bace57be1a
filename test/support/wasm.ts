import { buildWith } from '../../driver/build.ts';
import { printStmt } from '../../ir/print-stmt.ts';
import { expectAgreement } from './agreement.ts';

/**
 * Builds for wasm, runs once for each of `dims` or of `runs`, and compares with the reference evaluator.
 * Gives the rules chosen and the finished loop nests as text.
 */
export async function expectRightOnWasm(graph, { dims, runs, tolerance, knobs, ...options } = {}) {
  const nests = [];
  const onPass = (pass, _, nest) => pass === 'vectorize' && nests.push(nest);
  const { artifact } = await buildWith(graph, options, { knobs: () => knobs, onPass });
  await expectAgreement(await artifact.load(), graph, { dims, runs, tolerance });
  return {
    artifact,
    nests,
    rules: artifact.groups.map(({ rule }) => rule),
    text: () => nests.map(printStmt).join('\n'),
  };
}
