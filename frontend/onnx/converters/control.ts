import { axisPosition } from '../../../ir/arith/axis-positions.ts';
import { constantOf } from '../../../ir/construct.ts';
import type { Expr } from '../../../ir/expr.ts';
import { tensorOf } from '../../../ir/tensor-of.ts';
import { counted, TopiError } from '../../../support/errors.ts';
import { NeedError, needsOf } from '../../../support/needs.ts';
import { branch } from '../../../te/branch.ts';
import { loop, type Turn } from '../../../te/loop.ts';
import { constant } from '../../../te/sources.ts';
import type { Tensor } from '../../../te/tensor.ts';
import * as topi from '../../../topi/index.ts';
import { equalExtents, perAxis } from '../../../topi/parts/checks.ts';
import { stage } from '../../../topi/parts/stage.ts';
import { soleValue, valuesNeeded } from '../fold.ts';
import { type Converters, type OnnxNode, tensorsOnly } from '../node.ts';
import { toIndex } from '../size-arithmetic.ts';
import { type Passage, withPassage } from '../values/passage.ts';
import { withAxisMoved } from '../values/sequence.ts';
import type { OnnxValue } from '../values/value.ts';
import { requiring } from './operands.ts';

function ifNode(node: OnnxNode): (OnnxValue | undefined)[] {
  const condition = node.value(0);
  const arms = [node.subgraph('then_branch'), node.subgraph('else_branch')];
  const used = Array.from({ length: node.outputCount }, (_, i) => i).filter((i) => node.isUsed(i));
  const known = node.settlesBranches ? node.decided(condition) : constantOf(condition);
  const branched = ({ pack, unpack }: Passage): OnnxValue[] => {
    const [whenTrue, whenFalse] = arms.map((arm) => () => arm.asBody([], pack, used));
    return unpack(branch(condition, whenTrue, whenFalse));
  };
  const taken = (holds: boolean): OnnxValue[] => arms[holds ? 0 : 1].inline([], used);
  // Arms that cannot be joined, such as two of different ranks, can still be built one at a time.
  const either = (): OnnxValue[] => {
    try {
      return withPassage(branched);
    } catch (error) {
      if (!(error instanceof TopiError) || error.code !== 'unsupported' || needsOf(error)) throw error;
      const holds = node.decided(condition);
      if (holds === undefined) throw new NeedError(error.code, error.message, valuesNeeded(node.input(0)));
      return taken(holds);
    }
  };
  const results = known === undefined ? either() : taken(Boolean(known));
  return Array.from({ length: node.outputCount }, (_, i) => results[used.indexOf(i)]);
}

/** As in ONNX Runtime, the body's condition ends the loop even where the node is given none. */
function loopNode(node: OnnxNode): OnnxValue[] {
  const body = node.subgraph('body');
  const initial = Array.from({ length: node.inputCount - 2 }, (_, i) => node.anyInput(i + 2));
  const count = node.hasInput(0) ? node.value(0) : undefined;
  const options = {
    turns: count && (count.touchesMemory ? count : toIndex(count)),
    condition: node.hasInput(1) ? node.value(1) : true,
  };
  const ones = (position: number): number[] => Array(body.inputRank(position) ?? 0).fill(1);
  const isGoing = constant(tensorOf('bool', ones(1), [true]));
  return withPassage(({ pack, unpack }) => {
    const step = (carried: Tensor[], turn: Expr): Turn => {
      let condition: Expr | undefined;
      const inputs = [stage(ones(0), () => turn.cast('int64')), isGoing, ...unpack(carried)];
      const results = body.asBody(inputs, ([goesOn, ...outputs]) => {
        if (!goesOn) throw new TopiError('model', 'has a body that gives no condition');
        condition = soleValue(tensorsOnly([goesOn])[0]);
        return [...pack(outputs.slice(0, initial.length)), ...tensorsOnly(outputs.slice(initial.length))];
      });
      return { condition, next: results.slice(0, carried.length), collect: results.slice(carried.length) };
    };
    return unpack(loop(pack(initial), step, options));
  });
}

