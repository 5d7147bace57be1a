import { requirementsOf } from '../graph/interface.ts';
import { bool, constant } from '../ir/construct.ts';
import type { Expr, Size } from '../ir/expr.ts';
import { badSize, quote } from '../support/errors.ts';
import { appendingTo } from '../te/appending.ts';
import { ARM_NAMES, dependsOnShapes } from '../te/branch.ts';
import type { Branch, Control, Loop, SizeRead } from '../te/control.ts';
import type { Tensor } from '../te/tensor.ts';
import { type Cut, memoryFor, type Scope } from './cut.ts';
import { type Code, sizeInBytes } from './link.ts';

const assign = (sizes: readonly Size[], values: readonly Expr[]): Code =>
  sizes.length > 0 ? [{ kind: 'assign', sizes, values }] : [];

const moves = (to: readonly Tensor[], from: readonly Tensor[]): Code =>
  to.map((place, i) => ({ kind: 'move', to: place, from: from[i] }));

const failing = (message: string): Code => [
  { kind: 'check', requirements: [{ condition: bool(false), message: [message] }] },
];

function lowerRead({ name, inputs, sizes }: SizeRead, scope: Scope): Code {
  return [{ kind: 'read', size: sizes[0], from: scope.standIn(inputs[0]), message: badSize(name) }];
}

function lowerBranch({ name, condition, arms, outputs, sizes }: Branch, scope: Scope): Code {
  const memory = outputs.map((output) => scope.give(output));
  const lowerArm = (arm: Branch['arms'][number], i: number): Code => {
    if ('failure' in arm) return failing(arm.failure);
    const title = `the ${ARM_NAMES[i]} branch of ${quote(name)}`;
    try {
      const { code, results } = scope.inner(arm, title);
      return [...code, ...moves(memory, results), ...assign(sizes, arm.extents)];
    } catch (error) {
      // Folding the arm's constants may meet a lookup that is out of range.
      if (dependsOnShapes(error)) return failing(`${title} cannot run: ${error.message}`);
      throw error;
    }
  };
  return [{ kind: 'if', condition, arms: arms.map(lowerArm) }];
}

function lowerLoop(loop: Loop, scope: Scope, copies: readonly Tensor[]): Code {
  const { name, variables, initial, condition, body, outputs, sizes } = loop;
  const memory = variables.tensors.map(memoryFor);
  // A tensor that grows along its first axis stays where it is, and a turn computes only its new rows.
  const changed = variables.tensors.flatMap((variable, i) => {
    const appending = appendingTo(variable, body.results[i]);
    const piece = appending?.axis === 0 ? appending.piece : undefined;
    return body.results[i] === variable ? [] : [{ to: memory[i], piece, value: piece ?? body.results[i], appending }];
  });
  const turn = scope.inner(
    { ...body, results: changed.map(({ value }) => value) },
    `each turn of ${quote(name)}`,
    new Map(variables.tensors.map((variable, i) => [variable, memory[i]])),
  );
  const updates = changed.flatMap(({ to, piece, appending }, i): Code => {
    const from = turn.results[i];
    if (!piece || !appending) return moves([to], [from]);
    const [kept, added] = [to, piece].map(sizeInBytes);
    return [
      { kind: 'check', requirements: requirementsOf(appending.stage) },
      { kind: 'append', to, from, rows: constant(1, 'int64'), kept, added, pitch: kept.add(added) },
    ];
  });
  return [
    ...moves(memory, copies),
    ...assign(variables.sizes, initial.sizes),
    { kind: 'while', name, condition, body: [...turn.code, ...updates, ...assign(variables.sizes, body.extents)] },
    ...moves(
      outputs.map((output) => scope.give(output)),
      memory,
    ),
    ...assign(sizes, variables.sizes),
  ];
}

export function cutFor(control: Control): Cut {
  const { name, inputs, symbols } = control;
  const common = { kind: 'cut', inputs, symbols } as const;
  switch (control.kind) {
    case 'read':
      return {
        ...common,
        reason: `between them the run must read a size or a condition, for ${quote(name)}`,
        stored: inputs,
        lower: (scope) => lowerRead(control, scope),
      };
    case 'branch':
      return {
        ...common,
        reason: `the branch ${quote(name)} begins or ends between them`,
        lower: (scope) => lowerBranch(control, scope),
      };
    case 'loop':
      return {
        ...common,
        reason: `the loop ${quote(name)} begins or ends between them`,
        copied: control.initial.tensors,
        lower: (scope, copies) => lowerLoop(control, scope, copies),
      };
  }
}
