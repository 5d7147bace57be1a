import type { Box, ExplorerData, Picture, PictureNode } from '../explorer-data.ts';

const LINE_HEIGHT = 12;

function Node({ node }: { readonly node: PictureNode }) {
  const { x, y, width, height, name, lines, kernel, colour, isCopy } = node;
  const isPort = kernel === undefined;
  return (
    <g class={isCopy ? 'node copy' : isPort ? 'node port' : `node colour${colour}`} data-kernel={kernel}>
      <title>{isPort || isCopy ? name : `${name} (${lines[1]}), in kernel #${kernel + 1}`}</title>
      <rect {...{ x, y, width, height }} rx={isPort ? height / 2 : 6} />
      {lines.map((line, i) => (
        <text key={i} x={x + width / 2} y={y + height / 2 + (i - (lines.length - 1) / 2) * LINE_HEIGHT}>
          {line}
        </text>
      ))}
    </g>
  );
}

interface Props {
  readonly data: ExplorerData;
  readonly picture: Picture;
  /** Only what reaches between these two is drawn, since a browser is slow with thousands of nodes. */
  readonly top: number;
  readonly bottom: number;
}

/** The graph's boxes, edges and nodes. An element that can be clicked says what it stands for in a `data-` attribute. */
export function Drawing({ data, picture, top, bottom }: Props) {
  const shown = <Item extends Pick<Box, 'y' | 'height'>>(items: readonly Item[]): [number, Item][] =>
    [...items.entries()].filter(([, { y, height }]) => y <= bottom && y + height >= top);
  return (
    <g>
      {shown(picture.kernels).map(([i, { x, y, width, height }]) => (
        <g key={i} class="kernel" data-kernel={i}>
          <title>{`#${i + 1} ${data.kernels[i].name}`}</title>
          <rect {...{ x, y, width, height }} rx={10} />
        </g>
      ))}
      {shown(picture.edges).map(([i, { curve, head, title, boundary }]) => (
        <g key={i} class={boundary === undefined ? 'edge' : 'edge stored'} data-boundary={boundary}>
          <title>{boundary === undefined ? title : `${title}: ${data.boundaries[boundary].reason}`}</title>
          {boundary !== undefined && <path class="reach" d={curve} />}
          <path d={curve} />
          <path class="head" d={head} />
        </g>
      ))}
      {shown(picture.kernels).map(([i, { x, y }]) => (
        <text key={i} class="label" x={x + 8} y={y + 14}>
          #{i + 1}
          {data.kernels[i].within?.map((body, line) => (
            <tspan key={line} x={x + 8} dy={LINE_HEIGHT}>
              in {body}
            </tspan>
          ))}
        </text>
      ))}
      {shown(picture.nodes).map(([i, node]) => (
        <Node key={i} node={node} />
      ))}
    </g>
  );
}
