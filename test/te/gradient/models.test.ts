import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { encodeNpy } from '../../../frontend/npy.ts';
import { evaluate, gradient, readGraph } from '../../../index.ts';
import { temporaryFolder } from '../../support/folders.ts';
import { node, onnxModel } from '../../support/onnx.ts';
import { nested, numbersOf } from '../../support/tensors.ts';

// The front ends copy some constants, and write others into formulas. Their gradients must not get lost on the way.

const gradientIn = (graph) => evaluate(gradient(graph, { of: 'y', wrt: ['w'] }), { x: nested([1, 2]) }).grad_w;
const modelWith = (nodes, w) => readGraph(onnxModel({ inputs: { x: [2] }, initializers: { w: nested(w) }, nodes }));

describe('an ONNX weight of one element', () => {
  test.each([
    ['a bias', [node('Add', ['x', 'w'], 'y')], 2],
    ['a slope', [node('Neg', ['x'], 'n'), node('PRelu', ['n', 'w'], 'y')], -3],
    ['a literal in one place only', [node('Mul', ['x', 'w'], 'a'), node('Concat', ['a', 'w'], 'y', { axis: 0 })], 4],
    ['a computed exponent', [node('Neg', ['w'], 'p'), node('Pow', ['x', 'p'], 'y')], -Math.LN2 / 4],
  ])('%s', async (_, nodes, expected) => {
    const got = gradientIn(await modelWith(nodes, [2]));
    expect(got.shape).toEqual([1]);
    expect(got.data[0]).toBeCloseTo(expected, 6);
  });

  test('is refused if an operator takes in its value', async () => {
    const graph = await modelWith([node('Clip', ['x', 'w'], 'a'), node('Mul', ['a', 'w'], 'y')], [1.5]);
    expect(() => gradientIn(graph)).toThrow(/"w".* has no gradient.*make it an input/);
  });
});

test('a constant from a file that two nodes convert has one gradient', async () => {
  const folder = temporaryFolder();
  const nodes = [
    { name: 'a', op: 'multiply', inputs: ['x', 'w'] },
    { name: 'y', op: 'add', inputs: ['a', 'w'] },
  ];
  const model = {
    inputs: [{ name: 'x', shape: [2] }],
    constants: [{ name: 'w', file: 'w.npy' }],
    nodes,
    outputs: ['y'],
  };
  writeFileSync(join(folder, 'w.npy'), encodeNpy(nested([3, 4], 'float64')));
  writeFileSync(join(folder, 'graph.json'), JSON.stringify(model));
  expect(numbersOf(gradientIn(await readGraph(join(folder, 'graph.json'))))).toEqual([2, 3]);
});
