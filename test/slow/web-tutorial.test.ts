import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describeInBrowser, serve } from '../support/browser.ts';
import { ROOT, temporaryFolder } from '../support/folders.ts';

describeInBrowser("the web tutorial's page", (open) => {
  test('outlines what is drawn on it', async () => {
    const cwd = temporaryFolder();
    execFileSync(process.execPath, [join(ROOT, 'dist/tutorials/07-web-page.js')], { cwd });
    const page = await open(await serve(join(cwd, 'out/site')));
    await page.getByText('The model finds the edges.').waitFor();
    const brightness = (x, y) =>
      page
        .locator('#edges')
        .evaluate((canvas, at) => canvas.getContext('2d').getImageData(...at, 1, 1).data[0], [x, y]);
    expect(await brightness(282, 20)).toBe(0);

    // One move draws a square of 16 pixels around the pointer.
    const { x, y } = await page.locator('#picture').boundingBox();
    await page.mouse.move(x + 280, y + 20);
    await page.mouse.down();
    await page.mouse.move(x + 290, y + 20);
    expect(await brightness(282, 20)).toBeGreaterThan(200);
    expect(await brightness(290, 20)).toBe(0);
  });
});
