import type { RefObject } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';

const [MIN_ZOOM, MAX_ZOOM] = [0.002, 3];
/** A pointer that has moved this many pixels drags, and does not click. */
const DRAG_DISTANCE = 4;

export interface PanZoom {
  readonly zoom: number;
  /** Keeps the middle of the pane where it is. */
  readonly zoomTo: (zoom: number) => void;
  readonly onWheel: (event: WheelEvent) => void;
  readonly onPointerDown: (event: PointerEvent) => void;
  readonly onPointerMove: (event: PointerEvent) => void;
  readonly wasDragged: () => boolean;
}

/** Lets the mouse drag the contents of a pane that scrolls, and the wheel zoom them while Ctrl is held. */
export function usePanZoom(pane: RefObject<HTMLElement | null>, initial: number): PanZoom {
  const [zoom, setZoom] = useState(initial);
  const middle = useRef<readonly [number, number] | null>(null);
  const dragged = useRef(0);
  const zoomTo = (next: number): void => {
    const { scrollLeft, scrollTop, clientWidth, clientHeight, scrollWidth, scrollHeight } = pane.current as HTMLElement;
    middle.current = [(scrollLeft + clientWidth / 2) / scrollWidth, (scrollTop + clientHeight / 2) / scrollHeight];
    setZoom(Math.min(MAX_ZOOM, Math.max(MIN_ZOOM, next)));
  };
  useLayoutEffect(() => {
    if (!middle.current || !pane.current) return;
    const [[x, y], { clientWidth, clientHeight, scrollWidth, scrollHeight }] = [middle.current, pane.current];
    pane.current.scrollTo(x * scrollWidth - clientWidth / 2, y * scrollHeight - clientHeight / 2);
  }, [zoom]);
  return {
    zoom,
    zoomTo,
    onWheel(event) {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      zoomTo(zoom * 2 ** (-event.deltaY / 300));
    },
    onPointerDown() {
      dragged.current = 0;
    },
    onPointerMove({ pointerType, buttons, movementX, movementY }) {
      if (pointerType !== 'mouse' || buttons !== 1) return;
      dragged.current += Math.hypot(movementX, movementY);
      pane.current?.scrollBy(-movementX, -movementY);
    },
    wasDragged: () => dragged.current > DRAG_DISTANCE,
  };
}
