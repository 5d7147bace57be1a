/** What the details are about: a kernel, and perhaps first of all one of its boundaries. */
export interface Choice {
  readonly kernel: number;
  readonly boundary?: number;
}

export type Choose = (choice: Choice) => void;
