import { DTYPES, isFloat } from '../../../ir/dtype.ts';
import { expectRightOnCuda } from '../../support/cuda.ts';
import { everyOperation } from '../../support/every-operation.ts';
import { describeWith } from '../../support/installed.ts';

describeWith('g++', 'arithmetic on CUDA', () => {
  test.each([
    [DTYPES.filter((dtype) => !isFloat(dtype)), 0],
    [['float16', 'bfloat16'], 2 ** -10],
    [['float32'], 4e-7],
    [['float64'], 1e-14],
  ])('%s mean what the reference evaluator says', async (dtypes, rtol) => {
    const [graph, inputs] = everyOperation(dtypes);
    await expectRightOnCuda(graph, { runs: [inputs], tolerance: { rtol, atol: rtol && 1e-44 } });
  });
});
