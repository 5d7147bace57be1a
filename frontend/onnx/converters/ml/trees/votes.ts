import { selectCase } from '../../../../../ir/construct.ts';
// Combines the votes of the leaves that each row reaches, in the way that suits how they are spread over the targets.

import { stopFusion } from '../../../../../graph/boundary.ts';
import type { Expr } from '../../../../../ir/expr.ts';
import { requirement } from '../../../../../ir/requirement.ts';
import { postOrder } from '../../../../../ir/traverse.ts';
import { TopiError } from '../../../../../support/errors.ts';
import { computeStage, TRUSTED } from '../../../../../te/compute.ts';
import { scalar, select } from '../../../../../te/functions.ts';
import { max, min, type Reduce, reduceAxis, sum } from '../../../../../te/reduce.ts';
import { scatterStage } from '../../../../../te/scatter.ts';
import type { Tensor } from '../../../../../te/tensor.ts';
import { mapElements, stage } from '../../../../../topi/parts/stage.ts';
import { table } from '../attributes.ts';
import { depthOf, inForks, type Precision, type Tree } from './forks.ts';
import type { TreeNode, Vote } from './read.ts';
import { MAX_WRITTEN_DEPTH, walkOf } from './walk.ts';

/** In the order of their numbers in `TreeEnsemble`. */
export const AGGREGATES = ['AVERAGE', 'SUM', 'MIN', 'MAX'] as const;
export type Aggregate = (typeof AGGREGATES)[number];

interface Combiner {
  readonly identity: number;
  readonly ofNumbers: (a: number, b: number) => number;
  readonly ofExprs: (a: Expr, b: Expr) => Expr;
  readonly reduce: Reduce;
}

const ADDING: Combiner = { identity: 0, ofNumbers: (a, b) => a + b, ofExprs: (a, b) => a.add(b), reduce: sum };
const COMBINERS: Readonly<Record<Aggregate, Combiner>> = {
  AVERAGE: ADDING,
  SUM: ADDING,
  MIN: { identity: Infinity, ofNumbers: Math.min, ofExprs: (a, b) => a.min(b), reduce: min },
  MAX: { identity: -Infinity, ofNumbers: Math.max, ofExprs: (a, b) => a.max(b), reduce: max },
};

/** Up to this many targets have their totals in registers during a walk. */
const FEW_TARGETS = 4;
/** Leaves are stored as full rows if the fullest votes for at least this share of the targets. */
const DENSE_SHARE = 1 / 16;
const ABSTAINING: Tree = { votes: [] };

interface Ballot {
  /** `[rows, features]` */
  readonly x: Tensor;
  readonly targets: number;
  readonly combiner: Combiner;
}

const votesOf = (tree: Tree): readonly Vote[] => ('votes' in tree ? tree.votes : []);
const nodesIn = (roots: readonly Tree[]): Tree[] =>
  postOrder(roots, (tree) => ('votes' in tree ? [] : [tree.pass, tree.fail]));
const greatest = (list: readonly number[]): number => list.reduce((a, b) => Math.max(a, b), 0);

/** The trees of each target, if every tree votes for only one, as in boosting, and the targets have about as many. */
function groupedByTarget(roots: readonly Tree[], targets: number): Tree[][] | undefined {
  const groups = new Map<number, Tree[]>();
  for (const root of roots) {
    const [target = 0, ...others] = new Set(
      nodesIn([root])
        .flatMap(votesOf)
        .map(({ target }) => target),
    );
    if (others.length > 0) return undefined;
    groups
      .set(target, groups.get(target) ?? [])
      .get(target)
      ?.push(root);
  }
  const length = greatest([...groups.values()].map((group) => group.length));
  if (length * targets > 2 * roots.length) return undefined;
  return Array.from({ length: targets }, (_, target) =>
    Array.from({ length }, (_, i) => groups.get(target)?.[i] ?? ABSTAINING),
  );
}

/** Each target walks its own trees. */
function byTarget(groups: readonly Tree[][], { x, targets, combiner }: Ballot): Tensor {
  const { slots, end } = walkOf(groups.flat(), x);
  const weightOf = (tree: Tree): number =>
    votesOf(tree).reduce((total, { weight }) => combiner.ofNumbers(total, weight), combiner.identity);
  const weights = table('weights', x.dtype, [slots.length], slots.map(weightOf));
  const tree = reduceAxis(groups[0].length, 'tree');
  const totals = stage(
    [targets, x.shape[0]],
    ([target, row]) => combiner.reduce(weights.at(end(row, target.mul(tree.extent).add(tree))), tree),
    TRUSTED,
  );
  return stage([x.shape[0], targets], ([row, target]) => stopFusion(totals).at(target, row));
}

/** A leaf's votes as a weight for every target. */
function rowOf(tree: Tree, { targets, combiner }: Ballot): number[] {
  const row = Array<number>(targets).fill(combiner.identity);
  for (const { target, weight } of votesOf(tree)) row[target] = combiner.ofNumbers(row[target], weight);
  return row;
}

