import { type Factoring, factorSpace } from '../ir/arith/digits.ts';
import { divisionDepth } from '../ir/arith/division-depth.ts';
import { proves, simplify } from '../ir/arith/simplify.ts';
import type { Expr } from '../ir/expr.ts';
import { sameShape } from '../ir/shape.ts';
import { ELEMWISE } from '../tags/index.ts';
import type { Compute } from '../te/definition.ts';
import { atElement, factsOf, nameOf, type Read, reduces } from './facts.ts';
import { type OuterAxes, withinRows } from './outer-axes.ts';

// Where each member of a group is computed: in loops of its own, or written out wherever it is read. Every placement
// that comes out of here is correct. The cost model only says which maps it would rather keep, and may then decline.

/** A group that is legal, before it is known to be worth forming. */
export interface Candidate {
  /** Producers first. */
  readonly members: readonly Compute[];
  /** The members whose results something else needs. */
  readonly roots: readonly Compute[];
  readonly outer: OuterAxes;
  /** The reductions and the roots, and in a plan also the kept maps, each as rows times its elements in a row. */
  readonly spaces: ReadonlyMap<Compute, Factoring>;
  /** Whether it has several reductions, or several elements in a row. If not, what follows a reduction is its epilogue. */
  readonly hasRows: boolean;
}

/** One place where a stage's formula ends up: in the loops of `owner`, at `indices`. */
export interface Use {
  readonly owner: Compute;
  readonly indices: readonly Expr[];
  readonly evaluations: number;
  readonly isGuarded: boolean;
}

export interface Placement {
  /** Maps that are computed once for each row and read back, instead of being inlined. */
  readonly kept: ReadonlySet<Compute>;
  readonly usesOf: ReadonlyMap<Compute, readonly Use[]>;
}

/** A limit on the size of a kernel's code. */
const MAX_COPIES = 1024;
/** Reshapes whose factors do not line up nest their divisions, and soon cost more than a trip through memory. */
const MAX_DIVISION_DEPTH = 10;

/** Whether a buffer of one row would hold all that `uses` read. A result may have rows that its readers cross. */
function isReadWithinRows(stage: Compute, uses: readonly Use[], outer: OuterAxes): boolean {
  const rowOf = (member: Compute): readonly Expr[] => outer.rowOf.get(member) as Expr[];
  const staysInRow = ({ owner, indices }: Use): boolean =>
    atElement(stage, rowOf(stage), indices).every((index, i) => index === simplify(rowOf(owner)[i]));
  return withinRows(outer, stage) !== undefined && uses.every(staysInRow);
}

const inOwnLoops = (stage: Compute): Use => ({
  owner: stage,
  indices: stage.definition.axes.map(simplify),
  evaluations: factsOf(stage).points,
  isGuarded: false,
});

/** Results with rows of one shape are stored by one loop nest, which computes what they share only once. */
function asResult(root: Compute, { roots, outer, spaces }: Candidate): Use {
  const spaceOf = (stage: Compute): Factoring => spaces.get(stage) as Factoring;
  const owner = roots.find(
    (other) => !reduces(other) && sameShape(spaceOf(other).restShape, spaceOf(root).restShape),
  ) as Compute;
  return {
    ...inOwnLoops(owner),
    indices: spaceOf(root).pointAt(outer.rowOf.get(owner) as Expr[], spaceOf(owner).rest),
  };
}

function addUse(uses: Use[], use: Use): void {
  const twin = uses.findIndex(
    ({ owner, indices }) => owner === use.owner && indices.every((index, i) => index === use.indices[i]),
  );
  if (twin < 0) uses.push(use);
  else if (uses[twin].isGuarded) uses[twin] = use;
}

/** Whether `use` evaluates every element of `stage`, as a lookup needs in order to check all its indices. */
function covers(stage: Compute, { owner, indices, isGuarded }: Use): boolean {
  if (isGuarded || owner === stage) return !isGuarded;
  // A reader that repeats the stage a symbolic number of times may not read it at all.
  const mayBeSkipped = (repeats: Expr): boolean => !stage.shape.includes(repeats) && !proves(repeats.gt(0));
  return factorSpace(factsOf(owner).loops, indices, stage.shape)?.restShape.some(mayBeSkipped) === false;
}

/** The use that `read` makes of its producer, where `reader` itself is at `use`. */
function inherited(reader: Compute, { producer, indices, tag, isGuarded }: Read, use: Use): Use {
  const share = isGuarded && !reduces(reader) ? Math.min(1, factsOf(producer).volume / factsOf(reader).volume) : 1;
  return {
    owner: use.owner,
    indices: tag === ELEMWISE && !reader.definition.reduction ? use.indices : atElement(reader, indices, use.indices),
    evaluations: use.evaluations * share,
    isGuarded: use.isGuarded || isGuarded,
  };
}

/** Places the members, readers first, or says why they cannot be. A map is kept if that is correct and `wantsKept`. */
export function placeMembers(
  group: Candidate,
  wantsKept: (stage: Compute, uses: readonly Use[]) => boolean,
): Placement | string {
  const { members, roots, outer, hasRows } = group;
  const kept = new Set<Compute>();
  const usesOf = new Map<Compute, Use[]>(members.map((stage) => [stage, []]));
  let copies = 0;
  for (const stage of members.toReversed()) {
    const { reads, canFault } = factsOf(stage);
    const asked = usesOf.get(stage) as Use[];
    const result = roots.includes(stage) && !reduces(stage) ? asResult(stage, group) : undefined;
    if (result) addUse(asked, result);
    // Its own loops stay in its rows, but the other results that they store may not.
    const others = asked.filter((use) => use !== result || use.owner !== stage);
    if (!reduces(stage) && hasRows && wantsKept(stage, asked) && isReadWithinRows(stage, others, outer))
      kept.add(stage);
    const uses = reduces(stage) || kept.has(stage) ? [inOwnLoops(stage)] : asked;
    usesOf.set(stage, uses);

    if (canFault && !uses.some((use) => covers(stage, use)))
      return `${nameOf(stage)} is a lookup, which must check every index, and its readers might skip some`;
    copies += uses.length;
    if (copies > MAX_COPIES) return `${nameOf(stage)} would be written out at too many different indices`;
    if (uses.some(({ indices }) => indices.some((index) => divisionDepth(index) > MAX_DIVISION_DEPTH)))
      return `${nameOf(stage)} would be read at an index that nests more than ${MAX_DIVISION_DEPTH} divisions`;
    for (const read of reads.filter(({ producer }) => usesOf.has(producer)))
      for (const use of uses) addUse(usesOf.get(read.producer) as Use[], inherited(stage, read, use));
  }
  return { kept, usesOf };
}
