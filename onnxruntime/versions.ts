import { copyOf, type TensorValue } from '../ir/dtype.ts';
import { Queue } from '../runtime/streams.ts';
import { TopiError } from '../support/errors.ts';
import type { Builder, Loaded } from './builder.ts';
import { answered, mostGeneral, type Question, type Specialisation } from './specialisation.ts';

/** Each holds its own copy of the weights. */
export const MAX_VERSIONS = 8;
const MAX_QUESTIONS = 256;

/** Makes `key` the last in the order of `map`, whose first is then the least recently used. */
function used<T>(map: Map<string, T>, key: string): T | undefined {
  const value = map.get(key);
  if (value !== undefined && map.delete(key)) map.set(key, value);
  return value;
}

/**
 * The loaded versions of one model. They are the leaves of a tree whose forks are the compiler's questions. A run walks
 * it from the root by its own answers, and has the builder add what it does not find.
 */
export class Versions {
  readonly #builder: Builder;
  readonly #questions = new Map<string, Question>();
  readonly #loaded = new Map<string, Loaded>();
  /** Of all that adds or drops a version. */
  readonly #changes = new Queue();
  #hasDropped = false;

  constructor(builder: Builder) {
    this.#builder = builder;
  }

  /** Builds the version that the declared shapes ask for, if it needs nothing from a run. */
  async prepare(): Promise<void> {
    const { inputs } = this.#builder.description;
    if (inputs.every(({ shape }) => shape)) await this.#add(mostGeneral(inputs));
    if (this.#loaded.size > 0) await this.#builder.forgetFiles();
  }

  /** Has read `values` by the time it returns its promise. */
  run(values: readonly TensorValue[]): Promise<Record<string, TensorValue>> {
    const found = this.#find(values);
    if ('run' in found && !this.#changes.isBusy) return found.run(values);
    const copies = values.map(copyOf);
    return this.#changes.add(async () => {
      for (;;) {
        const reached = this.#find(copies);
        if ('run' in reached) return reached.run(copies);
        await this.#add(reached);
      }
    });
  }

  /** Lets the runs that have begun end first. */
  release(): Promise<void> {
    return this.#changes.add(async () => {
      await Promise.all([...this.#loaded.values()].map((version) => version.dispose()));
    });
  }

  /** The version for `values`, or the first place on the way to it that has not been visited. */
  #find(values: readonly TensorValue[]): Loaded | Specialisation {
    const { name, description } = this.#builder;
    for (let known = mostGeneral(description.inputs, values); ; ) {
      const key = JSON.stringify(known);
      const question = used(this.#questions, key);
      if (!question) return used(this.#loaded, key) ?? known;
      const narrower = answered(known, question, description.inputs, values);
      if (!narrower) throw new TopiError('unsupported', `${name}: ${question.refusal}`);
      known = narrower;
    }
  }

  async #add(known: Specialisation): Promise<void> {
    const key = JSON.stringify(known);
    const outcome = await this.#builder.build(known);
    if ('run' in outcome) this.#loaded.set(key, outcome);
    else this.#questions.set(key, outcome);
    if (this.#questions.size > MAX_QUESTIONS) this.#questions.delete([...this.#questions.keys()][0]);
    if (this.#loaded.size > MAX_VERSIONS) await this.#dropOldest();
  }

  async #dropOldest(): Promise<void> {
    const [[key, oldest]] = this.#loaded;
    this.#loaded.delete(key);
    if (!this.#hasDropped)
      this.#builder.warn(`runs have needed more than ${MAX_VERSIONS} versions, so some will be loaded again`);
    this.#hasDropped = true;
    await oldest.dispose();
  }
}
