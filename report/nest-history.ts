import { printNests } from '../ir/print-stmt.ts';
import type { Kernel } from '../ir/program.ts';
import { guarded, type Stmt } from '../ir/stmt.ts';
import type { NestListing } from './explorer-data.ts';

const LOWER = 'lower';

/** The loop nests of a build as they were lowered, and if asked after every later pass. */
export class NestHistory {
  readonly #keepsPasses: boolean;
  /** By the kernel's name, and then by the pass. A later attempt at a schedule replaces an earlier one. */
  readonly #nests = new Map<string, Map<string, Stmt>>();
  readonly #finished = new Map<string, Stmt>();

  constructor(keepsPasses = false) {
    this.#keepsPasses = keepsPasses;
  }

  record(pass: string, kernel: string, nest: Stmt): void {
    if (pass === LOWER) this.#nests.set(kernel, new Map());
    if (pass === LOWER || this.#keepsPasses) this.#nests.get(kernel)?.set(pass, nest);
    this.#finished.set(kernel, nest);
  }

  /** A kernel that serves only some sizes gets its guard after the last pass. Without it, both versions would seem to run. */
  #nestAfter(pass: string, { name, body }: Kernel): Stmt {
    const nest = this.#nests.get(name)?.get(pass);
    if (!nest) return body;
    return body.kind === 'if' && body !== this.#finished.get(name) ? guarded(body.condition, nest) : nest;
  }

  /** The kernels of one group as one text for each pass. A pass that changed nothing has none. */
  listingsOf(kernels: readonly Kernel[]): NestListing[] {
    const textAfter = (pass?: string): string =>
      printNests(
        kernels.map((kernel, i) => ({
          title: kernels.length > 1 ? `part ${i + 1} of ${kernels.length}: ${kernel.name}` : undefined,
          body: pass ? this.#nestAfter(pass, kernel) : kernel.body,
        })),
      );
    const passes = [...(this.#nests.get(kernels[0]?.name)?.keys() ?? [])];
    const listings = passes.map((pass) => ({ pass, text: textAfter(pass) }));
    if (!this.#keepsPasses || passes.length === 0) listings.push({ pass: 'all passes', text: textAfter() });
    return listings.map(({ pass, text }, i) => (text === listings[i - 1]?.text ? { pass } : { pass, text }));
  }
}
