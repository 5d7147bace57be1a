import { topi } from '../../index.ts';
import { expectAsEvaluated, onBothTargets } from '../support/compiled.ts';
import { input } from '../support/cuda.ts';

// What the fuzzer of graphs has found, each reduced to its cause.

onBothTargets('both factors of a product may be one computed tensor', (target) => {
  const inputs = [input('x', [17, 2]), input('mean', [1, 2])];
  const centred = topi.subtract(...inputs);
  return expectAsEvaluated({ inputs, outputs: { gram: topi.dense(centred, centred) } }, { target });
});
