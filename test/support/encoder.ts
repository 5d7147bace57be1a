import { zeros } from '../../ir/dtype.ts';
import { readJson } from './json.ts';

/** An encoder with the sizes of MiniLM's layers, and a free batch and length. */
export function encoder(layers) {
  const [WIDTH, HEADS, INNER] = [384, 12, 1536];
  const inputs = [{ name: 'x', shape: ['batch', 'seq', WIDTH] }];
  const [nodes, constants] = [[], {}];
  let x = 'x';
  for (let layer = 0; layer < layers; layer++) {
    const add = (name, op, operands, attrs) => {
      nodes.push({ name: `layer${layer}.${name}`, op, inputs: operands, attrs });
      return nodes.at(-1).name;
    };
    const weight = (name, ...shape) => {
      inputs.push({ name: `layer${layer}.${name}`, shape });
      constants[inputs.at(-1).name] = zeros('float32', shape);
      return inputs.at(-1).name;
    };
    const linear = (name, from, before, after) =>
      add(`${name}.biased`, 'add', [
        add(name, 'matmul', [from, weight(`${name}.weight`, before, after)]),
        weight(`${name}.bias`, after),
      ]);
    const heads = (name, axes) => {
      const split = add(`${name}.split`, 'reshape', [linear(name, x, WIDTH, WIDTH)], {
        shape: ['batch', 'seq', HEADS, WIDTH / HEADS],
      });
      return add(`${name}.heads`, 'transpose', [split], { axes });
    };
    const normalised = (name, a, b) =>
      add(name, 'layer_norm', [
        add(`${name}.sum`, 'add', [a, b]),
        weight(`${name}.gain`, WIDTH),
        weight(`${name}.shift`, WIDTH),
      ]);

    const scores = add('scores', 'matmul', [heads('query', [0, 2, 1, 3]), heads('key', [0, 2, 3, 1])]);
    const shares = add('shares', 'softmax', [add('scaled', 'multiply', [scores, (WIDTH / HEADS) ** -0.5])]);
    const mixed = add('mixed', 'matmul', [shares, heads('value', [0, 2, 1, 3])]);
    const joined = add('joined', 'reshape', [add('turned', 'transpose', [mixed], { axes: [0, 2, 1, 3] })], {
      shape: ['batch', 'seq', WIDTH],
    });
    const attended = normalised('norm1', linear('out', joined, WIDTH, WIDTH), x);
    const active = add('gelu', 'gelu', [linear('up', attended, WIDTH, INNER)]);
    x = normalised('norm2', linear('down', active, INNER, WIDTH), attended);
  }
  return readJson({ inputs, nodes, outputs: [x] }, { constants });
}
