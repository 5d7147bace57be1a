import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { ExplorerData, Picture } from '../explorer-data.ts';
import type { Choice, Choose } from './choice.ts';
import { Drawing } from './drawing.tsx';
import { usePanZoom } from './pan-zoom.ts';

const USUAL_ZOOM = 1.15;
const ZOOM_STEP = 1.4;
const MARGIN = 40;
/** The drawing is renewed each time the pane has scrolled this many pixels. */
const BAND = 1000;

interface Props {
  readonly data: ExplorerData;
  readonly picture: Picture;
  readonly choice: Choice;
  /** Changes when the pane may have come into view. */
  readonly layout: string;
  readonly onChoose: Choose;
}

/** The picture in a pane that pans and zooms, and follows the chosen kernel. */
export function Graph({ data, picture, choice, layout, onChoose }: Props) {
  const pane = useRef<HTMLDivElement>(null);
  const outline = useRef<SVGRectElement>(null);
  const clicked = useRef(-1);
  const { zoom, zoomTo, wasDragged, ...handlers } = usePanZoom(pane, USUAL_ZOOM);
  const [band, setBand] = useState(0);
  const [top, bottom] = [(band - 1) * BAND, (band + 2) * BAND + innerHeight].map((pixels) => pixels / zoom);
  const drawing = useMemo(() => <Drawing {...{ data, picture, top, bottom }} />, [picture, top, bottom]);
  const follow = (): void => setBand(Math.floor((pane.current?.scrollTop ?? 0) / BAND));
  useEffect(() => {
    // What was clicked is in view already, and must stay under the pointer.
    if (clicked.current !== choice.kernel) outline.current?.scrollIntoView({ block: 'center', inline: 'center' });
    clicked.current = -1;
    follow();
  }, [choice.kernel, layout, picture.height]);

  const choose = ({ target }: Event): void => {
    const { kernel, boundary } =
      (target as Element).closest<SVGElement>('[data-kernel], [data-boundary]')?.dataset ?? {};
    if (wasDragged() || (kernel ?? boundary) === undefined) return;
    const edge = boundary === undefined ? undefined : Number(boundary);
    const next = { kernel: edge === undefined ? Number(kernel) : data.boundaries[edge].from, boundary: edge };
    clicked.current = next.kernel;
    onChoose(next);
  };
  const fit = (): void => {
    const { clientWidth, clientHeight } = pane.current as HTMLElement;
    zoomTo(Math.min(USUAL_ZOOM, (clientWidth - MARGIN) / picture.width, (clientHeight - MARGIN) / picture.height));
  };
  const edge = picture.edges.find(({ boundary }) => boundary !== undefined && boundary === choice.boundary);
  const { width, height } = picture;
  return (
    <div class="graph">
      <div class="canvas" ref={pane} onScroll={follow} {...handlers}>
        {/* biome-ignore lint/a11y/useKeyWithClickEvents: the list and the details reach all of it by keyboard */}
        <svg
          width={width * zoom}
          height={height * zoom}
          viewBox={`0 0 ${width} ${height}`}
          role="img"
          aria-label="The graph"
          onClick={choose}
        >
          {drawing}
          <rect ref={outline} class="outline" {...picture.kernels[choice.kernel]} rx={10} />
          {edge && <path class="outline" d={edge.curve} />}
        </svg>
      </div>
      <div class="zoom">
        <button type="button" aria-label="Zoom out" onClick={() => zoomTo(zoom / ZOOM_STEP)}>
          −
        </button>
        <button type="button" aria-label="Zoom in" onClick={() => zoomTo(zoom * ZOOM_STEP)}>
          +
        </button>
        <button type="button" onClick={() => (zoom === USUAL_ZOOM ? fit() : zoomTo(USUAL_ZOOM))}>
          {zoom === USUAL_ZOOM ? 'Fit' : 'Reset'}
        </button>
      </div>
    </div>
  );
}
