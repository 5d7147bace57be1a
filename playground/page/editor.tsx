import { type Diagnostic, lintGutter, setDiagnostics } from '@codemirror/lint';
import { Compartment, Prec, type Text } from '@codemirror/state';
import { EditorView, keymap } from '@codemirror/view';
import { basicSetup } from 'codemirror';
import type { RefObject } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import { formatOf } from '../program.ts';
import type { Problem } from '../protocol.ts';
import { languageOf } from './languages.ts';

interface Props {
  readonly name: string;
  /** What it starts with. To show another text, give the editor another key. */
  readonly text: string;
  readonly names: Readonly<Record<string, readonly string[]>>;
  readonly problem?: Problem;
  readonly warnings?: readonly Problem[];
  readonly view: RefObject<EditorView | null>;
  readonly onEdit: (text: string) => void;
  readonly onRun: () => void;
}

const language = new Compartment();

/** From a problem's column, or from the first word of its line, to the end of that line. */
function rangeOf(doc: Text, { line = 1, column }: Problem): { from: number; to: number } {
  const { from, to, text } = doc.line(Math.min(line, doc.lines));
  const start = column && column <= text.length ? column - 1 : Math.max(0, text.search(/\S/));
  return { from: from + start, to };
}

export function goTo(view: EditorView, problem: Problem): void {
  const anchor = rangeOf(view.state.doc, problem).from;
  view.dispatch({ selection: { anchor }, effects: EditorView.scrollIntoView(anchor, { y: 'center' }) });
  view.focus();
}

export function Editor(props: Props) {
  const { name, text, names, problem, warnings, view } = props;
  const parent = useRef<HTMLDivElement>(null);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    const run = (): boolean => {
      latest.current.onRun();
      return true;
    };
    const created = new EditorView({
      parent: parent.current as HTMLElement,
      doc: text,
      extensions: [
        basicSetup,
        lintGutter(),
        language.of(languageOf(formatOf(name), names)),
        Prec.highest(keymap.of([{ key: 'Mod-Enter', run }])),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ 'aria-label': 'The program' }),
        EditorView.updateListener.of(({ docChanged, state }) => docChanged && latest.current.onEdit(String(state.doc))),
      ],
    });
    view.current = created;
    return () => created.destroy();
  }, []);
  useEffect(
    () => view.current?.dispatch({ effects: language.reconfigure(languageOf(formatOf(name), names)) }),
    [names],
  );
  useEffect(() => {
    if (!view.current) return;
    const { state } = view.current;
    const marks = (severity: Diagnostic['severity'], problems: readonly Problem[]): Diagnostic[] =>
      problems
        .filter(({ line }) => line)
        .map((each) => ({ ...rangeOf(state.doc, each), severity, message: each.message }));
    const diagnostics = [...marks('error', problem ? [problem] : []), ...marks('warning', warnings ?? [])];
    view.current.dispatch(setDiagnostics(state, diagnostics));
  }, [problem, warnings]);
  return <div class="editor" ref={parent} />;
}
