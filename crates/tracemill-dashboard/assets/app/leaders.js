// Keeps a crowded chart readable by showing only one series of each chip.

import { flag } from "./controls.js";
import { groups } from "./data.js";
import { deploymentName } from "./series.js";
import { oneOf } from "./state.js";

/** With more series than this, a chart starts with the leaders only. */
const CROWDED = 16;

/**
 * An overlaid series stays, with the official one to compare it to. A simulated series never displaces a measured one.
 * @template {{ series: Series }} Item
 * @param {Item[]} all
 * @param {string} title Of the checkbox.
 * @param {(item: Item) => number} merit
 */
export function leaders(all, title, merit) {
  const overlaid = new Set(all.flatMap(({ series }) => (series.unofficial_run === null ? [] : deploymentName(series))));
  const official = all.filter(({ series }) => series.unofficial_run === null);
  const rivals = groups(official, ({ series }) => JSON.stringify([series.hardware, series.simulated]));
  const best = new Set([
    ...rivals.map((group) => group.reduce((a, b) => (merit(b) > merit(a) ? b : a))),
    ...all.filter(({ series }) => overlaid.has(deploymentName(series))),
  ]);
  const choice = oneOf("one_per_chip", ["true", "false"]);
  const isOn = choice ? choice === "true" : all.length > CROWDED && rivals.length > 1;
  const label = `${title} (${best.size} of ${all.length})`;
  return {
    kept: isOn ? all.filter((item) => best.has(item)) : all,
    control: best.size < all.length && flag(label, "one_per_chip", isOn),
  };
}

/**
 * Turns a value so that more is better.
 * @param {number} value
 * @param {XName | YName} name
 * @param {Quantities} quantities
 */
function goodness(value, name, quantities) {
  return quantities[name].higher_is_better ? value : 1 / value;
}

/**
 * The area that a frontier's points dominate, which needs no range of x that all series share.
 * @param {Frontier} frontier
 * @param {Quantities} quantities
 */
export function dominatedArea({ marks, axes }, quantities) {
  const corners = marks
    .filter(({ optimal }) => optimal)
    .map(({ x, y }) => ({ x: goodness(x, axes.x, quantities), y: goodness(y, axes.y, quantities) }))
    .sort((a, b) => a.x - b.x);
  return corners.reduce((area, { x, y }, index) => area + (x - (corners[index - 1]?.x ?? 0)) * y, 0);
}
