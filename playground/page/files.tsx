import { useLayoutEffect, useState } from 'preact/hooks';
import { withPrefix } from '../../report/figures.ts';

/** Takes files that are dropped anywhere on the page, and shows that it will. */
export function DropZone({ onFiles }: { readonly onFiles: (files: readonly File[]) => void }) {
  const [isOver, setOver] = useState(false);
  useLayoutEffect(() => {
    const onDrag = (event: DragEvent): void => {
      if (!event.dataTransfer?.types.includes('Files')) return;
      event.preventDefault();
      event.stopPropagation(); // or the editor would paste the file
      setOver(event.type === 'dragover');
      if (event.type === 'drop') onFiles([...event.dataTransfer.files]);
    };
    const listening = new AbortController();
    for (const type of ['dragover', 'dragleave', 'drop'] as const)
      addEventListener(type, onDrag, { capture: true, signal: listening.signal });
    return () => listening.abort();
  }, [onFiles]);
  return isOver ? <div class="drop">Drop a model, with any files of weights. It stays in this browser.</div> : null;
}

/** Stands where the editor would, for a model that is not text. */
export function OpenedFiles({ files }: { readonly files: readonly File[] }) {
  return (
    <div class="opened">
      {files.map(({ name, size }) => (
        <p key={name}>
          <b>{name}</b> {withPrefix(size, 'B')}
        </p>
      ))}
      <p class="aside">It is compiled in this browser. Nothing is uploaded.</p>
    </div>
  );
}
