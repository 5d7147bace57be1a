import type { ExplorerData, Picture, PictureNode } from '../explorer-data.ts';

const LINE_HEIGHT = 12;

function Node({ node }: { readonly node: PictureNode }) {
  const { x, y, width, height, name, lines, kernel, colour } = node;
  const isPort = kernel === undefined;
  return (
    <g class={isPort ? 'node port' : `node colour${colour}`} data-kernel={kernel}>
      <title>{isPort ? name : `${name} (${lines[1]}), in kernel #${kernel + 1}`}</title>
      <rect {...{ x, y, width, height }} rx={isPort ? height / 2 : 6} />
      {lines.map((line, i) => (
        <text key={i} x={x + width / 2} y={y + height / 2 + (i - (lines.length - 1) / 2) * LINE_HEIGHT}>
          {line}
        </text>
      ))}
    </g>
  );
}

/** The graph's boxes, edges and nodes. An element that can be clicked says what it stands for in a `data-` attribute. */
export function Drawing({ data, picture }: { readonly data: ExplorerData; readonly picture: Picture }) {
  return (
    <g>
      {picture.kernels.map(({ x, y, width, height }, i) => (
        <g key={i} class="kernel" data-kernel={i}>
          <title>{`#${i + 1} ${data.kernels[i].name}`}</title>
          <rect {...{ x, y, width, height }} rx={10} />
        </g>
      ))}
      {picture.edges.map(({ curve, head, title, boundary }, i) => (
        <g key={i} class={boundary === undefined ? 'edge' : 'edge stored'} data-boundary={boundary}>
          <title>{boundary === undefined ? title : `${title}: ${data.boundaries[boundary].reason}`}</title>
          {boundary !== undefined && <path class="reach" d={curve} />}
          <path d={curve} />
          <path class="head" d={head} />
        </g>
      ))}
      {picture.kernels.map(({ x, y }, i) => (
        <text key={i} class="label" x={x + 8} y={y + 14}>
          {[`#${i + 1}`, ...(data.kernels[i].within ?? []).slice(-1)].join(' in ')}
        </text>
      ))}
      {picture.nodes.map((node, i) => (
        <Node key={i} node={node} />
      ))}
    </g>
  );
}
