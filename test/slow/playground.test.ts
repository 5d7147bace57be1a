import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { unzipSync } from 'fflate';
import { encodeNpy } from '../../frontend/npy.ts';
import { tensorOf } from '../../index.ts';
import { linkTo } from '../../playground/page/link.ts';
import { describeInBrowser, PHONE, serve, textOnce } from '../support/browser.ts';
import { ROOT, runScript, temporaryFolder } from '../support/folders.ts';
import { node, onnxModel } from '../support/onnx.ts';

const FIRST = readFileSync(join(ROOT, 'playground/examples/classifier.ts'), 'utf8');
const AGREES = 'Agrees with the reference evaluator';
const lineOf = (words) => FIRST.split('\n').findIndex((line) => line.includes(words)) + 1;

const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
/** The results, once they have some words and nothing more is to come. */
const resultsWith = (page, words) => textOnce(page.locator('.results[aria-busy=false]'), words);

async function write(page, text) {
  await page.getByRole('textbox', { name: 'The program' }).click();
  await page.keyboard.press('ControlOrMeta+a');
  await page.keyboard.insertText(text);
}

async function drop(page, name, bytes) {
  const dataTransfer = await page.evaluateHandle(
    ([name, bytes]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(bytes)], name));
      return transfer;
    },
    [name, [...Buffer.from(bytes)]],
  );
  await page.dispatchEvent('.program', 'drop', { dataTransfer });
}