/** `x` at one position of `axis`. */
const sliceAt = (x: Tensor, axis: number, position: Expr): Tensor =>
  stage(x.shape.toSpliced(axis, 1), (at) => x.at(...at.toSpliced(axis, 0, position)));

interface Walk {
  readonly axis: number;
  readonly isBackward: boolean;
}

function walksOf(node: OnnxNode, axes: string, directions: string, count: number): Walk[] {
  const listed = (name: string): readonly number[] => perAxis(name, node.has(name) ? node.ints(name) : 0, count);
  return listed(axes).map((axis, i) => ({ axis, isBackward: listed(directions)[i] !== 0 }));
}

/** The last states, and then each further result of the body, stacked in the order of the turns. */
function scanned(node: OnnxNode, states: Tensor[], inputs: readonly Tensor[], walks: readonly Walk[]): Tensor[] {
  const body = node.subgraph('body');
  const axes = walks.map(({ axis }, i) => axisPosition(axis, inputs[i].rank));
  const [length, ...others] = inputs.map(({ shape }, i) => shape[axes[i]]);
  const requirements = others.flatMap((other) => equalExtents(other, length, 'needs inputs of one length'));
  node.requirements.push(...requirements);
  const step = (values: Tensor[], turn: Expr): { next: Tensor[]; collect: Tensor[] } => {
    const slices = inputs.map((x, i) =>
      sliceAt(requiring(x, requirements), axes[i], walks[i].isBackward ? length.sub(1).sub(turn) : turn),
    );
    const results = body.asBody([...values, ...slices], tensorsOnly);
    return { next: results.slice(0, values.length), collect: results.slice(values.length) };
  };
  return loop(states, step, { turns: length });
}

/** Opset 8 has a batch as the first axis of everything. */
function batchedScan(node: OnnxNode, operands: readonly Tensor[], count: number): Tensor[] {
  if (node.optionalInput(0)) throw new TopiError('unsupported', 'has "sequence_lens"; convert the model to opset 9');
  const walks = walksOf(node, 'no axes', 'directions', count);
  const [batch] = operands[0].shape;
  const requirements = operands.flatMap(({ shape }) => equalExtents(shape[0], batch, 'needs one batch size'));
  const step = (_: Tensor[], turn: Expr): { next: Tensor[]; collect: Tensor[] } => {
    const own = operands.map((x) => sliceAt(requiring(x, requirements), 0, turn));
    return { next: [], collect: scanned(node, own.slice(0, -count), own.slice(-count), walks) };
  };
  return loop([], step, { turns: batch });
}

function scanNode(node: OnnxNode): Tensor[] {
  const first = node.opset < 9 ? 1 : 0;
  const operands = Array.from({ length: node.inputCount - first }, (_, i) => node.input(first + i));
  const count = node.int('num_scan_inputs');
  if (count < 1 || count > operands.length)
    throw new TopiError('model', `cannot scan ${count} of its ${counted(operands.length, 'input')}`);
  if (node.opset < 9) return batchedScan(node, operands, count);
  const states = operands.slice(0, -count);
  const walks = walksOf(node, 'scan_input_axes', 'scan_input_directions', count);
  const results = scanned(node, states, operands.slice(-count), walks);
  const stacks = results.slice(states.length);
  const arranged = walksOf(node, 'scan_output_axes', 'scan_output_directions', stacks.length).map((walk, i) => {
    const stack = walk.isBackward ? topi.flip(stacks[i], { axis: 0 }) : stacks[i];
    return withAxisMoved(stack, 0, axisPosition(walk.axis, stack.rank));
  });
  return [...results.slice(0, states.length), ...arranged];
}

export const CONTROL: Converters = { If: ifNode, Loop: loopNode, Scan: scanNode };
