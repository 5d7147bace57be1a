import * as library from '../index.ts';

// Whatever is released must keep working, so a name is added here on purpose, and never taken away.
// The operators of `topi` are pinned by docs/operators.md, which test/topi/reference.test.ts checks.
const names = (text) => text.trim().split(/\s+/).sort();

test('the package exports these names', () => {
  expect(Object.keys(library).sort()).toEqual(
    names(`
      TopiError broadcastConstraint broadcastShapes build createSchedule defineIntrinsic evaluate fromBfloat16Bits fromFloat16Bits
      gradient isBroadcastable lower readGraph registerOperator replaySchedule stopFusion tags tc te tensorOf toBfloat16Bits
      tensorCores toFloat16Bits topi
    `),
  );
});

test('te has these names', () => {
  expect(Object.keys(library.te).sort()).toEqual(
    names(`
      abs acos acosh argmax argmin asin asinh atan atan2 atanh bitcast branch ceil commReducer compute constant cos cosh
      erf exp expm1 floor highest ifThenElse isinf isnan log log1p loop lowest map mapReduce max min placeholder popcount
      pow prod reduceAxis round rsqrt scalar scan scatter select sigmoid sin sinh size sizeOf softplus sqrt sum tagScope
      gradient stopGradient tan tanh trunc withGradient
    `),
  );
});

test('tags has these names', () => {
  expect(Object.keys(library.tags).sort()).toEqual(
    names(`
      BROADCAST COMM_REDUCE COMM_REDUCE_IDX ELEMWISE INJECTIVE OPAQUE SCAN SCATTER admits isBroadcast isInjective
      isReduction kindOf
    `),
  );
});
