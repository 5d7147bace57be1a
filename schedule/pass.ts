import type { Stmt } from '../ir/stmt.ts';

/** One step of lowering. `--dump` prints the nests after the pass of that name. */
export interface Pass {
  readonly name: string;
  readonly run: (nest: Stmt) => Stmt;
}
