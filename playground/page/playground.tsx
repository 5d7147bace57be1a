import type { EditorView } from '@codemirror/view';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Sizes } from '../../report/explorer-data.ts';
import { Splitter } from '../../report/page/splitter.tsx';
import { Tabs } from '../../report/page/tabs.tsx';
import { counted } from '../../support/errors.ts';
import type { UserProgram } from '../program.ts';
import { Editor, goTo } from './editor.tsx';
import { EXAMPLES, type Example } from './examples.ts';
import { DropZone, OpenedFiles } from './files.tsx';
import { Kernels } from './kernels.tsx';
import { linkTo } from './link.ts';
import { type Opening, openingAmong, openingInAddress, remember } from './opening.ts';
import { Results } from './results.tsx';
import { Toolbar } from './toolbar.tsx';
import { useCompiler } from './use-compiler.ts';

/** `earlier` with the program that is being put away, unless the menu has it already. */
function withEdits(earlier: readonly Example[], program: UserProgram): readonly Example[] {
  if (program.text === undefined || earlier.some((example) => example.program.text === program.text)) return earlier;
  return [
    ...earlier,
    { group: 'Your edits', title: `${earlier.length - EXAMPLES.length + 1}. ${program.name}`, program },
  ];
}

async function share(program: UserProgram): Promise<string> {
  const link = linkTo(program);
  if (!link) return 'This program is too long for a link.';
  history.replaceState(null, '', link);
  const holds = program.files?.length ? 'the program without its files' : 'the whole program';
  try {
    await navigator.clipboard.writeText(location.href);
    return `The link is copied. It holds ${holds}, and runs only when its reader asks.`;
  } catch {
    return `The address of this page now holds ${holds}. Copy it to share it.`;
  }
}

export function Playground() {
  const [{ program, heldBecause, notice }, setOpening] = useState(openingInAddress);
  const [opened, setOpened] = useState(0);
  const [examples, setExamples] = useState(EXAMPLES);
  const [sizes, setSizes] = useState<Sizes>(new Map());
  const [pane, setPane] = useState<'program' | 'kernels'>('program');
  const [split, setSplit] = useState(40);
  const view = useRef<EditorView>(null);
  const { outcome, names, ask, stop, reset } = useCompiler(program, sizes, heldBecause !== undefined);

  const tell = (text?: string): void => setOpening((before) => ({ ...before, notice: text }));
  const change = (part: Partial<UserProgram>): void =>
    setOpening((before) => ({ heldBecause: before.heldBecause, program: { ...before.program, ...part } }));
  const open = (next: Opening): void => {
    reset(next.program.files !== undefined);
    if (!heldBecause) setExamples(withEdits(examples, program));
    setOpening({ ...next, program: { ...next.program } });
    setOpened(opened + 1);
    setSizes(new Map());
  };
  const openFiles = async (files: readonly File[]): Promise<void> => {
    if (files.length === 0) return;
    const next = await openingAmong(files, { program, heldBecause });
    if (next.program === program) tell(next.notice);
    else open(next);
  };
  const run = (): void => (heldBecause ? setOpening({ program }) : ask('run'));

  useLayoutEffect(() => {
    const onAddress = (): void => open(openingInAddress());
    addEventListener('popstate', onAddress);
    return () => removeEventListener('popstate', onAddress);
  });
  const isFinished = !outcome.doing && !outcome.isStopped;
  useEffect(() => {
    if (heldBecause) return;
    const timer = setTimeout(() => remember(program, isFinished), 200); // Safari refuses a change for every key
    return () => clearTimeout(timer);
  }, [program, heldBecause, isFinished]);

  return (
    <div class="playground" data-pane={pane} style={{ '--program': `${split}%` }}>
      <Toolbar
        {...{ program, examples }}
        canDownload={outcome.isBuilt === true}
        onExample={(example) => open({ program: example })}
        onFiles={openFiles}
        onChange={change}
        onShare={() => share(program).then(tell)}
        onDownload={() => ask('download')}
      />
      {heldBecause && (
        <p class="notice" role="alert">
          {heldBecause}
          <button type="button" class="primary" onClick={run}>
            Build it
          </button>
        </p>
      )}
      {notice && (
        <p class="notice" role="alert">
          {notice}
          <button type="button" onClick={() => tell()}>
            Close
          </button>
        </p>
      )}
      <Tabs
        kind="halves"
        label="Pane"
        current={pane}
        onChange={setPane}
        tabs={[
          ['program', 'Program'],
          [
            'kernels',
            outcome.data && !outcome.isStale ? `Build: ${counted(outcome.data.kernels.length, 'kernel')}` : 'Build',
          ],
        ]}
      />
      <div class="workspace">
        <div class="program">
          {program.text === undefined ? (
            <OpenedFiles files={program.files ?? []} />
          ) : (
            <Editor
              key={opened}
              {...{ names, view }}
              name={program.name}
              text={program.text}
              problem={outcome.problem}
              warnings={outcome.warnings}
              onEdit={(text) => change({ text })}
              onRun={run}
            />
          )}
          <Results
            target={program.target}
            outcome={outcome}
            onRun={run}
            onStop={stop}
            onGoTo={(at) => view.current && goTo(view.current, at)}
          />
        </div>
        <Splitter label="The width of the program" position={split} range={[20, 70]} onMove={setSplit} />
        <div class="build">
          <Kernels key={opened} outcome={outcome} sizes={sizes} onSizes={setSizes} />
        </div>
      </div>
      <DropZone onFiles={openFiles} />
    </div>
  );
}
