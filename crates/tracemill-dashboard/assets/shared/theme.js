// Colours, which the stylesheet defines for light and for dark.

export const SERIES_COLOURS = 10;
export const darkScheme = matchMedia("(prefers-color-scheme: dark)");

/** @param {string} name A custom property of the stylesheet, without its dashes. */
export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** @param {number} index */
export function seriesColour(index) {
  return colour(`series-${index % SERIES_COLOURS}`);
}
