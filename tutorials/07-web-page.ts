// Tutorial 7: from an ONNX file to a web page, with an operator of your own. 07-web-page.md walks through it.
import assert from 'node:assert/strict';
import { copyFileSync, readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { create, toBinary } from '@bufbuild/protobuf';
import { AttributeProto_AttributeType, ModelProtoSchema, TensorProto_DataType } from 'onnx-buf';
import { tensorOf } from '../index.ts';
import { assertClose, inPackage, save, step, topiBuild } from './support.ts';

step(1, 'An ONNX file');
const { FLOAT, INTS } = AttributeProto_AttributeType;
const pads = { name: 'pads', type: INTS, ints: [1n, 1n, 1n, 1n] };
const gain = { name: 'gain', type: FLOAT, f: 0.5 };
const node = [
  { name: 'slopes', opType: 'Conv', input: ['image', 'sobel'], attribute: [pads] },
  { name: 'steepness', domain: 'example', opType: 'Magnitude', input: ['slopes'], attribute: [gain] },
  { name: 'edges', opType: 'Tanh', input: ['steepness'] },
].map((each) => ({ ...each, output: [each.name] }));

const dim = [1n, 1n, 'height', 'width'].map((value) => ({
  value: typeof value === 'string' ? { case: 'dimParam' as const, value } : { case: 'dimValue' as const, value },
}));
const dataType = TensorProto_DataType.FLOAT;
const floatData = [-1, 0, 1, -2, 0, 2, -1, 0, 1, -1, -2, -1, 0, 0, 0, 1, 2, 1];
const onnx = create(ModelProtoSchema, {
  irVersion: 10n,
  opsetImport: [{ version: 21n }, { domain: 'example', version: 1n }],
  graph: {
    node,
    input: [{ name: 'image', type: { value: { case: 'tensorType', value: { elemType: dataType, shape: { dim } } } } }],
    initializer: [{ name: 'sobel', dataType, dims: [2n, 1n, 3n, 3n], floatData }],
    output: [{ name: 'edges' }],
  },
});
save('edges.onnx', toBinary(ModelProtoSchema, onnx));

step(2, 'The compiler does not know one operator');
assert.equal(topiBuild('out/edges.onnx -o out/site'), 1);

step(3, 'Define it');
save('ops.mjs', readFileSync(inPackage('tutorials/07-web-page/ops.mjs')));
console.log(readFileSync('out/ops.mjs', 'utf8'));

step(4, 'Build');
assert.equal(topiBuild('out/edges.onnx --ops out/ops.mjs -o out/site --explain --draw out/edges.svg'), 0);

step(5, 'Try it in Node');
const { load } = await import(pathToFileURL('out/site/model.mjs').href);
const model = await load();
const { edges } = await model.run({ image: tensorOf('float32', [1, 1, 1, 6], [0, 0, 0, 1, 1, 0]) });
await model.dispose();
console.log([...edges.data].map((value) => value.toFixed(2)).join(' '));
assertClose(edges, tensorOf('float32', [1, 1, 6], [0, 0, 1, 1, 1, 1].map(Math.tanh)));

step(6, 'The page');
copyFileSync(inPackage('tutorials/07-web-page/index.html'), 'out/site/index.html');
console.log(readFileSync('out/site/index.html', 'utf8'));
