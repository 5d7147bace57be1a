import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { delimiter, extname, join } from 'node:path';
import { chromium } from 'playwright-core';
import { describeWith } from './installed.ts';

const executablePath = (process.env.PATH ?? '')
  .split(delimiter)
  .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)))
  .find(existsSync);

export const DESKTOP = { width: 1400, height: 850 };
export const PHONE = { width: 390, height: 800 };
/** How long a page may take over one step, on a machine that is busy with other tests. */
const PATIENCE_MS = 60_000;

/** Waits until an element has some words, and gives all its text. */
export async function textOnce(locator, words) {
  await locator.filter({ hasText: words }).waitFor();
  return locator.textContent();
}

/** A `describe` whose tests get `open(url, viewport)`. */
export function describeInBrowser(title, define) {
  describeWith(executablePath ?? 'chromium', title, () => {
    let browser = null;
    beforeAll(async () => {
      browser = await chromium.launch({ executablePath, args: ['--disable-quic', '--enable-unsafe-webgpu'] });
    });
    afterAll(() => browser?.close());
    define(async (url, viewport = DESKTOP) => {
      const page = await browser.newPage({ viewport });
      page.setDefaultTimeout(PATIENCE_MS);
      await page.goto(url);
      return page;
    });
  });
}

const TYPES = { '.html': 'text/html', '.css': 'text/css', '.js': 'text/javascript', '.mjs': 'text/javascript' };
const servers = [];
afterAll(() => {
  for (const server of servers) server.close().closeAllConnections();
});

export const ISOLATED = { 'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp' };

/** Serves `folder` on the loopback address until the file's tests end, and gives its URL. */
export async function serve(folder, headers = {}) {
  const server = createServer(({ url }, response) => {
    const path = join(folder, url === '/' ? 'index.html' : new URL(url, 'http://localhost').pathname);
    if (!existsSync(path)) return void response.writeHead(404).end();
    response.writeHead(200, { ...headers, 'Content-Type': TYPES[extname(path)] ?? 'application/octet-stream' });
    response.end(readFileSync(path));
  });
  servers.push(server);
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  return `http://127.0.0.1:${server.address().port}/`;
}
