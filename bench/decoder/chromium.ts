import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { preview } from 'vite';
import type { Artifact } from '../../index.ts';
import type { Laps } from './generate.ts';

/** A page needs these for threads, and for a fine clock. */
const ISOLATED = { 'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp' };

/** Serves a build beside wllama and its GGUF file, and has a page race them. Gives the browser's version too. */
export async function raceInChromium(
  artifact: Artifact<'wasm'>,
  gguf: Uint8Array,
  { executablePath, threads, laps }: { executablePath: string; threads: number; laps: number },
): Promise<{ version: string; times: Record<string, Laps> }> {
  const root = mkdtempSync(join(tmpdir(), 'topi-bench-'));
  await artifact.write(join(root, 'build'));
  writeFileSync(join(root, 'model.gguf'), gguf);
  writeFileSync(join(root, 'index.html'), '<!doctype html><title>Decoders</title>');
  for (const file of ['page.js', 'generate.js']) cpSync(new URL(file, import.meta.url), join(root, file));
  cpSync(new URL('../../../bench/node_modules/@wllama/wllama/esm', import.meta.url), join(root, 'wllama'), {
    recursive: true,
  });
  const server = await preview({
    root,
    configFile: false,
    build: { outDir: '.' },
    logLevel: 'error',
    preview: { port: 0, headers: ISOLATED },
  });
  try {
    const browser = await chromium.launch({ executablePath });
    const page = await browser.newPage();
    await page.goto(server.resolvedUrls?.local[0] as string);
    const times = await page
      .evaluate<Record<string, Laps>>(`import('./page.js').then((page) => page.raceInPage(${threads}, ${laps}))`)
      .finally(() => browser.close());
    return { version: browser.version(), times };
  } finally {
    await server.close();
    rmSync(root, { recursive: true });
  }
}
