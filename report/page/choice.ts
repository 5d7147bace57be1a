import type { ExplorerData } from '../explorer-data.ts';

/** What the details are about: a kernel, and perhaps first of all one of its boundaries. */
export interface Choice {
  readonly kernel: number;
  readonly boundary?: number;
}

export type Choose = (choice: Choice) => void;

/** What is left of a choice in `data`, which may be of a later build. */
export function choiceIn({ kernels, boundaries }: ExplorerData, choice?: Choice): Choice {
  if (!choice || !kernels[choice.kernel]) return { kernel: 0 };
  const { from, to } = boundaries[choice.boundary ?? -1] ?? {};
  return [from, to].includes(choice.kernel) ? choice : { kernel: choice.kernel };
}
