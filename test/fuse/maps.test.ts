import { te, tensorOf, topi } from '../../index.ts';
import { expectKernels, model } from '../support/fusion.ts';
import { input } from '../support/tensors.ts';
import { expectRightOnWasm } from '../support/wasm.ts';

test('a diamond of elemwise, broadcast and injective nodes is one kernel', async () => {
  const graph = await model(
    { x: [7, 9], bias: [7] },
    {
      turned: ['transpose', 'x'],
      top: ['add', 'turned', 'bias'],
      left: ['tanh', 'top'],
      right: ['abs', 'top'],
      y: ['multiply', 'left', 'right'],
    },
  );
  await expectKernels(graph, ['left right top turned y']);
});

test('producers and an epilogue join a reduction', async () => {
  const graph = await model(
    { a: [7, 33], b: [33] },
    {
      gap: ['subtract', 'a', 'b'],
      square: ['multiply', 'gap', 'gap'],
      total: ['sum', 'square', { axis: 1 }],
      y: ['sqrt', 'total'],
    },
  );
  await expectKernels(graph, ['gap square total y']);
});

describe('a value that is also an output stays in the kernel of its consumers', () => {
  test('in a chain', async () => {
    const nodes = { a: ['exp', 'x'], b: ['add', 'a', 1], c: ['log', 'b'] };
    const [group] = await expectKernels(await model({ x: [5, 11] }, nodes, { outputs: ['a', 'b', 'c'] }), ['a b c']);
    expect(group.outputs.toSorted()).toEqual(['a', 'b', 'c']);
  });

  test('in a row group, whether it has one element in a row or many', async () => {
    const nodes = {
      total: ['add', 'x', 'skip'],
      centre: ['mean', 'total', { axis: 1, keepdims: true }],
      y: ['subtract', 'total', 'centre'],
    };
    const graph = await model({ x: [6, 13], skip: [6, 13] }, nodes, { outputs: ['total', 'centre', 'y'] });
    await expectKernels(graph, ['centre total y']);
  });

  test('after a product', async () => {
    const nodes = { h: ['matmul', 'a', 'b'], y: ['relu', 'h'] };
    await expectKernels(await model({ a: [9, 7], b: [7, 11] }, nodes, { outputs: ['h', 'y'] }), ['h y']);
  });
});

describe('siblings', () => {
  test.each([
    ['maps', { a: ['sin', 'x'], b: ['cos', 'x'], c: ['negative', 'x'] }],
    ['reductions', { a: ['min', 'x', { axis: 1 }], b: ['sum', 'x', { axis: 1 }], c: ['argmax', 'x', { axis: 1 }] }],
  ])('%s that read one input over one space share a kernel', async (_, nodes) => {
    await expectKernels(await model({ x: [6, 23] }, nodes, { outputs: ['a', 'b', 'c'] }), ['a b c']);
  });

  test('reductions over different axes do not', async () => {
    const nodes = { a: ['sum', 'x', { axis: 0 }], b: ['sum', 'x', { axis: 1 }] };
    await expectKernels(await model({ x: [9, 9] }, nodes, { outputs: ['a', 'b'] }), 2);
  });
});

describe('moves', () => {
  test('a reshape between two kernels costs nothing', async () => {
    const shapes = { a: [6, 10], b: [10, 8], c: [12, 5] };
    const nodes = { h: ['matmul', 'a', 'b'], view: ['reshape', 'h', { shape: [4, 12] }], y: ['matmul', 'view', 'c'] };
    await expectKernels(await model(shapes, nodes), 2);
  });

  test('a reshape of an input costs nothing, however many kernels read it', async () => {
    const nodes = { view: ['reshape', 'x', { shape: [6, 8] }], p: ['matmul', 'view', 'a'], q: ['matmul', 'view', 'b'] };
    const graph = await model({ x: [48], a: [8, 5], b: [8, 7] }, nodes, { outputs: ['p', 'q'] });
    await expectKernels(graph, ['p view', 'q view']);
  });

  test.each([0, 1])('products write straight into a concatenation along axis %i', async (axis) => {
    const graph = await model(
      { x: [9, 7], a: [7, 9], b: [7, 9] },
      { p: ['matmul', 'x', 'a'], q: ['matmul', 'x', 'b'], r: ['relu', 'q'], y: ['concatenate', 'p', 'r', { axis }] },
    );
    const groups = await expectKernels(graph, ['p y', 'q r y']);
    expect(groups.map(({ outputs }) => outputs)).toEqual([['y'], ['y']]);
  });

  test('a piece of a concatenation that is also an output is stored in both places', async () => {
    const nodes = { p: ['matmul', 'x', 'a'], q: ['softmax', 'z'], y: ['concatenate', 'p', 'q', { axis: 1 }] };
    const graph = await model({ x: ['n', 7], a: [7, 5], z: ['n', 6] }, nodes, { outputs: ['p', 'y'] });
    await expectKernels(graph, 2, { dims: [{ n: 1 }, { n: 9 }] });
  });
});

test('a scatter with as many updates as elements is not a reshape of its updates', () => {
  const [x, updates] = [input('x', [2, 3]), input('updates', [2, 3])];
  const positions = te.constant(tensorOf('int32', [2, 3], [2, 0, 0, 1, 1, 1]));
  const y = topi.negative(topi.scatterElements(x, positions, updates, { axis: 1 }));
  return expectRightOnWasm({ inputs: [x, updates], outputs: { y } });
});
