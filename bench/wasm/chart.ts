import type { Timing } from './race.ts';

const COLOURS = ['#1f6feb', '#e0823d', '#8b949e', '#57ab5a', '#b083f0'];
const [LABEL_WIDTH, PLOT_WIDTH, BAR, GAP, TOP] = [130, 480, 13, 12, 56];

const escaped = (text: string): string => text.replaceAll(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
const label = (x: number, y: number, text: string, anchor = 'start'): string =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${escaped(text)}</text>`;

/** A bar for each runtime in each case. A bar's length is its time over the slowest's in that case. */
export function chart(title: string, figures: Readonly<Record<string, Readonly<Record<string, Timing>>>>): string {
  const runtimes = [...new Set(Object.values(figures).flatMap((timings) => Object.keys(timings)))];
  const colourOf = (runtime: string): string => COLOURS[runtimes.indexOf(runtime) % COLOURS.length];
  const parts = runtimes.flatMap((runtime, i) => [
    `<rect x="${LABEL_WIDTH + 110 * i}" y="29" width="11" height="11" fill="${colourOf(runtime)}"/>`,
    label(LABEL_WIDTH + 110 * i + 16, 39, runtime),
  ]);
  let y = TOP;
  for (const [name, timings] of Object.entries(figures)) {
    const slowest = Math.max(...Object.values(timings).map(({ ms }) => ms));
    parts.push(label(LABEL_WIDTH - 10, y + (BAR * Object.keys(timings).length) / 2 + 4, name, 'end'));
    for (const [runtime, { ms }] of Object.entries(timings)) {
      const width = Math.round((PLOT_WIDTH * ms) / slowest);
      parts.push(
        `<rect x="${LABEL_WIDTH}" y="${y}" width="${width}" height="${BAR - 2}" fill="${colourOf(runtime)}"/>`,
      );
      parts.push(label(LABEL_WIDTH + width + 5, y + BAR - 3, `${ms.toPrecision(3)} ms`));
      y += BAR;
    }
    y += GAP;
  }
  const size = `width="${LABEL_WIDTH + PLOT_WIDTH + 70}" height="${y}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="12">`,
    `<title>${escaped(title)}</title>`,
    `<rect ${size} fill="white"/>`,
    label(LABEL_WIDTH, 18, title),
    ...parts,
    '</svg>\n',
  ].join('\n');
}
