import { DTYPES, isFloat } from '../../../ir/dtype.ts';
import { describeWith, expectRight } from '../../support/cuda.ts';
import { everyOperation } from '../../support/operations.ts';

const UNIT = { float16: 2 ** -10, bfloat16: 2 ** -7, float32: 4e-7, float64: 1e-14 };

describeWith('g++', 'arithmetic on CUDA', () => {
  test.each(DTYPES)('%s means what the reference evaluator says', async (dtype) => {
    const [graph, inputs] = everyOperation(dtype);
    await expectRight(graph, {
      runs: [inputs],
      tolerance: { rtol: UNIT[dtype] ?? 0, atol: isFloat(dtype) ? 1e-44 : 0 },
    });
  });
});
