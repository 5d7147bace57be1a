import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import binaryen from 'binaryen';
import { createArtifact } from '../../compile/artifact.ts';
import { int, size } from '../../ir/construct.ts';
import { requirement } from '../../ir/requirement.ts';
import { readManifest } from '../../node/build-folder.ts';
import { NODE_HOST } from '../../node/host.ts';
import { readerOf } from '../../runtime/files.ts';
import { loadWasm } from '../../runtime/wasm/load.ts';
import { addChecksum } from '../../target/wasm/emit/checksum.ts';
import { packageWasm } from '../../target/wasm/package.ts';

// A program and its modules written by hand, so that the runtime is tested apart from the compiler.
// y[i] = (x[i] + w[0]) + w[1], in two calls through the arena. A negative element faults, and a NaN traps.

const text = (shared) => `(module
  (import "env" "memory" (memory 1 ${shared ? '65536 shared' : ''}))
  (func (export "shift") (param $args i32) (param $scratch i32) (param $i i32) (param $end i32) (local $x f32)
    (loop $next
      (local.set $x (f32.load (i32.add (i32.load (local.get $args)) (i32.shl (local.get $i) (i32.const 2)))))
      (if (f32.ne (local.get $x) (local.get $x)) (then (unreachable)))
      (if (f32.lt (local.get $x) (f32.const 0)) (then (i32.store (i32.const 0) (i32.const 1))))
      (f32.store (local.get $scratch) (local.get $x))
      (f32.store (i32.add (i32.load offset=8 (local.get $args)) (i32.shl (local.get $i) (i32.const 2)))
        (f32.add (f32.load (local.get $scratch)) (f32.load (i32.load offset=4 (local.get $args)))))
      (br_if $next (i32.lt_s (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $end))))))`;

function assemble(shared) {
  const module = binaryen.parseText(text(shared));
  module.setFeatures(binaryen.Features.Atomics | binaryen.Features.SIMD128);
  addChecksum(binaryen, module);
  const bytes = module.emitBinary();
  module.dispose();
  return bytes;
}

export function handMade({ shifts = [1, 10], n = size('n'), input = 'x', output = 'y', more = [] } = {}) {
  const kernel = { name: 'shift', params: [], sizes: [n], body: undefined };
  const weights = new Float32Array(32);
  [weights[0], weights[16]] = shifts;
  const call = (from, offset, to, group) => ({ kernel, group, args: [from, { kind: 'weight', offset }, to] });
  const slot = { kind: 'slot', index: 0 };
  const program = {
    inputs: [{ name: input, dtype: 'float32', shape: [n] }, ...more],
    outputs: [{ name: output, dtype: 'float32', shape: [n] }],
    symbols: n.kind === 'size' ? [n] : [],
    requirements: requirement(n.ne(13), ['n cannot be ', n]),
    slots: [[n.cast('int64').mul(4), int(4)]],
    weights: new Uint8Array(weights.buffer),
    groups: ['first', 'second'].map((name) => ({ name, nodes: [name], operators: ['add'] })),
    faults: ['node "first" met a negative element'],
    calls: [call({ kind: 'input', index: 0 }, 0, slot, 0), call(slot, 64, { kind: 'output', index: 0 }, 1)],
  };
  const code = {
    variants: [false, true].map((threads) => ({ relaxed: false, threads, bytes: assemble(threads) })),
    functions: new Map([[kernel, { exportName: 'shift', tasks: n, scratchBytes: int(4) }]]),
  };
  return { program, code };
}

export const floats = (values) => ({ dtype: 'float32', shape: [values.length], data: Float32Array.from(values) });

export function handMadeArtifact(options = {}) {
  const { program, code } = handMade(options);
  return createArtifact(NODE_HOST, { program, groups: [] }, packageWasm(program, code, false, NODE_HOST));
}

/** Loads the build in `folder` on two threads, with `workerScript` in place of the runtime's own. */
export function loadWithWorker(folder, workerScript) {
  const file = (name) => readFileSync(join(folder, name));
  const files = { module: async (name) => file(name), weights: readerOf([file('weights.bin')]), workerScript };
  return loadWasm(readManifest(folder), files, { threads: 2 });
}
