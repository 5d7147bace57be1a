import type { TargetName } from '../../target/backends.ts';
import type { UserProgram } from '../program.ts';

export interface Example {
  readonly group: string;
  readonly title: string;
  readonly program: UserProgram;
}

const [START, TUTORIALS] = ['To start from', 'The tutorials'];

const LISTED: readonly (readonly [group: string, title: string, path: string, target?: TargetName])[] = [
  [START, 'Formulas in TypeScript', 'playground/examples/classifier.ts'],
  [START, 'A graph.json', 'tutorials/graph.json'],
  [START, 'A comprehension', 'playground/examples/attention.tc'],
  [START, "The guide's model", 'playground/examples/guide.ts'],
  [TUTORIALS, '1. A first operator', 'playground/examples/nearest.ts'],
  [TUTORIALS, '2. Fusion in a CNN', 'tutorials/models/cnn.json'],
  [TUTORIALS, '2. Fusion in a transformer', 'tutorials/models/transformer.json'],
  [TUTORIALS, '3. A product for wasm', 'playground/examples/wasm-product.ts'],
  [TUTORIALS, '4. A product for CUDA', 'playground/examples/cuda-product.ts', 'cuda'],
  [TUTORIALS, '5. Symbolic shapes', 'playground/examples/any-size.ts'],
  [TUTORIALS, '6. Comprehensions', 'playground/examples/layer.tc'],
  [TUTORIALS, '7. An operator of your own', 'playground/examples/edges.ts'],
  [TUTORIALS, '8. A product of awkward sizes', 'playground/examples/awkward.json'],
  [TUTORIALS, '9. An image pipeline', 'playground/examples/sharpen.ts'],
  [TUTORIALS, '9. A sparse product', 'playground/examples/sparse.ts'],
  [TUTORIALS, '10. Streaming sound', 'playground/examples/tuner.ts'],
];

export const EXAMPLES: readonly Example[] = LISTED.map(([group, title, path, target = 'wasm']) => ({
  group,
  title,
  program: { name: path.slice(path.lastIndexOf('/') + 1), text: EXAMPLE_FILES[path], target, fuse: true },
}));
