import { build, te } from '../../index.ts';
import { everySizeFormula } from '../support/size-formulas.ts';
import { expectRightOn, onBothTargets } from '../support/targets.ts';

const dims = [0, 1, 7, 10, 13, 80].map((n) => ({ n }));

onBothTargets('sizes are computed as the evaluator does', (target) =>
  expectRightOn(target, everySizeFormula, { dims }),
);

test.each(['wasm', 'cuda'])('%s refuses a size that needs a narrow integer or a rarer function', async (target) => {
  const { inputs } = everySizeFormula;
  const [n] = inputs[0].shape;
  for (const dim of [n.mul(40).cast('uint8'), te.tanh(n.cast('float32'))]) {
    const y = te.compute([dim.cast('int32')], (i) => i);
    await expect(build({ inputs, outputs: { y } }, { target })).rejects.toThrow(/cannot be computed before a run/);
  }
});
