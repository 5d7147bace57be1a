import { readJson } from './json.ts';

export const HOSTILE = [
  '</script><img src=x onerror="window.injected=1">',
  '" -> {x} \\N \\',
  '&lt; &nope; <b>',
  'a\nb\u001b[31m',
  '__proto__',
];

/** Layers of a dense product and activations, with the given names for their nodes. */
export function layers(names, nodesPerLayer = 2) {
  const node = (name, i) => {
    const before = names[i - 1] ?? 'x';
    return i % nodesPerLayer === 0
      ? { name, op: 'dense', inputs: [before, 'w'] }
      : { name, op: 'relu', inputs: [before] };
  };
  const inputs = ['x', 'w'].map((name) => ({ name, shape: [64, 64] }));
  const graph = { inputs, nodes: names.map(node), outputs: [names.at(-1)] };
  return readJson(graph);
}
