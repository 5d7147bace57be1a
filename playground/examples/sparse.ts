// Tutorial 9: a product over ragged rows.
// Make a column 7, and the run fails with a reason.
import { te, tensorOf, topi } from 'topi-ts';

const [rows, columns, entries] = [
  'rows',
  'columns',
  'entries',
].map((name) => te.size(name));
const start = te.placeholder([rows.add(1)], {
  name: 'start',
  dtype: 'int32',
});
const column = te.placeholder([entries], {
  name: 'column',
  dtype: 'int32',
});
const value = te.placeholder([entries], { name: 'value' });
const vector = te.placeholder([columns], { name: 'vector' });
const bias = te.placeholder([rows], { name: 'bias' });

const product = te.compute(
  [rows],
  (row) => {
    const entry = te.reduceAxis(
      [start.at(row), start.at(row.add(1))],
      'entry',
    );
    return te.sum(
      value.at(entry).mul(vector.at(column.at(entry))),
      entry,
    );
  },
  { name: 'product' },
);

export default {
  inputs: [start, column, value, vector, bias],
  outputs: { y: topi.add(product, bias) },
};

export const values = {
  start: tensorOf('int32', [4], [0, 2, 2, 3]),
  column: tensorOf('int32', [3], [0, 3, 1]),
  value: tensorOf('float32', [3], [10, 1, 2]),
  vector: tensorOf('float32', [4], [1, 2, 3, 4]),
  bias: tensorOf('float32', [3], [0.5, 0.5, 0.5]),
};
