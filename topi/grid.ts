import { allOf, int, select, toExpr } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { requirement } from '../ir/requirement.ts';
import { toShape } from '../ir/shape.ts';
import { widen } from '../te/widen.ts';
import * as attr from './attributes.ts';
import { operator } from './operator.ts';
import { COPIED_FROM } from './padding.ts';
import { checkRank, equalExtents, hasShape } from './parts/checks.ts';
import { clampedTo } from './parts/extent.ts';
import { METHODS, tapsAround } from './parts/filters.ts';
import { stage } from './parts/stage.ts';

// A grid holds points with each coordinate from -1 to 1, that of the last axis first. With `align_corners` those ends
// are the centres of the outermost elements, and otherwise their outer edges.

const alignCorners = attr.flag.default(false);

/** Samples `x` (batch, channels, …) at the points of `grid` (batch, …, coordinates). `outside` says what lies around `x`. */
export const gridSample = operator(
  'grid_sample',
  {
    operands: ['x', 'grid'],
    attrs: {
      method: attr.choice(...METHODS).default('linear'),
      outside: attr.choice('zeros', 'border', 'reflection').default('zeros'),
      alignCorners,
    },
    ownTypes: { grid: 'float32' },
  },
  (x, grid, { method, outside, alignCorners }) => {
    checkRank('x', x, 3, 5);
    checkRank('grid', grid, x.rank);
    const [batch, channels, ...space] = x.shape;
    const requirements = [
      ...equalExtents(grid.shape[0], batch, 'needs a grid for each sample'),
      ...equalExtents(grid.shape[x.rank - 1], int(space.length), 'needs a coordinate for each spatial axis'),
      ...requirement(allOf(space.map((dim) => dim.gt(0))), ['cannot sample an empty image']),
    ];
    const inside = outside === 'reflection' ? COPIED_FROM[alignCorners ? 'reflect' : 'symmetric'] : clampedTo;
    const body = ([n, c, ...point]: Expr[]): Expr => {
      const sample = (chosen: readonly Expr[]): Expr => {
        const axis = chosen.length;
        if (axis === space.length) {
          const element = x.at(n, c, ...chosen.map((position, i) => inside(position, space[i])));
          const isInside = allOf(chosen.map((position, i) => position.ge(0).and(position.lt(space[i]))));
          return outside === 'zeros' ? select(isInside, element, toExpr(0, x.dtype)) : element;
        }
        const share = widen(grid.at(n, ...point, space.length - 1 - axis))
          .add(1)
          .mul(0.5);
        const extent = space[axis].cast(share.dtype);
        const coordinate = alignCorners ? share.mul(extent.sub(1)) : share.mul(extent).sub(0.5);
        const terms = tapsAround(coordinate, method).map(({ position, weight }) => {
          const value = sample([...chosen, position]);
          return weight ? value.cast(weight.dtype).mul(weight) : value;
        });
        return terms.reduce((a, b) => a.add(b));
      };
      return sample([]).cast(x.dtype);
    };
    return stage([batch, channels, ...grid.shape.slice(1, -1)], body, { requirements, trust: 'all' });
  },
);

/** The grid of an image of extents `sizes`, moved by the matrices `theta` (batch, axes, axes + 1). */
export const affineGrid = operator(
  'affine_grid',
  { operands: ['theta'], attrs: { sizes: attr.listOf(attr.dim), alignCorners } },
  (theta, { sizes, alignCorners }) => {
    const space = toShape(sizes);
    const rank = space.length;
    checkRank('theta', theta, 3);
    const requirements = hasShape('theta', theta, [theta.shape[0], int(rank), int(rank + 1)]);
    const body = ([n, ...at]: Expr[]): Expr => {
      const entry = (column: number): Expr => widen(theta.at(n, at[rank], column));
      const moved = space.reduce((total, dim, axis) => {
        const [twice, extent] = [at[axis].mul(2).add(1).sub(dim), alignCorners ? dim.sub(1).max(1) : dim];
        return total.add(entry(rank - 1 - axis).mul(twice.cast(total.dtype).div(extent.cast(total.dtype))));
      }, entry(rank));
      return moved.cast(theta.dtype);
    };
    return stage([theta.shape[0], ...space, rank], body, { requirements });
  },
);