/** One walk serves all targets, as a reduction of a tuple. */
function asTuple(roots: readonly Tree[], ballot: Ballot): Tensor {
  const { x, targets, combiner } = ballot;
  const { slots, end } = walkOf(roots, x);
  const weights = table(
    'weights',
    x.dtype,
    [slots.length, targets],
    slots.flatMap((tree) => rowOf(tree, ballot)),
  );
  const tree = reduceAxis(roots.length, 'tree');
  const totalsOf = (row: Expr): Expr[] =>
    Array.from({ length: targets }, (_, target) => combiner.reduce(weights.at(end(row, tree), target), tree));
  const totals = computeStage([x.shape[0]], totalsOf, TRUSTED).map(stopFusion);
  return stage([x.shape[0], targets], ([row, target]) =>
    selectCase(
      target,
      totals.map((total) => total.at(row)),
    ),
  );
}

/** The different leaves, and which of them each tree takes each row to. A grown tree has few, such as one for each class. */
function reachedLeaves(roots: readonly Tree[], x: Tensor): { leaves: Tree[]; reached: Tensor } {
  const { slots, end } = walkOf(roots, x);
  const [leaves, positions]: [Tree[], Map<string, number>] = [[], new Map()];
  const positionOf = (tree: Tree): number => {
    const key = votesOf(tree)
      .map(({ target, weight }) => `${target}:${weight}`)
      .join();
    if (!positions.has(key)) positions.set(key, leaves.push(tree) - 1);
    return positions.get(key) as number;
  };
  const leafAt = table('leaves', 'int32', [slots.length], slots.map(positionOf));
  return { leaves, reached: stage([x.shape[0], roots.length], ([row, tree]) => leafAt.at(end(row, tree)), TRUSTED) };
}

/** The leaves are found first. Their weights are then combined as whole rows, or one by one if most would be empty. */
function byLeaf(roots: readonly Tree[], ballot: Ballot): Tensor {
  const { x, targets, combiner } = ballot;
  const { leaves, reached } = reachedLeaves(roots, x);
  const [rows] = x.shape;
  const most = greatest(leaves.map((leaf) => votesOf(leaf).length));
  if (most >= DENSE_SHARE * targets) {
    const weights = table(
      'weights',
      x.dtype,
      [leaves.length, targets],
      leaves.flatMap((leaf) => rowOf(leaf, ballot)),
    );
    const tree = reduceAxis(roots.length, 'tree');
    return stage(
      [rows, targets],
      ([row, target]) => combiner.reduce(weights.at(reached.at(row, tree), target), tree),
      TRUSTED,
    );
  }
  const blank = { target: 0, weight: combiner.identity };
  const votes = leaves.flatMap((leaf) => Array.from({ length: most }, (_, i) => votesOf(leaf)[i] ?? blank));
  const voted = table(
    'targets',
    'int32',
    [leaves.length, most],
    votes.map(({ target }) => target),
  );
  const weights = table(
    'weights',
    x.dtype,
    [leaves.length, most],
    votes.map(({ weight }) => weight),
  );
  return scatterStage(
    stage([rows, targets], () => scalar(combiner.identity, x.dtype)),
    [rows, roots.length, most],
    (total, row, tree, vote) => ({
      at: [row, voted.at(reached.at(row, tree), vote)],
      value: combiner.ofExprs(total, weights.at(reached.at(row, tree), vote)),
    }),
    TRUSTED,
  );
}

function totalsOf(roots: readonly Tree[], ballot: Ballot): Tensor {
  const groups = groupedByTarget(roots, ballot.targets);
  if (groups) return byTarget(groups, ballot);
  return (ballot.targets <= FEW_TARGETS ? asTuple : byLeaf)(roots, ballot);
}

/** The scores `[rows, targets]` that these trees give `features`. A target without a vote gets 0. */
export function forestScores(
  nodes: readonly TreeNode[],
  features: Tensor,
  targets: number,
  aggregate: Aggregate,
): Tensor {
  if (nodes.length === 0) throw new TopiError('model', 'has no trees');
  // Trees that share a vector wait for the deepest of them.
  const roots = inForks(nodes, features.dtype as Precision).sort((a, b) => depthOf(a) - depthOf(b));
  const needed = greatest(nodesIn(roots).map((tree) => ('feature' in tree ? tree.feature + 1 : 0)));
  const [, given] = features.shape;
  const requirements = requirement(given.ge(needed), [`tests feature ${needed - 1}, and its input has only `, given]);
  const x = requirements.length === 0 ? features : stage(features.shape, (at) => features.at(...at), { requirements });

  // The rare tree that needs a scan does not make the others take one.
  const combiner = COMBINERS[aggregate];
  const isDeep = (root: Tree): boolean => depthOf(root) > MAX_WRITTEN_DEPTH;
  const parts = [roots.filter((root) => !isDeep(root)), roots.filter(isDeep)].filter((part) => part.length > 0);
  return mapElements(
    parts.map((part) => totalsOf(part, { x, targets, combiner })),
    (...totals) => {
      const total = totals.reduce(combiner.ofExprs);
      if (combiner !== ADDING) return select(total.eq(combiner.identity), 0, total);
      return aggregate === 'AVERAGE' ? total.div(roots.length) : total;
    },
  );
}
