import { expandPowers } from '../../schedule/math/expand.ts';
import type { Target } from '../backend.ts';
import { overlayShared } from '../gpu/passes/overlay.ts';
import { gpuTarget } from '../gpu/target.ts';
import { WEBGPU } from './device.ts';
import { checkWorkgroup } from './passes/check-workgroup.ts';
import { legalize } from './passes/legalize.ts';

export function webGpuTarget(): Target {
  const target = gpuTarget(WEBGPU);
  // `expandPowers` may use `float64`, and WGSL cannot give one piece of memory two types.
  const shared = target.passes.filter((pass) => pass !== expandPowers && pass !== overlayShared);
  return { ...target, passes: [...shared, checkWorkgroup, legalize], widestFloat: 'float32' };
}
