import type { ComponentChildren } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { linesOf } from './highlight.ts';

/** More lines than this are shown only when asked for. */
const FIRST_LINES = 1500;

export function CopyButton({ text }: { readonly text: string }) {
  const [outcome, setOutcome] = useState('');
  useEffect(() => {
    const timer = setTimeout(() => setOutcome(''), 1500);
    return () => clearTimeout(timer);
  }, [outcome]);
  const copy = async (): Promise<void> => navigator.clipboard.writeText(text);
  return (
    <button
      type="button"
      onClick={() =>
        copy().then(
          () => setOutcome('Copied'),
          () => setOutcome('Not allowed'),
        )
      }
    >
      {outcome || 'Copy'}
    </button>
  );
}

interface Props {
  readonly text: string;
  readonly language: string;
  /** An earlier version. The lines that it does not have are marked. */
  readonly before?: string;
  readonly caption?: string;
  /** More for its bar of tools. */
  readonly children?: ComponentChildren;
}

/** Highlighted code. A long line is broken, and goes on to the right of its own indentation. */
export function Code({ text, language, before, caption, children }: Props) {
  const [isWhole, setWhole] = useState(false);
  const [count, shown] = useMemo(() => {
    const all = text.trimEnd().split('\n');
    const lines = linesOf((isWhole ? all : all.slice(0, FIRST_LINES)).join('\n'), language);
    const old = new Set(before?.split('\n').map((line) => line.trim()));
    const classOf = (line: string): string => (before === undefined || old.has(line.trim()) ? 'line' : 'line new');
    const rendered = lines.map((pieces, i) => (
      <div key={i} class={classOf(all[i])} style={{ '--indent': all[i].length - all[i].trimStart().length }}>
        {pieces.map(({ kind, text }) => (kind ? <span class={`token-${kind}`}>{text}</span> : text))}
      </div>
    ));
    return [all.length, rendered];
  }, [text, language, before, isWhole]);
  return (
    <div class="code">
      <div class="tools">
        {children}
        <CopyButton text={text} />
      </div>
      {caption && <p class="aside caption">{caption}</p>}
      <pre>
        {shown}
        {shown.length < count && (
          <button type="button" onClick={() => setWhole(true)}>
            Show all {count} lines
          </button>
        )}
      </pre>
    </div>
  );
}
