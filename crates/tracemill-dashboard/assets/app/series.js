// The name and the look of each series, and the legend.

import { el } from "../shared/dom.js";
import { SERIES_COLOURS } from "../shared/theme.js";
import { distinct } from "./data.js";
import { state, toggle } from "./state.js";

/** @typedef {{ colour: number, symbol: keyof typeof SHAPES, dash: string, hollow: boolean }} Look */

/** plotly.js's names, each with its outline for the legend. The last is kept for unofficial runs. */
const SHAPES = {
  circle: "M4,0A4,4 0 1,1 0,-4A4,4 0 0,1 4,0Z",
  square: "M-3.6,-3.6H3.6V3.6H-3.6Z",
  diamond: "M0,-5L5,0L0,5L-5,0Z",
  "triangle-up": "M-5,3H5L0,-5Z",
  "triangle-down": "M-5,-3H5L0,5Z",
  cross: "M-1.6,-5H1.6V-1.6H5V1.6H1.6V5H-1.6V1.6H-5V-1.6H-1.6Z",
  "triangle-right": "M-3,-5V5L5,0Z",
  hourglass: "M4,4H-4L4,-4H-4Z",
  star: "M0,-6L1.5,-2L5.7,-1.9L2.4,0.8L3.5,4.9L0,2.5L-3.5,4.9L-2.4,0.8L-5.7,-1.9L-1.5,-2Z",
};
const DASHES = ["none", "6px,4px", "7px,2px,2px,2px", "11px,3px"];
const DOTS = "2px,2px";
/** With more series than this, a colour stands for a chip. */
const MOST_WITH_OWN_COLOUR = 7;

/**
 * `b200` is written `B200`.
 * @param {string} hardware
 */
export function chipName(hardware) {
  return /^[a-z]{1,3}\d+[a-z]*$/.test(hardware) ? hardware.toUpperCase() : hardware;
}

/** @param {Names} names */
export function deploymentName({ hardware, framework, precision, spec_method }) {
  const parts = [chipName(hardware), framework, precision, spec_method];
  return parts.filter((part) => part !== "unknown" && part !== "none").join(" · ") || "Unlabelled server";
}

/** @param {Series} series */
export function seriesName(series) {
  const notes = [
    series.simulated && "simulated",
    series.unofficial_run !== null && `unofficial ${series.unofficial_run}`,
  ];
  return deploymentName(series) + (notes.some(Boolean) ? ` (${notes.filter(Boolean).join(", ")})` : "");
}

/**
 * A series keeps its look whatever is filtered out, unless one chip is left, whose series then get a colour each. The
 * first overlay has the colours of its official twins.
 * @param {Series[]} ofSubject
 * @returns {(series: Series) => Look}
 */
export function looks(ofSubject) {
  const [chip, anotherChip] = state().getAll("hardware");
  const isNarrowed = chip !== undefined && anotherChip === undefined && ofSubject.length > MOST_WITH_OWN_COLOUR;
  const all = isNarrowed ? ofSubject.filter(({ hardware }) => hardware === chip) : ofSubject;
  const indexBy = (/** @type {(series: Series) => string} */ key) => {
    const known = distinct(all.map(key));
    return (/** @type {Series} */ series) => Math.max(0, known.indexOf(key(series)));
  };
  const hasFew = distinct(all.map(deploymentName)).length <= MOST_WITH_OWN_COLOUR;
  const hasOneChip = distinct(all.map(({ hardware }) => hardware)).length === 1;
  const colour = indexBy(hasFew || hasOneChip ? deploymentName : ({ hardware }) => hardware);
  const shape = indexBy(hasFew ? deploymentName : ({ framework }) => framework);
  const dash = indexBy((series) => (hasFew ? "" : `${series.precision} ${series.spec_method}`));
  const shapes = /** @type {Look["symbol"][]} */ (Object.keys(SHAPES).slice(0, -1));

  const overlays = state().getAll("overlay");
  return (series) => ({
    colour: (colour(series) + Math.max(0, overlays.indexOf(series.unofficial_run ?? ""))) % SERIES_COLOURS,
    symbol: (series.unofficial_run === null && shapes[shape(series) % shapes.length]) || "star",
    dash: (series.unofficial_run === null && DASHES[dash(series) % DASHES.length]) || DOTS,
    hollow: series.simulated,
  });
}

/** @param {Look} look */
export function swatch({ colour, symbol, dash, hollow }) {
  const svg = (/** @type {string} */ tag, /** @type {Record<string, string>} */ attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
    return node;
  };
  const stroke = `var(--series-${colour})`;
  const image = svg("svg", {
    class: "swatch",
    width: "34",
    height: "14",
    viewBox: "-17 -7 34 14",
    "aria-hidden": "true",
  });
  image.append(
    svg("path", { d: "M-17,0H17", stroke, "stroke-width": "2", "stroke-dasharray": dash }),
    svg("path", { d: SHAPES[symbol], stroke, "stroke-width": "1.2", fill: hollow ? "var(--surface)" : stroke }),
  );
  return image;
}

/** @param {Series} series */
export function isShown(series) {
  return !state().getAll("hide").includes(seriesName(series));
}

/**
 * Pressing an entry hides its series, and pointing at it dims the others.
 * @param {Series[]} all
 * @param {(series: Series) => Look} lookOf
 * @param {HTMLElement} chart Whose traces have the name of their series as their `legendgroup`.
 */
export function legend(all, lookOf, chart) {
  const emphasise = (/** @type {string | null} */ name) => {
    const { data } = /** @type {{ data?: Trace[] }} */ (chart);
    const opacity = data?.map(({ legendgroup }) => (name === null || legendgroup === name ? 1 : 0.12));
    if (opacity?.length) void Plotly.restyle(chart, /** @type {object} */ ({ opacity }));
  };
  const entry = (/** @type {Series} */ series) => {
    const name = seriesName(series);
    const attributes = { id: `hide:${name}`, type: "button", "aria-pressed": String(isShown(series)) };
    const events = { click: () => toggle("hide", name), mouseenter: () => emphasise(isShown(series) ? name : null) };
    return el("button", { ...attributes, ...events }, swatch(lookOf(series)), name);
  };
  const attributes = { class: "legend-list", role: "group", "aria-label": "Series shown" };
  return el("div", { ...attributes, mouseleave: () => emphasise(null) }, all.map(entry));
}
