import type { Graph } from '../../graph/graph.ts';
import { expandPowers } from '../../schedule/math/expand.ts';
import type { Target } from '../backend.ts';
import { overlayShared } from '../gpu/passes/overlay.ts';
import { gpuTarget } from '../gpu/target.ts';
import { moveZeroPoints } from '../gpu/zero-points.ts';
import { WEBGPU } from './device.ts';
import { packBytes } from './pack-bytes.ts';
import { checkWorkgroup } from './passes/check-workgroup.ts';
import { legalize } from './passes/legalize.ts';

export function webGpuTarget(): Target {
  const target = gpuTarget(WEBGPU);
  // `expandPowers` may use `float64`, and WGSL cannot give one piece of memory two types.
  const shared = target.passes.filter((pass) => pass !== expandPowers && pass !== overlayShared);
  const graphPasses = [
    ...target.graphPasses,
    { name: 'zero-points', run: (graph: Graph) => moveZeroPoints(graph, true) },
    { name: 'pack-bytes', run: packBytes },
  ];
  return { ...target, graphPasses, passes: [...shared, checkWorkgroup, legalize], widestFloat: 'float32' };
}
