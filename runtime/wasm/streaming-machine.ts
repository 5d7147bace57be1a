import { TopiError } from '../../support/errors.ts';
import { Interpreter } from '../interpreter.ts';
import type { WasmProgram } from '../manifest.ts';
import type { WasmModel } from '../model.ts';
import { InterpretedSession } from '../session.ts';
import { kernelCount, StreamingModel } from '../streaming-model.ts';
import type { Engine } from './engine.ts';
import type { Block } from './heap.ts';
import { WasmProcessor } from './processor.ts';

/** Runs a program that has a body on an engine. */
export class StreamingMachine extends StreamingModel implements WasmModel {
  readonly #held: { engine?: Engine; interpreter?: Interpreter<Block> };

  constructor(program: WasmProgram, engine: Engine) {
    const held: { engine?: Engine; interpreter?: Interpreter<Block> } = {
      engine,
      interpreter: new Interpreter(program, new WasmProcessor(program, engine)),
    };
    super(program, {
      kernels: kernelCount(program),
      open: () => new InterpretedSession(program, () => held.interpreter),
      async close() {
        const pool = held.engine?.pool;
        held.engine = held.interpreter = undefined;
        await pool?.stop();
      },
    });
    this.#held = held;
  }

  get threads(): number {
    return this.#held.engine?.pool?.threads ?? 1;
  }

  get threadsReason(): string | undefined {
    return this.#held.engine?.threadsReason;
  }

  prepare(): never {
    const reason = 'its memory is laid out during a run, for control flow, state, random numbers or sizes from values';
    throw new TopiError('usage', `this model cannot be prepared, since ${reason}; use run`);
  }
}
