import * as topi from '../../../topi/index.ts';
import type { Converter, Converters, OnnxNode } from '../node.ts';

// Operators that depend on the order of elements along an axis, or that write to computed positions.

function cumulative(operator: typeof topi.cumsum): Converter {
  return (node) =>
    operator(node.input(0), { axis: node.number(1), exclusive: node.flag('exclusive'), reverse: node.flag('reverse') });
}

const REDUCTIONS = ['none', 'add', 'mul', 'max', 'min'] as const;
const reductionOf = (node: OnnxNode): (typeof REDUCTIONS)[number] => node.choice('reduction', REDUCTIONS);

const scatterElements: Converter = (node) =>
  topi.scatterElements(node.input(0), node.input(1), node.input(2), {
    axis: node.int('axis', 0),
    reduction: reductionOf(node),
  });

export const SEQUENTIAL: Converters = {
  CumProd: cumulative(topi.cumprod),
  CumSum: cumulative(topi.cumsum),
  ReverseSequence: (node) =>
    topi.reverseSequence(node.input(0), node.input(1), {
      timeAxis: node.int('time_axis', 0),
      batchAxis: node.int('batch_axis', 1),
    }),
  Scatter: scatterElements,
  ScatterElements: scatterElements,
  ScatterND: (node) => topi.scatterNd(node.input(0), node.input(1), node.input(2), { reduction: reductionOf(node) }),
  TensorScatter: (node) =>
    topi.scatterSlice(node.input(0), node.input(1), node.optionalInput(2), {
      axis: node.int('axis', -2),
      circular: node.choice('mode', ['linear', 'circular']) === 'circular',
    }),
  TopK: (node) => {
    node.ignore('sorted'); // without it, any order will do
    const k = node.opset < 10 ? node.int('k') : node.dim(1);
    return topi.topk(node.input(0), { k, axis: node.int('axis', -1), largest: node.flag('largest', true) });
  },
};
