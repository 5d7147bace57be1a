import fc from 'fast-check';
import { decodeNpy, encodeNpy } from '../../frontend/npy.ts';
import { DTYPES } from '../../ir/dtype.ts';
import { fuzz } from '../support/fuzz.ts';
import { mutated, resultOrUserError } from '../support/mutations.ts';
import { counting, tabulate } from '../support/operators.ts';
import { nested, randomTensor } from '../support/tensors.ts';

function file({ descr = "'<i2'", order = 'False', shape = '(2,)', version = 1, data = Int16Array.of(1, -2) }) {
  const header = `{'descr': ${descr}, 'fortran_order': ${order}, 'shape': ${shape}, }\n`;
  const length = version === 1 ? [header.length, 0] : [header.length, 0, 0, 0];
  return Buffer.concat(
    ['\x93NUMPY', [version, 0, ...length], header, data.buffer].map((part) => Buffer.from(part, 'latin1')),
  );
}

test.each([1, 2, 3])('format version %i is read', (version) => {
  expect(decodeNpy(file({ version }))).toEqual(nested([1, -2], 'int16'));
});

test('a scalar, an empty array and the long integers of Python 2 are read', () => {
  expect(decodeNpy(file({ shape: '()', data: Int16Array.of(7) }))).toEqual(nested(7, 'int16'));
  expect(decodeNpy(file({ shape: '(0, 3)', data: Int16Array.of() })).shape).toEqual([0, 3]);
  expect(decodeNpy(file({ shape: '(1L, 2L)' }))).toEqual(nested([[1, -2]], 'int16'));
});

test('Fortran order is put in row-major order', () => {
  const { data } = counting([24], 'int16');
  const want = tabulate([2, 3, 4], (i, j, k) => i + 2 * j + 6 * k, 'int16');
  expect(decodeNpy(file({ order: 'True', shape: '(2, 3, 4)', data }))).toEqual(want);
});

test('a file is written with the bytes that NumPy writes', () => {
  const header = `\x93NUMPY\x01\x00v\x00${"{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }".padEnd(117)}\n`;
  expect(Buffer.from(encodeNpy(nested([65, 66], 'uint8'))).toString('latin1')).toBe(`${header}AB`);
});

test.each(DTYPES.filter((dtype) => dtype !== 'bfloat16'))('%s survives writing and reading', (dtype) => {
  const value = randomTensor([2, 3], dtype);
  expect(decodeNpy(encodeNpy(value))).toEqual(value);
});

test('bfloat16 is written as float32', () => {
  expect(decodeNpy(encodeNpy(nested([1.5, -3], 'bfloat16')))).toEqual(nested([1.5, -3]));
});

test.each([
  ["is big-endian; save array.astype('<i2')", file({ descr: "'>i2'" })],
  ['holds pickled Python objects', file({ descr: "'|O'" })],
  ['holds a structured array', file({ descr: "[('a', '<i2')]" })],
  ['has the element type "<c8"', file({ descr: "'<c8'" })],
  ['is truncated: int16[2] takes 4 bytes, and it has 3', file({}).subarray(0, -1)],
  ['is truncated: it ends inside its header', file({}).subarray(0, 30)],
  ['has more than one array', Buffer.concat([file({}), file({})])],
  ['past the limit', file({ shape: '(1000000, 1000000)' })],
  ['damaged header', file({ shape: '(-2,)' })],
  ['version 4', file({ version: 4 })],
  ['is empty', Buffer.of()],
  ['.npz', Buffer.from('PK\x03\x04')],
  ['Git LFS pointer', Buffer.from('version https://git-lfs.github.com/spec/v1')],
])('a file is refused that %s', (message, bytes) => {
  expect(() => decodeNpy(bytes)).toThrow(message);
});

test('a damaged file gives a tensor or a user error', async () => {
  const damaged = mutated(file({ order: 'True', shape: '(1, 2)' }), [
    '0',
    '9999999999',
    ',',
    '(',
    "'",
    '>',
    'f8',
    '-',
    '0,',
  ]);
  await fuzz(
    fc.asyncProperty(damaged, (bytes) => resultOrUserError(() => decodeNpy(bytes))),
    1000,
  );
});
