interface Props<Key extends string> {
  readonly label: string;
  readonly tabs: readonly (readonly [key: Key, title: string])[];
  readonly current: Key;
  readonly onChange: (key: Key) => void;
  readonly kind?: string;
}

const STEPS: Readonly<Record<string, number>> = { ArrowLeft: -1, ArrowRight: 1 };

/** A row of tabs, of which the Tab key stops at one and the arrow keys reach the others. */
export function Tabs<Key extends string>({ label, tabs, current, onChange, kind = '' }: Props<Key>) {
  const step = (event: KeyboardEvent, from: number): void => {
    if (!(event.key in STEPS)) return;
    const to = (from + STEPS[event.key] + tabs.length) % tabs.length;
    onChange(tabs[to][0]);
    ((event.currentTarget as HTMLElement).parentElement?.children[to] as HTMLElement | undefined)?.focus();
    event.preventDefault();
  };
  return (
    <div class={`tabs ${kind}`} role="tablist" aria-label={label}>
      {tabs.map(([key, title], i) => (
        <button
          key={key}
          type="button"
          role="tab"
          aria-selected={key === current}
          tabIndex={key === current ? 0 : -1}
          onClick={() => onChange(key)}
          onKeyDown={(event) => step(event, i)}
        >
          {title}
        </button>
      ))}
    </div>
  );
}
