import * as tags from '../tags/index.ts';

/** The colours of nodes, from the freest to fuse to the least free. */
export const TAG_CLASSES: readonly { readonly title: string; readonly meaning: string }[] = [
  { title: tags.ELEMWISE, meaning: 'Reads its inputs at its own index' },
  { title: tags.BROADCAST, meaning: 'Reads with some of its axes left out' },
  { title: tags.INJECTIVE, meaning: 'Reads at any function of its index' },
  { title: tags.COMM_REDUCE, meaning: 'Combines many elements into one' },
  { title: tags.COMM_REDUCE_IDX, meaning: 'Combines many elements, and keeps a position' },
  { title: 'conv2d, matmul, …', meaning: 'A product, a window, a scan, or any other tag' },
];

function classOf(tag: string): number {
  const found = TAG_CLASSES.findIndex(({ title }) => title === tags.kindOf(tag));
  return found < 0 ? TAG_CLASSES.length - 1 : found;
}

/** A position in `TAG_CLASSES`. A node takes the last that one of its stages has. */
export const colourClassOf = (stageTags: readonly string[]): number => Math.max(...stageTags.map(classOf));
