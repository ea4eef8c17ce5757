// Choosing and naming what a chart's axes show.

import { hint } from "../shared/dom.js";
import { select } from "./controls.js";
import { X_NAMES } from "./metrics.js";
import { oneOf } from "./state.js";

/** @type {Record<XName, string>} */
export const X_TITLES = {
  "normalised-interactivity": "Normalised interactivity",
  interactivity: "Interactivity",
  ttft: "Time to first token",
  latency: "End-to-end latency",
};

/** @type {Record<YName, string>} */
export const Y_TITLES = {
  throughput: "Throughput per GPU",
  "total-throughput": "Throughput of the deployment",
  cost: "Cost per million tokens",
  "tokens-per-dollar": "Tokens per dollar",
  "throughput-per-mw": "Throughput per megawatt",
  energy: "Provisioned energy",
  "measured-energy": "Measured energy",
};

/** @type {Record<Tokens, string>} */
const TOKEN_TITLES = { total: "Input and output", input: "Input", output: "Output" };

/**
 * @template {string} Key
 * @param {Record<Key, string>} titles
 */
function keys(titles) {
  return /** @type {Key[]} */ (Object.keys(titles));
}

/**
 * Those of the state, as far as the subject has figures for them.
 * @param {Subject} subject
 * @returns {Axes}
 */
export function chosenAxes(subject) {
  const x = oneOf("x", measuredXs(subject)) ?? subject.axes.x;
  const stats = subject.stats[x];
  return {
    x,
    stat: oneOf("stat", stats) ?? stats.find((stat) => stat === subject.axes.stat) ?? stats[0] ?? subject.axes.stat,
    y: oneOf("y", keys(Y_TITLES)) ?? subject.axes.y,
    tokens: oneOf("tokens", keys(TOKEN_TITLES)) ?? subject.axes.tokens,
  };
}

/** @param {Subject} subject */
export function measuredXs(subject) {
  return X_NAMES.filter((x) => subject.stats[x].length > 0);
}

/**
 * @param {Axes} axes
 * @param {Quantities} quantities
 */
export function axisTitles({ x, stat, y, tokens }, quantities) {
  return {
    x: `${X_TITLES[x]}, ${stat} (${quantities[x].unit})`,
    y: `${Y_TITLES[y]}${tokens === "total" ? "" : `, ${tokens}`} (${quantities[y].unit})`,
  };
}

/** @param {YName} y */
export function needsPrice(y) {
  return y === "cost" || y === "tokens-per-dollar";
}

/** @param {YName} y */
export function needsPower(y) {
  return y === "energy" || y === "throughput-per-mw";
}

/** @param {Overview} overview */
export function chosenTier({ prices }) {
  return oneOf("tier", prices.tiers) ?? prices.tiers[0];
}

/**
 * @param {Overview} overview
 * @param {Subject} subject
 * @param {Axes} axes
 */
export function axisControls(overview, subject, { x, stat, y, tokens }) {
  /** @type {(value: string) => [string, string]} */
  const same = (value) => [value, value];
  /** @type {[string, string][]} */
  const xs = measuredXs(subject).map((name) => [name, X_TITLES[name]]);
  const tier = chosenTier(overview);
  return {
    y: select("Show", "y", y, Object.entries(Y_TITLES)),
    tokens: [
      select("Tokens", "tokens", tokens, Object.entries(TOKEN_TITLES)),
      tokens !== "total" &&
        hint(`A disaggregated point counts only its ${tokens === "input" ? "prefill" : "decode"} GPUs.`),
    ],
    x: select("Against", "x", x, xs, { at: null }),
    stat: select("Statistic", "stat", stat, subject.stats[x].map(same)),
    tier: tier !== undefined && select("Prices", "tier", tier, overview.prices.tiers.map(same)),
  };
}

/**
 * A round x in the middle of the frontiers. It is rounded to the worse side, so that some point meets it as a target.
 * @param {Answers["frontier"]} answer
 * @param {Quantities} quantities
 */
export function typicalX({ axes, frontiers }, quantities) {
  const xs = frontiers.flatMap(({ marks }) => marks.filter(({ optimal }) => optimal).map(({ x }) => x));
  const middle = xs.sort((a, b) => a - b)[Math.floor(xs.length / 2)];
  if (middle === undefined) return null;
  const step = 10 ** (Math.floor(Math.log10(middle)) - 1);
  const round = quantities[axes.x].higher_is_better ? Math.floor : Math.ceil;
  return Number((round(middle / step) * step).toPrecision(2));
}
