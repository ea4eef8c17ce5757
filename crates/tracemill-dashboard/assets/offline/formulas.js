// A point's value on each axis. Like all of this folder it mirrors the store, and a test holds the two equal.

import { own } from "../app/data.js";
import { yMetric } from "../app/metrics.js";

/**
 * @param {Point} point
 * @param {string} metric
 */
export function positive(point, metric) {
  const value = point.metrics[metric];
  return value !== undefined && value > 0 ? value : null;
}

/**
 * The measured figure that a quantity comes from.
 * @param {YName} y
 * @param {Tokens} tokens
 * @param {Point} point
 */
export function measured(y, tokens, point) {
  if (y === "measured-energy" && point.metrics.power_valid === 0) return null;
  const metric = yMetric(y, tokens);
  if (y !== "total-throughput" || metric in point.metrics) return positive(point, metric);
  // The input and the output rate of a disaggregated point are each over one role's GPUs.
  const perGpu = tokens === "total" || !point.disagg ? positive(point, yMetric("throughput", tokens)) : null;
  return perGpu && point.gpus ? perGpu * point.gpus : null;
}

/**
 * @param {YName} y
 * @param {number | null} source
 * @param {Price} price
 */
export function convert(y, source, price) {
  if (source === null) return null;
  const [dollars, kilowatts] = [price.dollars_per_gpu_hour ?? NaN, price.all_in_kw ?? NaN];
  const value = {
    throughput: source,
    "total-throughput": source,
    "measured-energy": source,
    cost: (dollars * 1e6) / (3600 * source),
    "tokens-per-dollar": (3600 * source) / dollars,
    "throughput-per-mw": (1000 * source) / kilowatts,
    energy: (1000 * kilowatts) / source,
  }[y];
  return Number.isFinite(value) ? value : null;
}

/**
 * @param {Axes} axes
 * @param {Point} point
 * @param {Price} price
 * @returns {Interval | null}
 */
export function yInterval({ y, tokens }, point, price) {
  const interval = point.intervals[yMetric(y, tokens)];
  if (!interval) return null;
  const [a, b] = [convert(y, interval.low, price), convert(y, interval.high, price)];
  return a === null || b === null ? null : { low: Math.min(a, b), high: Math.max(a, b) };
}

/**
 * @param {Pricing} pricing
 * @param {string} hardware
 * @returns {Price}
 */
export function priceOf(pricing, hardware) {
  return own(pricing.by_hardware, hardware) ?? { date: null, dollars_per_gpu_hour: null, all_in_kw: null };
}
