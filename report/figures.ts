/** Three digits and an SI prefix: `1.25 MB`. */
export function withPrefix(value: number, unit: string): string {
  const rounded = Number(value.toPrecision(3));
  const power = Math.min(4, Math.max(0, Math.floor(Math.log10(rounded) / 3)));
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${['', 'k', 'M', 'G', 'T'][power]}${unit}`.trimEnd();
}

/** A grid or a block: `32 x 8`. */
export function extentsText(extents: readonly (number | string)[]): string {
  const shown = extents.slice(0, Math.max(1, extents.findLastIndex((extent) => extent !== 1) + 1));
  return shown.map((extent) => (shown.length > 1 && `${extent}`.includes(' ') ? `(${extent})` : extent)).join(' x ');
}
