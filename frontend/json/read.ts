import { stopFusion } from '../../graph/boundary.ts';
import type { Graph } from '../../graph/graph.ts';
import { MAX_NODES } from '../../graph/graph.ts';
import type { DType } from '../../ir/dtype.ts';
import { quote, TopiError } from '../../ir/errors.ts';
import { type Expr, isExpr } from '../../ir/expr.ts';
import { toShape } from '../../ir/shape.ts';
import { suggestion } from '../../ir/spelling.ts';
import { onWarning, warn } from '../../ir/warnings.ts';
import { originScope } from '../../te/scope.ts';
import { constant, size } from '../../te/sources.ts';
import type { Tensor } from '../../te/tensor.ts';
import { type Attrs, applyOperator, checkAttrs } from '../../topi/operator.ts';
import { findOperator, operatorNames } from '../../topi/registry.ts';
import { convertValue } from '../convert.ts';
import {
  type BoundInputs,
  bindInputs,
  type ModelSource,
  outputNames,
  type ReadOptions,
  withSizeInputs,
} from '../options.ts';
import { type ComprehensionNode, comprehensionNode } from '../tc/node.ts';
import { constantValue } from './constants.ts';
import { type Document, parseDocument } from './document.ts';
import { checkFormat, type GraphFile, type NodeEntry } from './format.ts';
import { definitionsOf, nodeOrder, resultsOf, undefinedAdvice } from './order.ts';

/** What NumPy saves by default, and the types that it is taken as where a node needs that. */
const NUMPY_DEFAULTS: Partial<Record<DType, readonly DType[]>> = {
  float64: ['float32', 'float16', 'bfloat16'],
  int64: ['int32'],
};

/** Runs `action` with `subject` in front of its errors and warnings. Those that start with a verb read on from it. */
function about<T>(subject: () => string, action: () => T): T {
  const joined = (message: string): string =>
    `${subject()}${/^(cannot|has|holds|is|needs|takes|was) /.test(message) ? '' : ':'} ${message}`;
  const warnings: string[] = [];
  try {
    return onWarning((message) => warnings.push(message), action);
  } catch (error) {
    throw error instanceof TopiError ? new TopiError(error.code, joined(error.message), { cause: error }) : error;
  } finally {
    for (const message of warnings) warn(joined(message));
  }
}

/** What a node does. An operator's operands have whatever types they come with, and none of them is a size. */
type Call = Pick<ComprehensionNode, 'symbols' | 'apply'> & Partial<ComprehensionNode>;

function callOf({ op, attrs: given }: NodeEntry, source: ModelSource): Call {
  if (op === 'tc') return comprehensionNode(given, source);
  const operator = findOperator(op);
  if (!operator) {
    const advice = suggestion(op, [...operatorNames(), 'tc']) || '; add it with --ops';
    throw new TopiError('unsupported', `has an unknown operator${advice}`);
  }
  const attrs = checkAttrs(operator, given, operator.spell);
  return {
    symbols: symbolsIn(attrs),
    apply: (operands, bound) => applyOperator(operator, operands, withSymbols(attrs, bound)),
  };
}

const symbolsIn = (attrs: Attrs): string[] =>
  Object.values(attrs)
    .flat()
    .flatMap((value) => (isExpr(value) && value.kind === 'size' ? value.name : []));

/** `attrs` with each symbol replaced by what it stands for. */
function withSymbols(attrs: Attrs, { symbols, inputs }: BoundInputs): Attrs {
  const resolve = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(resolve);
    if (!isExpr(value) || value.kind !== 'size') return value;
    const dim = symbols.get(value.name) as Expr;
    if (dim.kind === 'const') return dim.value;
    if (inputs.some(({ shape }) => shape.includes(dim))) return dim;
    const known = inputs.flatMap(({ shape }) => shape.flatMap((extent) => (extent.kind === 'size' ? extent.name : [])));
    const advice = suggestion(value.name, new Set(known)) || '; give it a size with --dim';
    throw new TopiError('shape', `has the symbol ${quote(value.name)}, which is in no input's shape${advice}`);
  };
  return Object.fromEntries(Object.entries(attrs).map(([key, value]) => [key, resolve(value)]));
}

/** The values of a graph by name, as far as they are defined. */
class Values {
  readonly tensors: Map<string, Tensor>;
  /** Constants from files, whose type the graph does not declare. */
  readonly undeclared = new Set<Tensor>();

  constructor(inputs: ReadonlyMap<string, Tensor>) {
    this.tensors = new Map(inputs);
  }

