import type { AttributeProto, FunctionProto, NodeProto } from 'onnx-buf';

/** The name of the standard operators' domain, which a model may also spell out. */
export const domainOf = ({ domain }: { readonly domain: string }): string => (domain === 'ai.onnx' ? '' : domain);

const keyOf = (domain: string, name: string, overload: string): string => JSON.stringify([domain, name, overload]);

/** Gives the function that finds which of a model's own functions a node calls. */
export function functionFinder(functions: readonly FunctionProto[]): (node: NodeProto) => FunctionProto | undefined {
  const byKey = new Map(functions.map((each) => [keyOf(domainOf(each), each.name, each.overload), each]));
  return (node) => byKey.get(keyOf(domainOf(node), node.opType, node.overload));
}

/** A changed view of a message. Spreading it would lose its unset fields, whose defaults are on its prototype. */
const changed = <T extends object>(message: T, changes: Partial<T>): T =>
  Object.assign(Object.create(message), changes);

function withAttributes(nodes: readonly NodeProto[], given: readonly AttributeProto[]): NodeProto[] {
  const resolve = (attribute: AttributeProto): AttributeProto[] => {
    const { name, refAttrName, g } = attribute;
    if (g) return [changed(attribute, { g: changed(g, { node: withAttributes(g.node, given) }) })];
    const value = refAttrName ? given.find((each) => each.name === refAttrName) : attribute;
    return value ? [changed(value, { name })] : [];
  };
  return nodes.map((node) => changed(node, { attribute: node.attribute.flatMap(resolve) }));
}

/** The nodes of `callee`, with the attributes of `call` or else the defaults wherever they refer to one. */
export function bodyFor(call: NodeProto, callee: FunctionProto): NodeProto[] {
  return withAttributes(callee.node, [...call.attribute, ...callee.attributeProto]);
}
