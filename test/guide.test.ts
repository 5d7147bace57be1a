import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { simplify } from '../ir/arith/simplify.ts';
import { buildWith } from '../node/api.ts';
import { ROOT } from './support/folders.ts';
import { blocksOf, checkExamples } from './support/manual.ts';

const GUIDE = join(ROOT, 'docs/guide');
const read = (name) => readFileSync(join(GUIDE, name), 'utf8');
const pages = readdirSync(GUIDE);

/** The last kernel of a build, as the playground's tabs show it. */
async function inspect(graph, target) {
  const { drawable } = await buildWith(graph, { target }, { keepsPasses: true });
  const { kernel } = drawable.program.calls.at(-1);
  const nests = drawable.history.listingsOf([kernel]);
  const after = (name) => {
    const at = nests.findIndex(({ pass }) => pass === name);
    if (!nests[at]?.text)
      throw new Error(
        `the guide shows the pass ${name}, which changed nothing; the others are ${nests.filter(({ text }) => text).map(({ pass }) => pass)}`,
      );
    return nests[at].text;
  };
  const code = (await drawable.textOf(kernel)).trimEnd();
  /** One loop of WebAssembly text, with the brackets that only close folded into the lines before them. */
  const loop = (name) => {
    const [text, indent] = new RegExp(`^( *)\\(loop \\$${name}#.*?^\\1\\)`, 'ms').exec(code);
    return text.replace(new RegExp(`^${indent}`, 'gm'), '').replace(/\n *\)/g, ')');
  };
  return { after, code, loop };
}

test.each(pages.filter((name) => name !== 'README.md'))(
  '%s shows real output; if it does not, run `npm run guide`',
  async (name) => {
    const [start] = blocksOf(read('README.md'));
    await checkExamples(`guide/${name}`, { start, tools: { inspect, simplify } });
    expect(read(name)).toContain('```text');
    expect(read('README.md')).toContain(`(${name})`);
  },
);

test.each(pages)('%s links to files that exist', (name) => {
  const links = [...read(name).matchAll(/\]\(([^)#]+)/g)].map(([, path]) => path);
  expect(links.length).toBeGreaterThan(2);
  expect(links.filter((path) => !existsSync(join(GUIDE, path)))).toEqual([]);
});

test("the playground has the guide's model", () => {
  const statements = (code) => code.replace(/^import .*|\/\/.*/gm, '').replace(/[\s,]/g, '');
  const example = readFileSync(join(ROOT, 'playground/examples/guide.ts'), 'utf8');
  expect(statements(example)).toContain(statements(blocksOf(read('README.md'))[0]));
});
