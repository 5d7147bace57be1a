import { useRef } from 'preact/hooks';
import type { TargetName } from '../../target/backends.ts';
import { TARGET_TITLES, type UserProgram } from '../program.ts';
import type { Example } from './examples.ts';

interface Props {
  readonly program: UserProgram;
  readonly examples: readonly Example[];
  readonly canDownload: boolean;
  readonly onExample: (program: UserProgram) => void;
  readonly onFiles: (files: readonly File[]) => void;
  readonly onChange: (settings: Partial<UserProgram>) => void;
  readonly onShare: () => void;
  readonly onDownload: () => void;
}

export function Toolbar({ program, examples, canDownload, onExample, onFiles, onChange, onShare, onDownload }: Props) {
  const chooser = useRef<HTMLInputElement>(null);
  const shown = examples.findIndex(({ program: { name, text } }) => name === program.name && text === program.text);
  const canShare = program.text !== undefined;
  return (
    <header class="toolbar">
      <h1>
        topi-ts <span>playground</span>
      </h1>
      <select
        aria-label="Examples"
        value={shown}
        onChange={({ currentTarget }) => onExample(examples[Number(currentTarget.value)].program)}
      >
        <option value={-1} disabled hidden>
          Examples…
        </option>
        {[...new Set(examples.map(({ group }) => group))].map((group) => (
          <optgroup key={group} label={group}>
            {examples.map((example, i) => example.group === group && <option value={i}>{example.title}</option>)}
          </optgroup>
        ))}
      </select>
      <button
        type="button"
        title="Or drop one anywhere. It stays in this browser."
        onClick={() => chooser.current?.click()}
      >
        Open<span class="roomy"> an ONNX file</span>…
      </button>
      <input
        ref={chooser}
        type="file"
        multiple
        hidden
        onChange={({ currentTarget }) => {
          onFiles([...(currentTarget.files ?? [])]);
          currentTarget.value = '';
        }}
      />
      <div class="settings">
        <select
          aria-label="Target"
          value={program.target}
          onChange={({ currentTarget }) => onChange({ target: currentTarget.value as TargetName })}
        >
          {Object.entries(TARGET_TITLES).map(([target, title]) => (
            <option key={target} value={target}>
              {title}
            </option>
          ))}
        </select>
        <label title="Without fusion, each operator is a kernel of its own">
          <input type="checkbox" checked={program.fuse} onChange={() => onChange({ fuse: !program.fuse })} /> Fuse
        </label>
        <button
          type="button"
          disabled={!canShare}
          title={canShare ? 'Copy a link that holds this program' : 'A link cannot hold an ONNX file'}
          onClick={onShare}
        >
          Share
        </button>
        <button type="button" disabled={!canDownload} title="The build, as a zip file" onClick={onDownload}>
          Download
        </button>
      </div>
    </header>
  );
}