describeInBrowser('the playground', (open) => {
  let url = '';
  /** Loading the compiler takes seconds, so most tests share a page. */
  let page = null;
  beforeAll(async () => {
    const folder = temporaryFolder();
    execFileSync(process.execPath, ['scripts/playground.mjs', join(folder, 'any/path')], { cwd: ROOT });
    url = `${await serve(folder)}any/path/index.html`;
    page = await open(url);
  });

  test('opens on an example, and an edit changes its groups, numbers and code', async () => {
    const before = await resultsWith(page, AGREES);
    await textOnce(page.locator('.summary'), /4 nodes in 2 kernels.*measured/);
    await write(page, FIRST.replace('topi.softmax(active)', 'topi.multiply(topi.sign(topi.exp(active)), 7)'));
    const after = await resultsWith(page, /Built 1 kernel.*Agrees.*7 +7 +7/);
    expect(before).not.toMatch(/7 +7 +7/);
    expect(after).toContain('a run');
    await textOnce(page.locator('.summary'), '6 nodes in 1 kernel');

    await page.getByRole('tab', { name: 'Loop nest' }).click();
    await textOnce(page.locator('.code pre'), 'scores.acc');
    await press(page, 'The next change');
    await textOnce(page.locator('.code .caption'), 'Removes loops that run once');
    await page.getByLabel('Target').selectOption('cuda');
    await resultsWith(page, /Agrees.*7 +7 +7.*interpreted/);
    await page.getByRole('tab', { name: 'CUDA' }).click();
    await textOnce(page.locator('.code pre'), '__global__');
    await page.getByLabel('Target').selectOption('webgpu');
    await page.getByRole('tab', { name: 'WGSL' }).click();
    await textOnce(page.locator('.code pre'), '@compute');
    await resultsWith(page, /Agrees.*7 +7 +7(?!.*interpreted)/);
    await page.getByLabel('Target').selectOption('wasm');
  });

  test('points at the line of each kind of mistake, and recovers', async () => {
    for (const [right, wrong, words] of [
      ["(64, 'k')", "(64 'k')", 'Syntax error'],
      ['const y', 'const x', 'already been declared'],
      ['topi.relu', 'topi.rellu', 'did you mean topi.relu'],
      ['topi.add(scores, bias)', 'topi.add(scores, w)', 'cannot broadcast'],
      ['const y', `await fetch('${url}'); const y`, 'Failed to fetch'],
    ]) {
      await write(page, FIRST.replace(right, wrong));
      expect(await resultsWith(page, words)).toContain(`Line ${lineOf(right)}`);
      await page.locator('.cm-lintRange-error').first().waitFor();
    }
    await write(page, FIRST);
    expect(await resultsWith(page, AGREES)).not.toContain('Line');
    await page.locator('.cm-lintRange-error').waitFor({ state: 'detached' });
  });

  test('builds every example, and runs it in agreement with the evaluator', async () => {
    const titles = await page.locator('optgroup:not([label="Your edits"]) option').allTextContents();
    expect(titles.length).toBeGreaterThan(12);
    for (const label of titles) {
      await page.getByLabel('Examples').selectOption({ label });
      if ((await resultsWith(page, /Built|Not built/)).includes('Press Run')) await press(page, 'Run');
      expect([label, await resultsWith(page, /evaluator|Not built/)]).toEqual([label, expect.stringContaining(AGREES)]);
    }
  }, 300_000);

  test.each([
    ['A graph.json', '{\n"inputs": [],\n"nodes": [] "outputs": []\n}', 'Line 3expected a comma'],
    ['A comprehension', 'def f(float(N) S) -> (Y) {\n  Y(n,k) = S(n)\n}', /Line 2.*where k in/],
  ])('points at the line in %s', async (label, text, words) => {
    await page.getByLabel('Examples').selectOption({ label });
    await resultsWith(page, AGREES); // or a slow machine would replace the worker
    await write(page, text);
    expect(await resultsWith(page, words)).toContain('Not built');
  });

  test('takes the weights that a graph.json asks for, and no such file for a script', async () => {
    await page.getByLabel('Examples').selectOption({ label: 'Formulas in TypeScript' });
    await resultsWith(page, AGREES);
    await drop(page, 'notes.txt', 'no model');
    await textOnce(page.getByRole('alert').first(), 'notes.txt is not a model');
    await page.getByLabel('Examples').selectOption({ label: 'A graph.json' });
    await resultsWith(page, AGREES);
    const nodes = [{ name: 'y', op: 'negative', inputs: ['w'] }];
    await write(page, JSON.stringify({ inputs: [], constants: [{ name: 'w', file: 'w.npy' }], nodes, outputs: ['y'] }));
    await resultsWith(page, 'drop that file too');
    await drop(page, 'w.npy', encodeNpy(tensorOf('float32', [2], [31, 41])));
    await resultsWith(page, /Agrees.*-31 +-41/);
  });

  test('builds a dropped ONNX file, whose download runs in Node', async () => {
    const requests = [];
    page.context().on('request', (request) => requests.push(`${request.method()} ${request.url()}`));
    const model = onnxModel({
      inputs: { x: ['n', 2] },
      initializers: { w: tensorOf('float32', [2, 2], [1, -2, 3, -4]) },
      nodes: [node('MatMul', ['x', 'w'], 'h'), node('Abs', ['h'], 'y')],
    });
    await drop(page, 'tiny.onnx', model);
    await resultsWith(page, /Agrees.*at n.=.64/);
    const [download] = await Promise.all([page.waitForEvent('download'), press(page, 'Download')]);
    const folder = temporaryFolder();
    for (const [name, bytes] of Object.entries(unzipSync(readFileSync(await download.path()))))
      writeFileSync(join(folder, name), bytes);
    const script = `const model = await (await import('./model.mjs')).load();
      const { y } = await model.run({ x: { dtype: 'float32', shape: [1, 2], data: Float32Array.of(10, 1) } });
      console.log(y.data.join());`;
    expect(runScript(script, folder)).toMatchObject({ status: 0, stdout: '13,24\n' });
    expect(requests.filter((request) => !/^GET (blob:|.*\.js$)/.test(request))).toEqual([]);
  });

  test('on a phone: a link runs nothing until asked, and an endless loop is stopped or edited away', async () => {
    // It takes three workers, which load sooner for CUDA.
    const text = `${FIRST}while (true) {}`;
    const phone = await open(url + linkTo({ name: 'endless.ts', text, target: 'cuda', fuse: true }), PHONE);
    await textOnce(phone.getByRole('alert'), 'nothing has run');
    await phone.getByLabel('Fuse').uncheck();
    await phone.waitForTimeout(500); // longer than the pause after an edit
    expect(phone.workers()).toEqual([]);

    await press(phone, 'Build it');
    await textOnce(phone.locator('.status'), 'Running your code');
    await press(phone, 'Stop');
    await resultsWith(phone, 'Stopped');
    await press(phone, 'Run');
    await textOnce(phone.locator('.status'), 'Running your code');
    await write(phone, FIRST);
    await resultsWith(phone, /Built 4 kernels.*Agrees/);
    await phone.getByRole('tab', { name: 'Build' }).click();
    await textOnce(phone.locator('.summary'), '4 nodes in 4 kernels');
    expect(await phone.evaluate('document.documentElement.scrollWidth')).toBe(PHONE.width);

    await press(phone, 'Share');
    await textOnce(phone.getByRole('alert'), 'whole program');
    await phone.getByRole('tab', { name: 'Program' }).click();
    await press(phone, 'Run');
    await phone.waitForTimeout(500); // by when a run is noted in the history, which must keep the link
    const shared = await open(phone.url());
    await textOnce(shared.getByRole('textbox'), 'topi.softmax(active)');
    expect(await shared.getByLabel('Fuse').isChecked()).toBe(false);
    await shared.goto(phone.url().slice(0, -40));
    await textOnce(shared.getByRole('alert'), 'The link is damaged');
  });
});
