import { blockScans } from '../../graph/block-scans.ts';
import { copyMasks } from '../../graph/copy-masks.ts';
import { wavefronts } from '../../graph/wavefronts.ts';
import { expandPowers } from '../../schedule/math/expand.ts';
import { dropOptionalGuards } from '../../schedule/passes/guards.ts';
import type { Target } from '../backend.ts';
import { channelsLast } from './channels-last.ts';
import type { Device } from './device.ts';
import { moveColumnsLast } from './graph/columns-last.ts';
import { sortScatters } from './graph/sort-scatters.ts';
import { checkLaunch } from './passes/check-launch.ts';
import { doubleBuffer } from './passes/double-buffer.ts';
import { interiorTiles } from './passes/interior-tiles.ts';
import { overlayShared } from './passes/overlay.ts';
import { packVectors } from './passes/pack-vectors.ts';
import { pipeline } from './passes/pipeline.ts';
import { placeBarriers } from './passes/place-barriers.ts';
import { tidy } from './passes/tidy.ts';
import { attentionRule, MAX_HEAD, MIN_KEYS } from './rules/attention.ts';
import { contractionRule } from './rules/contraction.ts';
import { fallbackRule } from './rules/fallback.ts';
import { heldScanRule } from './rules/held-scan.ts';
import { histogramRule } from './rules/histogram.ts';
import { inOrderRule } from './rules/in-order.ts';
import { pointwiseRule } from './rules/pointwise.ts';
import { prefixRule, rowsForBlocks } from './rules/prefix.ts';
import { raggedRule } from './rules/ragged.ts';
import { reductionRule } from './rules/reduction.ts';
import { rowBudgetOf } from './rules/row-layout.ts';
import { rowRule } from './rules/rows.ts';
import { stencilRule } from './rules/stencil.ts';
import { stepsRule } from './rules/steps.ts';
import { tensorCoreRule } from './rules/tensor-core.ts';
import { transposeRule } from './rules/transpose.ts';
import { moveZeroPoints } from './zero-points.ts';

/** The rules and passes that suit any GPU. */
export function gpuTarget(device: Device): Target {
  const rules = [
    prefixRule,
    heldScanRule,
    stepsRule,
    histogramRule,
    inOrderRule,
    raggedRule,
    tensorCoreRule,
    contractionRule,
    attentionRule,
    stencilRule,
    reductionRule,
    rowRule,
    transposeRule,
    pointwiseRule,
    fallbackRule,
  ];
  return {
    graphPasses: [
      copyMasks,
      sortScatters(device),
      blockScans(rowsForBlocks),
      wavefronts(() => true),
      { name: 'columns-last', run: moveColumnsLast },
      ...(device.tensorCores?.types.includes('int8') ? [{ name: 'zero-points', run: moveZeroPoints }] : []),
      { name: 'channels-last', run: (graph) => channelsLast(graph, device) }, // after zero-points, which leaves plain bytes
    ],
    limits: {
      buffers: 256,
      rowBytes: rowBudgetOf(device),
      siblingProducts: 1,
      tileBytes: 0,
      streamed: { head: MAX_HEAD, keys: MIN_KEYS },
      parallelism: { rows: 64, work: 1 << 16 },
    },
    rules: rules.map((rule) => rule(device)),
    passes: [
      expandPowers,
      dropOptionalGuards,
      doubleBuffer,
      pipeline,
      overlayShared,
      checkLaunch(device), // after the passes that change how much shared memory is needed
      placeBarriers(device), // before pack-vectors, while each access is still one formula
      interiorTiles,
      packVectors,
      tidy,
    ],
    gpu: true,
    packsAhead: false,
  };
}
