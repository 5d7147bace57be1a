import type { Axis, Expr } from '../../../ir/expr.ts';
import { type Product, productAlong } from '../../../schedule/analysis/product.ts';
import { sumByBlocks } from '../../../schedule/rewrites/block-sums.ts';
import { scheduleFor, stageOf } from '../../../schedule/rule.ts';
import type { Schedule } from '../../../schedule/schedule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { isFormulaComputedAhead } from '../../../te/build-time.ts';
import type { AssembledGroup } from '../../../te/group.ts';
import { packLoads } from './packing.ts';

/** The schedule of a product as both of its rules start it: with the constants behind narrow weights in panels. */
export class ProductStages {
  readonly group: AssembledGroup;
  readonly schedule: Schedule;
  /** The stage that gives the results, and has the outer loops. */
  readonly results: Stage;
  /** The stage that multiplies. It is the same one, unless the sum goes by blocks. */
  readonly terms: Stage;
  readonly isByBlocks: boolean;
  readonly #column: Axis;

  constructor(group: AssembledGroup, column: Axis, lanes: number, mayGoByBlocks: boolean) {
    this.group = (mayGoByBlocks ? sumByBlocks(group) : undefined) ?? group;
    this.isByBlocks = this.group !== group;
    this.schedule = scheduleFor(this.group);
    this.terms = stageOf(this.schedule, this.group.stages[0]);
    this.results = stageOf(this.schedule, this.group.roots[0]);
    this.#column = this.inTerms(column);

    const { schedule, terms, results } = this;
    const narrow = this.product.vectors.filter((vector) => !isFormulaComputedAhead(vector));
    const blocks = terms.axes.slice(results.axes.length);
    packLoads(schedule, terms, narrow, { along: this.#column, lanes, steps: [...blocks, ...terms.reduceAxes] });
    if (!this.isByBlocks) return;
    const scaled = results.record.definition.reduction?.sources as readonly Expr[];
    packLoads(schedule, results, scaled, { along: column, lanes, steps: results.reduceAxes });
  }

  /** The operands of `terms`, as it is now defined. */
  get product(): Product {
    return productAlong(this.terms.record.definition, this.#column) as Product;
  }

  /** The axis of `terms` that stands for one of `results`. */
  inTerms(axis: Axis): Axis {
    return this.terms.axes[this.results.axes.indexOf(axis)];
  }

  /** Has each step of `results` sum one block for its tile. Gives the axes of `terms` that are left with one point each. */
  nestTerms(tile: readonly Axis[]): Axis[] {
    this.terms.computeAt(this.results, this.results.reduceAxes.at(-1) as Axis);
    return this.terms.axes.filter((axis) => !tile.includes(axis));
  }
}
