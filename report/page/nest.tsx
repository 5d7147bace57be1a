import type { NestListing } from '../explorer-data.ts';
import { PASS_MEANINGS } from '../pass-meanings.ts';
import { Code } from './code.tsx';
import { LOOP_NEST } from './highlight.ts';

interface Props {
  readonly nests: readonly NestListing[];
  readonly pass: string;
  readonly onPass: (pass: string) => void;
}

/** A kernel's loop nest after the pass that the reader picks, with what that pass changed marked. */
export function NestAfterPass({ nests, pass, onPass }: Props) {
  const at = Math.max(
    0,
    nests.findIndex((nest) => nest.pass === pass),
  );
  const before = nests.slice(0, at).findLast(({ text }) => text !== undefined);
  const after = nests.slice(at + 1).find(({ text }) => text !== undefined);
  return (
    <Code
      text={nests[at].text ?? before?.text ?? ''}
      before={before?.text}
      language={LOOP_NEST}
      caption={PASS_MEANINGS.get(nests[at].pass)}
    >
      <div class="passes">
        <label>
          After{' '}
          <select value={nests[at].pass} onChange={({ currentTarget }) => onPass(currentTarget.value)}>
            {nests.map(({ pass, text }) => (
              <option key={pass} value={pass} title={PASS_MEANINGS.get(pass)}>
                {text === undefined ? `${pass} (no change)` : pass}
              </option>
            ))}
          </select>
        </label>
        <button
          type="button"
          aria-label="The change before"
          disabled={!before}
          onClick={() => before && onPass(before.pass)}
        >
          ‹
        </button>
        <button
          type="button"
          aria-label="The next change"
          disabled={!after}
          onClick={() => after && onPass(after.pass)}
        >
          ›
        </button>
      </div>
    </Code>
  );
}
