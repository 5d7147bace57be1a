import { te, topi } from '../../../index.ts';
import { packElements } from '../../../ir/scalar.ts';
import { expectAgreement } from '../../support/agreement.ts';
import { input, randomStream } from '../../support/tensors.ts';
import { buildWebGpu, describeWithWebGpu } from '../../support/webgpu.ts';
import { newDevice, watched } from '../../support/webgpu-device.ts';

const next = randomStream();
const bytes = (dtype, shape) =>
  packElements(
    dtype,
    shape,
    Array.from({ length: shape.reduce((a, b) => a * b, 1) }, () => Math.floor(256 * next())),
  );

/** Checks the graph on a device that has the packed dot product or seems not to, and that the product took it or its stand-in. */
async function expectPacked(graph, runs, hasExtension) {
  const [real, modules] = [await newDevice(), []];
  const createShaderModule = ({ code }) => {
    modules.push(code);
    return real.createShaderModule({ code: hasExtension ? code : code.replace('requires ', 'requires no_') });
  };
  const artifact = await buildWebGpu(graph);
  await expectAgreement(await artifact.load({ device: watched(real, { createShaderModule }) }), graph, { runs });
  real.destroy();
  expect(['quadDot', 'dot4I8Packed'].map((word) => modules.join().includes(word))).toEqual([true, hasExtension]);
}

describeWithWebGpu('products of bytes on WebGPU', () => {
  test.each([
    ['int8', 'int8', false],
    ['uint8', 'uint8', true],
  ])('%s by %s at any depth, with the extension: %s', async (left, right, hasExtension) => {
    const k = te.size('k');
    const inputs = [
      input('a', [9, k], left),
      input('b', [k, 21], right),
      input('p', [9], left),
      input('q', [21], right),
    ];
    const runs = [0, 7, 32].map((depth) => ({
      a: bytes(left, [9, depth]),
      b: bytes(right, [depth, 21]),
      p: bytes(left, [9]),
      q: bytes(right, [21]),
    }));
    await expectPacked({ inputs, outputs: { y: topi.matmulInteger(...inputs) } }, runs, hasExtension);
  });

  test('a padded convolution with a zero point and an odd number of channels', async () => {
    const inputs = [input('x', [1, 7, 6, 6], 'uint8'), input('p', [], 'uint8')];
    const y = topi.convInteger(inputs[0], te.constant(bytes('int8', [8, 7, 3, 3])), inputs[1], { padding: 1 });
    await expectPacked({ inputs, outputs: { y } }, [{ x: bytes('uint8', [1, 7, 6, 6]), p: bytes('uint8', []) }], true);
  });
});