  operandsOf({ inputs }: NodeEntry, call: Call): (Tensor | number | bigint | boolean | undefined)[] {
    const operands = inputs.map((input) =>
      typeof input === 'string' ? this.tensors.get(input) : (input ?? undefined),
    );
    const types = operands.flatMap((operand) => (typeof operand === 'object' ? operand.dtype : []));
    return operands.map((operand, i) => {
      if (typeof operand !== 'object' || !this.undeclared.has(operand) || operand.op.kind !== 'constant')
        return operand;
      const wanted = call.types ? [call.types[i]] : types;
      const dtype = NUMPY_DEFAULTS[operand.dtype]?.find((narrower) => wanted.includes(narrower));
      const [{ name }, { value }] = [operand, operand.op];
      const convert = (to: DType): Tensor => constant(convertValue(value, to, warn), { name });
      return dtype
        ? about(
            () => `constant ${quote(name)}`,
            () => convert(dtype),
          )
        : operand;
    });
  }
}

function addNode(node: NodeEntry, call: Call, values: Values, bound: BoundInputs): void {
  const results = originScope({ node: node.name, operator: node.op }, () => {
    const tensors = call.apply(values.operandsOf(node, call), bound);
    return node.fuse ? tensors : tensors.map(stopFusion);
  });
  const names = resultsOf(node);
  if (names.length !== results.length) {
    throw new TopiError(
      'model',
      `has ${results.length} results; list that many names in "outputs", not ${names.length}`,
    );
  }
  for (const [i, name] of names.entries()) values.tensors.set(name, results[i]);
}

/** Refuses names in `outputs` and `together` that stand for nothing. */
function checkReferences(file: GraphFile, definitions: ReturnType<typeof definitionsOf>, { locate }: Document): void {
  const listed = new Set<string>();
  for (const [i, name] of file.outputs.entries()) {
    const subject = (): string => `${locate(['outputs', i])} the output ${quote(name)}`;
    if (listed.has(name)) throw new TopiError('model', `${subject()} is listed twice`);
    listed.add(name);
    if (definitions.has(name)) continue;
    throw new TopiError('model', `${subject()} is not defined${undefinedAdvice(name, file, definitions)}`);
  }
  const nodes = new Set(file.nodes.map(({ name }) => name));
  for (const [i, names] of (file.together ?? []).entries()) {
    const unknown = names.find((name) => !nodes.has(name));
    if (unknown === undefined) continue;
    const problem = `"together" lists ${quote(unknown)}, which is not a node${suggestion(unknown, nodes)}`;
    throw new TopiError('model', `${locate(['together', i])} ${problem}`);
  }
}

/** Reads a graph.json. */
export function readJson(source: ModelSource, options: ReadOptions): Graph {
  const document = parseDocument(source);
  const file = checkFormat(document);
  if (file.nodes.length > MAX_NODES) {
    throw new TopiError('limit', `${source.name} has ${file.nodes.length} nodes, past the limit of ${MAX_NODES}`);
  }
  const definitions = definitionsOf(file, document);
  const order = nodeOrder(file, definitions, document);
  checkReferences(file, definitions, document);

  const aboutEntry = <T>(list: 'inputs' | 'constants' | 'nodes', i: number, action: () => T): T => {
    const kind = list === 'nodes' ? ` (${quote(file.nodes[i].op).slice(1, -1)})` : '';
    return about(
      () => `${document.locate([list, i])} ${list.slice(0, -1)} ${quote(file[list][i].name)}${kind}`,
      action,
    );
  };
  for (const [i, { shape }] of file.inputs.entries()) {
    aboutEntry('inputs', i, () => toShape(shape.map((extent) => (typeof extent === 'string' ? size(extent) : extent))));
  }
  const calls = file.nodes.map((node, i) => aboutEntry('nodes', i, () => callOf(node, source)));
  const symbols = calls.flatMap((call) => call.symbols);
  const sizeInputs = calls.flatMap(({ sizeOperands = [] }, i) => sizeOperands.map((at) => file.nodes[i].inputs[at]));
  const sizeNames = new Set(sizeInputs.filter((input) => typeof input === 'string'));
  const bound = about(
    () => source.name,
    () => withSizeInputs(bindInputs(file.inputs, options, symbols), sizeNames),
  );
  const values = new Values(bound.tensors);
  for (const [i, entry] of file.constants.entries()) {
    const tensor = constant(
      aboutEntry('constants', i, () => constantValue(entry, source)),
      { name: entry.name },
    );
    values.tensors.set(entry.name, tensor);
    if (entry.file && !entry.dtype) values.undeclared.add(tensor);
  }
  for (const i of order) aboutEntry('nodes', i, () => addNode(file.nodes[i], calls[i], values, bound));

  const names = outputNames(file.outputs, definitions.keys(), options);
  const outputs = new Map(names.map((name) => [name, values.tensors.get(name) as Tensor]));
  return { inputs: bound.inputs, outputs, together: file.together };
}
