import { loadExplorer, loadGraphviz } from '#libraries';
import { TopiError } from '../support/errors.ts';
import { scriptLiteral } from '../support/script-literal.ts';
import { dotOf } from './dot.ts';
import type { Drawable, DrawOptions } from './drawable.ts';
import { explore } from './explore.ts';
import { laidOutNodes, MAX_LAID_OUT_NODES } from './picture.ts';

export const DRAWING_FORMATS = ['dot', 'svg', 'html'] as const;
export type DrawingFormat = (typeof DRAWING_FORMATS)[number];

async function svgOf(drawable: Drawable): Promise<string> {
  const nodes = laidOutNodes(drawable);
  if (nodes > MAX_LAID_OUT_NODES) {
    throw new TopiError(
      'limit',
      `${nodes} nodes are past the limit of ${MAX_LAID_OUT_NODES} in a picture; draw a .dot or an .html file instead`,
    );
  }
  const viz = await (await loadGraphviz()).instance();
  const svg = viz.renderString(dotOf(drawable, true), { format: 'svg' });
  // Graphviz makes a tooltip of each internal name.
  return svg.replace(/<title>[^<]*<\/title>\n/g, '');
}

/** One self-contained page. Users' text reaches it only as JSON, which the script shows as text. */
async function htmlOf(drawable: Drawable, options?: DrawOptions): Promise<string> {
  const data = await explore(drawable, options);
  const { script, style } = await loadExplorer();
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Fusion groups</title>
<style>${style}</style>
<body>
<script type="application/json" id="data">${scriptLiteral(data)}</script>
<script>${script}</script>
</html>
`;
}

/** The fusion groups as a picture, or as a page to explore. */
export async function draw(drawable: Drawable, format: DrawingFormat, options?: DrawOptions): Promise<string> {
  if (format === 'dot') return dotOf(drawable, true);
  if (format === 'svg') return svgOf(drawable);
  if (format === 'html') return htmlOf(drawable, options);
  throw new TopiError('usage', `cannot draw as ${format}; the formats are ${DRAWING_FORMATS.join(', ')}`);
}
