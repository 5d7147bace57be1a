interface Props {
  readonly label: string;
  /** How far across its parent it stands, in percent. */
  readonly position: number;
  readonly range: readonly [least: number, most: number];
  readonly onMove: (position: number) => void;
}

const STEPS: Readonly<Record<string, number>> = { ArrowLeft: -4, ArrowRight: 4 };

/** A border between two panes, which the pointer or the arrow keys move. */
export function Splitter({ label, position, range: [least, most], onMove }: Props) {
  const move = (to: number): void => onMove(Math.min(most, Math.max(least, to)));
  return (
    <hr
      class="splitter"
      tabIndex={0}
      aria-label={label}
      aria-orientation="vertical"
      aria-valuenow={Math.round(position)}
      aria-valuemin={least}
      aria-valuemax={most}
      onPointerDown={(event) => {
        event.currentTarget.setPointerCapture(event.pointerId);
        event.preventDefault();
      }}
      onPointerMove={({ currentTarget, pointerId, clientX }) => {
        if (!currentTarget.hasPointerCapture(pointerId)) return;
        const { left, width } = (currentTarget.parentElement as HTMLElement).getBoundingClientRect();
        move((100 * (clientX - left)) / width);
      }}
      onKeyDown={({ key }) => key in STEPS && move(position + STEPS[key])}
    />
  );
}
