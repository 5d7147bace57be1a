import { render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { ExplorerData } from '../explorer-data.ts';
import type { Choice } from './choice.ts';
import { Explorer } from './explorer.tsx';

// The page that `--draw` writes. What is chosen is in the address, so that Back works and a kernel can be linked to.

const data = JSON.parse(document.getElementById('data')?.textContent ?? '') as ExplorerData;

/** `#3` is the third kernel, and `#3/7` the seventh boundary, seen from it. */
function choiceInAddress(): Choice | undefined {
  const [kernel, boundary] = location.hash
    .slice(1)
    .split('/')
    .map((number) => Number(number) - 1);
  return data.kernels[kernel] && { kernel, boundary: data.boundaries[boundary] && boundary };
}

function Page() {
  const [choice, setChoice] = useState(choiceInAddress);
  const [sizes, setSizes] = useState<ReadonlyMap<string, number>>(new Map());
  useEffect(() => addEventListener('hashchange', () => setChoice(choiceInAddress())), []);
  const choose = (next: Choice): void => {
    setChoice(next);
    location.hash = `${next.kernel + 1}${next.boundary === undefined ? '' : `/${next.boundary + 1}`}`;
  };
  return <Explorer data={data} choice={choice} onChoose={choose} sizes={sizes} onSizes={setSizes} hasTitle />;
}

document.title = `${data.title} · fusion groups`;
render(<Page />, document.body.appendChild(document.createElement('main')));
