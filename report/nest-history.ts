import { printNests } from '../ir/print-stmt.ts';
import type { Kernel } from '../ir/program.ts';
import type { Stmt } from '../ir/stmt.ts';
import type { NestListing } from './explorer-data.ts';

const LOWER = 'lower';

/** The loop nests of a build as they were lowered, and if asked after every later pass. */
export class NestHistory {
  readonly #keepsPasses: boolean;
  /** By the kernel's name, and then by the pass. A later attempt at a schedule replaces an earlier one. */
  readonly #nests = new Map<string, Map<string, Stmt>>();

  constructor(keepsPasses = false) {
    this.#keepsPasses = keepsPasses;
  }

  record(pass: string, kernel: string, nest: Stmt): void {
    if (pass === LOWER) this.#nests.set(kernel, new Map());
    if (pass === LOWER || this.#keepsPasses) this.#nests.get(kernel)?.set(pass, nest);
  }

  /** The kernels of one group as one text for each pass. A pass that changed nothing has none. */
  listingsOf(kernels: readonly Kernel[]): NestListing[] {
    const textAfter = (pass?: string): string =>
      printNests(
        kernels.map(({ name, body }, i) => ({
          title: kernels.length > 1 ? `part ${i + 1} of ${kernels.length}: ${name}` : undefined,
          body: (pass && this.#nests.get(name)?.get(pass)) || body,
        })),
      );
    const passes = [...(this.#nests.get(kernels[0]?.name)?.keys() ?? [])];
    const listings = passes.map((pass) => ({ pass, text: textAfter(pass) }));
    if (!this.#keepsPasses || passes.length === 0) listings.push({ pass: 'all passes', text: textAfter() });
    return listings.map(({ pass, text }, i) => (text === listings[i - 1]?.text ? { pass } : { pass, text }));
  }
}
