import { evaluate, te, tensorOf, topi } from '../../../index.ts';
import { unary } from '../../../ir/construct.ts';
import { DTYPES, isFloat } from '../../../ir/dtype.ts';
import { FLOAT_FUNCTIONS } from '../../../ir/expr.ts';
import { scalarsOf } from '../../../ir/scalar.ts';
import { everyOperation } from '../../support/every-operation.ts';
import { input } from '../../support/tensors.ts';
import { quietly } from '../../support/warnings.ts';
import { buildWebGpu, describeWithWebGpu, expectRightOnWebGpu } from '../../support/webgpu.ts';
import { loadOnDevice } from '../../support/webgpu-device.ts';

const TYPES = DTYPES.filter((dtype) => dtype !== 'float64');
const RELATIVE = { float32: 2e-5, float16: 2 ** -10, bfloat16: 2 ** -7 };
const INEXACT = [
  'div',
  'pow',
  'atan2',
  'floorDiv',
  'truncDiv',
  ...FLOAT_FUNCTIONS.filter((op) => !/^(floor|ceil|trunc|round)$/.test(op)),
];

const isSubnormal = (x) => typeof x === 'number' && x !== 0 && Math.abs(x) < 2 ** -126;

describeWithWebGpu('operations on WebGPU', () => {
  test.each(TYPES)('every one on the edge values of %s is right, subnormal numbers apart', async (dtype) => {
    const [graph, inputs] = quietly(() => everyOperation([dtype], TYPES));
    const model = await loadOnDevice(await buildWebGpu(graph));
    const [got, edges] = [await model.run(inputs), scalarsOf(inputs[dtype])];
    await model.dispose();
    const wrong = Object.entries(evaluate(graph, inputs)).flatMap(([name, value]) => {
      const [op, results] = [name.split(' ')[1], scalarsOf(got[name])];
      const tolerance = isFloat(value.dtype) && INEXACT.includes(op) ? RELATIVE[dtype] : 0;
      const errors = Array.from(scalarsOf(value), (want, i) => {
        const operands = [edges[Math.floor(i / edges.length)], edges[i % edges.length]];
        const isLiteralSubnormal = op === 'literal' && isSubnormal(edges[name.split(' ')[2]]);
        const isRight =
          results[i] === want ||
          Object.is(results[i], want) ||
          (tolerance > 0 && Math.abs(results[i] / want - 1) <= tolerance);
        return isRight || isLiteralSubnormal || [...operands, want].some(isSubnormal)
          ? []
          : `${name}(${operands}) is ${results[i]}, not ${want}`;
      });
      return errors.flat().slice(0, 2);
    });
    expect(wrong).toEqual([]);
  });

  test('small whole powers of 2 are exact, negative ones too', async () => {
    const x = input('x', [63]);
    const y = te.compute(x.shape, (i) => te.pow(x.at(33).sub(x.at(31)), x.at(i)));
    const powers = Array.from({ length: 63 }, (_, i) => i - 31);
    const runs = [{ x: tensorOf('float32', [63], powers) }];
    await expectRightOnWebGpu({ inputs: [x], outputs: { y } }, { runs, tolerance: { rtol: 0, atol: 0 } });
  });

  test('sines are right at every exponent', async () => {
    const angles = Array.from({ length: 600 }, (_, i) => (-1) ** i * 1.2345 * 2 ** (i / 4 - 24));
    const x = input('x', [angles.length]);
    const outputs = Object.fromEntries(
      ['sin', 'cos'].map((op) => [op, te.compute(x.shape, (i) => unary(op, x.at(i)))]),
    );
    const runs = [{ x: tensorOf('float32', [angles.length], angles) }];
    await expectRightOnWebGpu({ inputs: [x], outputs }, { runs, tolerance: { rtol: 1e-6, atol: 0 } });
  });

  test.each([false, true])(
    'every float16 comes back from float32 as it was, with features: %s',
    async (hasFeatures) => {
      const x = input('x', [65_536], 'float16');
      const wide = te.compute(x.shape, (i) => x.at(i).cast('float32'));
      const back = te.compute(x.shape, (i) => wide.at(i).neg().cast('float16'));
      const data = Uint16Array.from({ length: 65_536 }, (_, i) => i);
      await expectRightOnWebGpu(
        { inputs: [x], outputs: { wide, back } },
        {
          runs: [{ x: { dtype: 'float16', shape: [65_536], data } }],
          tolerance: { rtol: 0, atol: 0 },
          devices: [{ hasFeatures }],
        },
      );
    },
  );

  test('the mean of nothing is NaN', async () => {
    const x = input('x', [3, 0]);
    await expectRightOnWebGpu({ inputs: [x], outputs: { y: topi.mean(x, { axis: 1 }) } });
  });

  test('a product is rounded before it is added, so a maximum cancels', async () => {
    const x = input('x', [64]);
    const k = te.reduceAxis(64);
    const top = te.compute([], () => te.max(x.at(k).mul(1e30), k));
    const y = te.compute(x.shape, (i) => x.at(i).mul(1e30).sub(top.at()).eq(0));
    await expectRightOnWebGpu({ inputs: [x], outputs: { y } });
  });
});
