import { blockScans } from '../../graph/block-scans.ts';
import type { GraphPass } from '../../graph/rewrite.ts';
import { splitScores } from '../../graph/split-scores.ts';
import { wavefronts } from '../../graph/wavefronts.ts';
import type { Pass } from '../../schedule/pass.ts';
import { flattenIndices } from '../../schedule/passes/flatten.ts';
import { dropOptionalGuards, hoistGuards } from '../../schedule/passes/guards.ts';
import { separateIdleRuns } from '../../schedule/passes/idle-runs.ts';
import { hoistLoadedChecks } from '../../schedule/passes/loaded-checks.ts';
import { partitionLoops, versionTiles } from '../../schedule/passes/partition.ts';
import { removeSingleIterations, unrollChoices, unrollLoops } from '../../schedule/passes/unroll.ts';
import { splitLongVectors, vectorizeLoops } from '../../schedule/passes/vectorize.ts';
import type { Target } from '../backend.ts';
import { moveChannelsLast } from './graph/layout.ts';
import { pairIntegers } from './graph/pair-integers.ts';
import { splitSums } from './graph/split-sums.ts';
import { rescaleHalves } from './graph/weights/halves.ts';
import { repackWeights } from './graph/weights/repack.ts';
import { applyWinograd } from './graph/winograd/rewrite.ts';
import { cutFormulas } from './passes/cut-formulas.ts';
import { interleaveStores } from './passes/interleave-stores.ts';
import { narrowIntegers } from './passes/narrow-integers.ts';
import { outlineParts } from './passes/outline.ts';
import { pinRoundings } from './passes/pin-roundings.ts';
import { reduceStrength } from './passes/reduce-strength.ts';
import { refuseBindings } from './passes/refuse-bindings.ts';
import { expandOrShareFunctions } from './passes/share-functions.ts';
import { stageEpilogues } from './passes/stage-epilogues.ts';
import { widenHalves } from './passes/widen-halves.ts';
import { attentionRule } from './rules/attention.ts';
import { chainRule } from './rules/chain.ts';
import { contractionRule } from './rules/contraction.ts';
import { fewQueriesRule } from './rules/few-queries.ts';
import { linksRule } from './rules/links.ts';
import type { Machine } from './rules/machine.ts';
import { matrixVectorRule } from './rules/matrix-vector.ts';
import { pointwiseRule } from './rules/pointwise.ts';
import { reductionRule } from './rules/reduction.ts';
import { rowRule } from './rules/rows.ts';
import { hasSlowSteps, sequentialRule } from './rules/sequential.ts';
import { stencilRule } from './rules/stencil.ts';
import { maxTileBytes } from './rules/tile.ts';
import { shortfalls } from './shortfalls.ts';

const graphPassesFor = (int8Activations: boolean): readonly GraphPass[] => [
  blockScans(() => 16),
  { name: 'channels-last', run: moveChannelsLast }, // before the others, which keep the order of axes
  { name: 'winograd', run: applyWinograd },
  { name: 'rescale-halves', run: rescaleHalves },
  repackWeights(int8Activations),
  { name: 'integer-pairs', run: pairIntegers },
  wavefronts(hasSlowSteps),
  { name: 'split-scores', run: splitScores },
  { name: 'split-sums', run: splitSums }, // after the products of an attention have been marked
];

const RULES = [
  sequentialRule,
  chainRule,
  attentionRule,
  fewQueriesRule,
  rowRule,
  linksRule,
  contractionRule,
  matrixVectorRule,
  stencilRule,
  reductionRule,
  pointwiseRule,
];

const passesFor = (wide: boolean, machine: Machine): readonly Pass[] => [
  refuseBindings,
  removeSingleIterations,
  unrollChoices,
  splitLongVectors(32),
  dropOptionalGuards, // before flattening, while each index can be checked against its own extent
  versionTiles,
  separateIdleRuns,
  partitionLoops, // before vectorize, so that the main loop has no mask
  hoistGuards,
  hoistLoadedChecks, // after the guards have left, so that a loop starts with its `where`
  flattenIndices,
  widenHalves,
  pinRoundings, // before expansion, while the model's products can be told from those inside functions
  expandOrShareFunctions, // on scalars, so that one expansion serves both kinds of code
  stageEpilogues({ operations: wide ? -1 : 10, bytes: maxTileBytes(machine) }), // after expansion, which shows how long they are
  unrollLoops, // makes the indices of register tiles constant
  vectorizeLoops,
  narrowIntegers,
  reduceStrength, // after narrowing, which makes divisions cheaper
  interleaveStores,
  cutFormulas, // these two come last, when the size of the code is known
  outlineParts,
];

/** `wide` doubles the tiles, for an engine that pairs 128-bit operations into 256-bit ones. */
export function wasmTarget(wide: boolean, int8Activations = false): Target {
  const machine = { lanes: wide ? 8 : 4 };
  return {
    graphPasses: graphPassesFor(int8Activations),
    rules: RULES.map((rule) => rule(machine)),
    passes: passesFor(wide, machine),
    shortfalls,
    gpu: false,
    packsAhead: true,
    limits: {
      buffers: 1024,
      rowBytes: 1 << 18,
      siblingProducts: 3,
      loneQueries: true,
      tileBytes: 3 << 17,
      parallelism: { rows: 2, work: 1 << 20 },
    },
  };
}
