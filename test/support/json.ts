import { readGraph } from '../../index.ts';

/** Reads an object as the text of a graph.json. */
export const readJson = (graph, options) =>
  readGraph(Buffer.from(JSON.stringify(graph)), { ...options, format: 'json' });
