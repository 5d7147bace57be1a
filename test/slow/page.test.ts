import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from '../../index.ts';
import { describeInBrowser } from '../support/browser.ts';
import { HOSTILE, layers } from '../support/drawn-models.ts';
import { temporaryFolder } from '../support/folders.ts';

describeInBrowser('the drawn page', (open) => {
  async function drawn(names, target) {
    const artifact = await build(await layers(names), { target });
    const path = join(temporaryFolder(), 'groups.html');
    writeFileSync(path, await artifact.draw('html'));
    return { page: await open(pathToFileURL(path).href), groups: artifact.groups };
  }
  const detailOf = async (page, number) => {
    await page.locator('#detail h2', { hasText: `#${number} ` }).waitFor();
    return page.locator('#detail').textContent();
  };

  test.each([
    ['wasm', 'f32x4'],
    ['cuda', '__global__'],
  ])('shows the reason, loop nest and %s text of a chosen group, and names as text', async (target, code) => {
    const { page, groups } = await drawn(HOSTILE, target);
    let seen = '';
    for (const [i, { boundaries }] of groups.entries()) {
      await page.click(`#group${i}_0`);
      const detail = await detailOf(page, i + 1);
      for (const words of ['for ', code, ...boundaries.map(({ reason }) => reason)]) expect(detail).toContain(words);
      seen += detail;
    }
    for (const name of HOSTILE) expect(seen).toContain(name);
    expect(await page.evaluate('[window.injected, document.images.length, document.scripts.length]')).toEqual([
      undefined,
      0,
      1,
    ]);
    expect(await page.evaluate('performance.getEntriesByType("resource").length')).toBe(0);
  });

  test('finds one of 700 nodes, and brings its group into view', async () => {
    const { page, groups } = await drawn(
      Array.from({ length: 700 }, (_, i) => `node${i}`),
      'cuda',
    );
    const position = groups.findIndex(({ members }) => members.some(({ name }) => name === 'node601'));
    await page.fill('#filter', 'NODE601');
    await page.locator('#list a:visible').click();
    expect(await detailOf(page, position + 1)).toContain('node601');
    const { y, height } = await page.locator(`#group${position}`).boundingBox();
    expect([y > 0, y + height < 850, height > 40]).toEqual([true, true, true]);
  });
});
