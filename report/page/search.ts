import type { KernelData } from '../explorer-data.ts';

export interface Match {
  readonly kernel: number;
  /** What matched, where the list does not show it anyway: `weight fc.bias`. */
  readonly found?: string;
  readonly isExact?: boolean;
}

type Word = readonly [kind: string, text: string];

function wordsOf({ name, rule, members, reads, writes, folded = [] }: KernelData): Word[] {
  return [
    ['', name],
    ['', rule],
    ...members.map(({ name }): Word => ['node', name]),
    ...members.map(({ operator }): Word => ['operator', operator]),
    ...reads.filter(({ kind }) => kind !== 'value').map(({ kind, name }): Word => [kind, name]),
    ...writes.map((name): Word => ['writes', name]),
    ...folded.map(({ name }): Word => ['folded', name]),
    ...members.flatMap(({ tags }) => tags.map((tag): Word => ['tag', tag])),
  ];
}

/** The kernels that `query` finds, by any name in them or as `#26` by their number. An empty one finds all. */
export function search(kernels: readonly KernelData[], query: string): Match[] {
  const wanted = query.trim().toLowerCase();
  if (wanted === '' || wanted === '#') return kernels.map((_, kernel) => ({ kernel }));
  const numbered = /^#?\d+$/.test(wanted) ? Number(wanted.replace('#', '')) - 1 : -1;
  return kernels.flatMap((each, kernel): Match[] => {
    if (kernel === numbered) return [{ kernel, isExact: true }];
    const hits = wordsOf(each).filter(([, text]) => text.toLowerCase().includes(wanted));
    const exact = hits.find(([, text]) => text.toLowerCase() === wanted);
    const [kind, text] = exact ?? hits[0] ?? [];
    return text === undefined ? [] : [{ kernel, found: kind && `${kind} ${text}`, isExact: exact !== undefined }];
  });
}
