// What scripts/bundle-explorer.mjs makes of this folder. Import it as `#explorer`.

export const script: string;
export const style: string;
