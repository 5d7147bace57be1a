import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build, readGraph } from '../../index.ts';
import { DESKTOP, describeInBrowser, PHONE, textOnce } from '../support/browser.ts';
import { HOSTILE, layers } from '../support/drawn-models.ts';
import { encoder } from '../support/encoder.ts';
import { ROOT, temporaryFolder } from '../support/folders.ts';

async function drawn(graph, target, options) {
  const artifact = await build(await graph, { target });
  const path = join(temporaryFolder(), 'groups.html');
  writeFileSync(path, await artifact.draw('html', options));
  return { url: pathToFileURL(path).href, groups: artifact.groups };
}

const detailsOf = async (page, number) => {
  await textOnce(page.locator('.details h2'), `#${number} `);
  return page.locator('.details').textContent();
};
const tab = (page, name) => page.getByRole('tab', { name }).click();
const SCREENS = [
  ['a desktop', DESKTOP],
  ['a phone', PHONE],
];

describeInBrowser('the explorer, from a file', (open) => {
  let example = null;
  let encoded = null;
  beforeAll(async () => {
    example = await drawn(readGraph(join(ROOT, 'tutorials/graph.json')), 'wasm', { times: [0.02, 0.5, 0.03, 0.001] });
    encoded = await drawn(encoder(2), 'cuda');
  });

  test.each(SCREENS)('finds the heaviest kernel at the sizes that the reader sets, on %s', async (_, screen) => {
    const page = await open(encoded.url, screen);
    const heaviest = page.locator('.kernels tbody tr').first();
    await page.getByRole('button', { name: 'Ops' }).click();
    await page.getByLabel('seq').fill('128');
    await textOnce(heaviest, 'matmul_add_gelu');
    await page.getByLabel('seq').fill('4000');
    await textOnce(heaviest, 'attention');
    await heaviest.click();
    // Two products of 2 * 384 operations for each pair of positions, and a little for the softmax of 12 heads.
    const costs = await textOnce(page.locator('.costs'), /Operations2[56](\.\d)? G/);
    expect(costs).toMatch(/1\.6\dk·batch·seq·seq/);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(screen.width);
  });

  test.each(SCREENS)('says why two kernels are apart when their edge is clicked, on %s', async (_, screen) => {
    const page = await open(example.url, screen);
    if (screen === PHONE) await tab(page, 'Graph');
    await page.locator('.edge.stored', { hasText: 'scores → classes' }).locator('.head').click();
    const card = await textOnce(page.locator('.boundary.chosen'), 'softmax "classes" needs all 10 values of "scores"');
    for (const words of ['float32[1,10]', 'Row 16', 'contraction', 'comm_reduce']) expect(card).toContain(words);
    const { width } = await page.locator('.details').boundingBox();
    expect(width === screen.width).toBe(screen === PHONE);
  });

  test('has the name of the model, sorts by measured time, and tells of folding', async () => {
    const page = await open(example.url);
    expect(await detailsOf(page, 1)).toContain('scaled (multiply) had its scale folded into the weights of edges');
    expect(await page.title()).toContain('tutorials/graph.json');
    await page.getByRole('button', { name: 'Time' }).click();
    await textOnce(page.locator('.kernels tbody tr').first(), /max_pool2d.*500\sµs/);
    expect((await page.locator('svg title').allTextContents()).filter((text) => /n\d+_\d|cluster/.test(text))).toEqual(
      [],
    );
  });

  test('searches inputs, weights and numbers, and moves by keys', async () => {
    const page = await open(example.url);
    for (const [query, number] of [
      ['weights', 3],
      ['sobel', 1],
      ['#2', 2],
    ]) {
      await page.getByLabel('Find').fill(query);
      await textOnce(page.locator('.kernels tbody tr').first().locator('.number'), String(number));
      await page.keyboard.press('Enter');
      await detailsOf(page, number);
    }
    await page.getByLabel('Find').fill('absent');
    await textOnce(page.getByRole('status'), 'Nothing matches');
    await page.getByLabel('Find').fill('');
    await page.locator('.kernels tbody tr').nth(3).waitFor();
    await page.keyboard.press('ArrowDown');
    expect(await detailsOf(page, 3)).toContain('dense');
  });

  test('shows a softmax as one nest with a name for each buffer, and cuts off no code', async () => {
    const page = await open(`${example.url}#4`);
    await tab(page, 'Loop nest');
    const nest = await textOnce(page.locator('pre'), 'classes.max[');
    for (const buffer of ['classes.exp[', 'classes.sum[', 'classes[']) expect(nest).toContain(buffer);
    await tab(page, 'WebAssembly');
    await textOnce(page.locator('pre'), 'f32x4');
    expect(await page.locator('pre').evaluate((pre) => pre.scrollWidth - pre.clientWidth)).toBe(0);
    await page.getByRole('button', { name: 'Widen' }).click();
    await page.getByRole('button', { name: 'Narrow' }).waitFor();
    expect((await page.locator('pre').boundingBox()).width).toBe(DESKTOP.width);
  });

  test('shows names as text, and fetches nothing', async () => {
    const { url, groups } = await drawn(layers(HOSTILE), 'cuda', { title: HOSTILE[0] });
    const page = await open(url);
    let seen = '';
    for (const [i, { boundaries }] of groups.entries()) {
      await page.locator(`.kernels [data-kernel="${i}"]`).click();
      seen += await detailsOf(page, i + 1);
      for (const { reason } of boundaries) expect(seen).toContain(reason);
    }
    for (const name of HOSTILE) expect(seen).toContain(name);
    await tab(page, 'CUDA');
    await textOnce(page.locator('pre'), '__global__');
    const traces = '[window.injected, document.images.length, performance.getEntriesByType("resource").length]';
    expect(await page.evaluate(traces)).toEqual([undefined, 0, 0]);
  });

  test('finds one of 3,000 nodes, and brings its kernel into view', async () => {
    const names = Array.from({ length: 3000 }, (_, i) => `node${i}`);
    const { url, groups } = await drawn(layers(names, 5), 'cuda');
    const page = await open(url);
    const position = groups.findIndex(({ members }) => members.some(({ name }) => name === 'node2601'));
    await page.getByLabel('Find').fill('NODE2601');
    await textOnce(page.getByRole('status'), '1 of');
    await page.keyboard.press('Enter');
    expect(await detailsOf(page, position + 1)).toContain('node2601');
    await page.locator('.node', { hasText: 'node2601' }).waitFor();
    expect(await page.locator('.node').count()).toBeLessThan(300);
    await page.waitForFunction(() => {
      const { top, bottom, height } = document.querySelector('rect.outline').getBoundingClientRect();
      return top > 0 && bottom < innerHeight && height > 40;
    });
  });
});
