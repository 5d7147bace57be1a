import type { Definition } from '../../te/definition.ts';
import { isRoot, type StageBuilder } from './stage-builder.ts';

/** The last thing that a stage does: `max`, `sum`, `exp`. */
function roleOf({ reduction, values }: Definition): string {
  const [last] = reduction?.reducer.combined ?? values;
  if (last.kind !== 'unary' && last.kind !== 'binary') return reduction ? 'reduced' : 'value';
  return reduction && last.op === 'add' ? 'sum' : last.op;
}

/** The stages of one node all have its name. In loop nests and code, the inner ones become `y.max`, `y.exp` and `y.sum`. */
export function withOwnNames(builders: readonly StageBuilder[]): StageBuilder[] {
  const isAmbiguous = (builder: StageBuilder): boolean =>
    !isRoot(builder) && builders.some((other) => other !== builder && other.name === builder.name);
  return builders.map((builder) =>
    isAmbiguous(builder) ? { ...builder, name: `${builder.name}.${roleOf(builder.definition)}` } : builder,
  );
}
