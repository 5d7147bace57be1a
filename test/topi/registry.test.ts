import { evaluate, registerOperator, te, topi } from '../../index.ts';
import { registerModule } from '../../topi/registry.ts';
import { readJson } from '../support/json.ts';
import { applied } from '../support/operators.ts';
import { nested, numbersOf } from '../support/tensors.ts';

const x = te.placeholder([2, 3], { name: 'x' });
const image = te.placeholder([1, 2, 5, 5], { name: 'image' });
const integers = te.placeholder([2, 3], { name: 'i', dtype: 'int8' });

test.each([
  [() => topi.sum(x, { keep_dims: true }), 'sum has no attribute "keep_dims"; did you mean "keepdims"?'],
  [() => topi.maxPool2d(image, { pool_size: 2 }), 'did you mean "poolSize"?'],
  [() => topi.relu(x, { alpha: 1 }), 'has no attribute "alpha"; it takes none'],
  [() => topi.reshape(x), 'needs the attribute "shape"'],
  [() => topi.sum(x, { axis: '1' }), 'not "1"; write 1 without quotes'],
  [() => topi.cast(x, { dtype: 'Float16' }), 'did you mean "float16"?'],
  [() => topi.add(x), 'add takes the operands (a, b), and was given 1'],
  [() => topi.relu(x, x), 'and was given 2'],
  [() => topi.concatenate([]), 'and was given 0'],
  [() => topi.add(x, 'y'), 'needs a te tensor as "b", not "y"'],
  [() => topi.add(x, integers), 'cannot mix float32 and int8'],
  [() => topi.add(integers, 0.5), 'cannot use 0.5 as int8'],
  [() => topi.add(integers, 128), 'cannot use 128 as int8'],
])('a wrong call is refused: %#', (call, message) => {
  expect(call).toThrow(message);
});

test.each([
  ['elemwise', () => topi.multiply(x, 0.5)],
  ['elemwise', () => topi.gelu(topi.cast(x, { dtype: 'float16' }))],
  ['broadcast', () => topi.add(x, te.placeholder([3]))],
  ['broadcast', () => topi.expandDims(x, { axis: 0 })],
  ['injective', () => topi.transpose(x)],
  ['injective,pad', () => topi.pad(x, { before: 1 })],
  ['comm_reduce', () => topi.mean(x)],
  ['comm_reduce_idx', () => topi.argmin(x)],
  ['matmul', () => topi.matmul(x, topi.transpose(x))],
  ['conv2d', () => topi.conv2d(image, te.placeholder([4, 2, 3, 3]))],
  ['scan', () => topi.cumsum(x, { axis: 1 })],
])('an operator has the tag %s', (tag, define) => {
  expect(define().tag).toBe(tag);
});

test('a number has the type of the other operand, not that of a condition or of indices', () => {
  expect(topi.subtract(1, integers).dtype).toBe('int8');
  expect(topi.where(topi.less(x, 0), 0, integers).dtype).toBe('int8');
  expect(topi.where(topi.less(x, 0), 0, 1).dtype).toBe('float32');
  expect(numbersOf(applied((v) => topi.take(v, -1), [nested([4, 5, 6])]))).toEqual([6]);
});

test("a user's operator is a function, and an operator of graph.json with checked attributes", async () => {
  const shift = registerOperator({
    name: 'shift',
    attrs: { by: 1 },
    define: (v, { by }) => te.compute(v.shape, (i) => v.at(i.add(by).floorMod(v.shape[0]))),
  });
  expect(numbersOf(applied(shift, [nested([1, 2, 3])]))).toEqual([2, 3, 1]);
  const read = (attrs) => {
    const graph = {
      inputs: [{ name: 'x', shape: [3] }],
      nodes: [{ name: 'y', op: 'shift', inputs: ['x'], attrs }],
      outputs: ['y'],
    };
    return readJson(graph);
  };
  expect(numbersOf(evaluate(await read({ by: 2 }), { x: nested([1, 2, 3]) }).y)).toEqual([3, 1, 2]);
  await expect(read({ by: [2] })).rejects.toThrow('node "y" (shift) needs the attribute "by" to be a number, not [2]');
});

test('a module of operators is handed the library', async () => {
  registerModule({ default: (library) => ({ name: 'twice', define: (v) => library.topi.add(v, v) }) });
  const graph = {
    constants: [{ name: 'c', data: [4] }],
    nodes: [{ name: 'y', op: 'twice', inputs: ['c'] }],
    outputs: ['y'],
  };
  expect(numbersOf(evaluate(await readJson(graph), {}).y)).toEqual([8]);
});

test('a faulty definition is refused', () => {
  expect(() => registerModule({})).toThrow('needs a default export');
  expect(() => registerOperator({ name: 'add', define: (v) => v })).toThrow('topi already has "add"');
  expect(() => registerOperator({ name: 'f' })).toThrow('define: expected a function');
  expect(() => registerOperator({ name: 'f', define: () => 3 })(x)).toThrow('must give te tensors, not 3');
});
