import * as tags from '../tags/index.ts';
import { CONTRACTION, ONE_TO_ONE, SEQUENTIAL, STENCIL } from '../tags/refined.ts';

/** The colours of nodes, from the freest to fuse to the least free. */
export const TAG_CLASSES: readonly { readonly title: string; readonly meaning: string }[] = [
  { title: tags.ELEMWISE, meaning: 'Reads its inputs at its own index' },
  { title: tags.BROADCAST, meaning: 'Reads with some of its axes left out' },
  { title: tags.INJECTIVE, meaning: 'Reads at any function of its index' },
  { title: tags.COMM_REDUCE, meaning: 'Combines many elements into one' },
  { title: tags.COMM_REDUCE_IDX, meaning: 'Combines many elements, and keeps a position' },
  { title: 'conv2d, matmul, …', meaning: 'A product, a window, a scan, or any other tag' },
];

/** What the tags in the fusion table say of a stage, and of a read. */
export const STAGE_MEANINGS: ReadonlyMap<string, string> = new Map([
  ...TAG_CLASSES.map(({ title, meaning }) => [title, meaning] as const),
  [CONTRACTION, 'Sums products, as a matrix product or a convolution does'],
  [STENCIL, 'Combines the elements of a sliding window'],
  [SEQUENTIAL, 'Takes its steps in order'],
  [tags.OPAQUE, 'Shares a kernel with nothing'],
]);
export const READ_MEANINGS: ReadonlyMap<string, string> = new Map([
  [tags.ELEMWISE, 'Each value once, at its own place'],
  [ONE_TO_ONE, 'Each value once, in some order'],
  [tags.BROADCAST, 'The same value along some axes'],
  [tags.INJECTIVE, 'Values at any places'],
]);

function classOf(tag: string): number {
  const found = TAG_CLASSES.findIndex(({ title }) => title === tags.kindOf(tag));
  return found < 0 ? TAG_CLASSES.length - 1 : found;
}

/** A position in `TAG_CLASSES`. A node takes the last that one of its stages has. */
export const colourClassOf = (stageTags: readonly string[]): number => Math.max(...stageTags.map(classOf));
