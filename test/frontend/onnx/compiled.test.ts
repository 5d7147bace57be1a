import { build, evaluate } from '../../../index.ts';
import { importModel, node } from '../../support/onnx.ts';
import { expectClose, int64, nested, randomTensor } from '../../support/tensors.ts';

test('one artifact of a small segmentation network serves every size', async () => {
  const graph = await importModel({
    inputs: { x: ['n', 3, 'h', 'w'] },
    initializers: {
      down: randomTensor([5, 3, 3, 3], 'float32', 2),
      up: randomTensor([5, 2, 3, 3], 'float32', 3),
      shift: randomTensor([5], 'float32', 4),
      scale: nested([0.5, 1, 1.5, 2, 2.5]),
      rows: int64([0, 2, -1]),
    },
    nodes: [
      node('Conv', ['x', 'down'], 'small', { strides: [2, 2], auto_pad: 'SAME_UPPER' }),
      node('BatchNormalization', ['small', 'scale', 'shift', 'shift', 'scale'], 'normal'),
      node('HardSwish', ['normal'], 'active'),
      node('ConvTranspose', ['active', 'up'], 'large', { strides: [2, 2], pads: [1, 1, 1, 1] }),
      node('Shape', ['x'], 'sizes', { start: 2 }),
      node('Resize', ['large', '', '', 'sizes'], 'logits', { mode: 'linear', axes: [2, 3] }),
      node('Reshape', ['logits', 'rows'], 'flat'),
      node('LogSoftmax', ['flat'], 'y', { axis: 1 }),
    ],
  });
  const model = await (await build(graph)).load();
  for (const shape of [
    [1, 3, 1, 1],
    [2, 3, 9, 6],
  ]) {
    const inputs = { x: randomTensor(shape) };
    const { y } = await model.run(inputs);
    expect(y.shape).toEqual([shape[0], 2, shape[2] * shape[3]]);
    expectClose(y, evaluate(graph, inputs).y);
  }
  await model.dispose();
});
