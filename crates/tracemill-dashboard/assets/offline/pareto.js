// The points that no other point of their series beats on both axes.

import { compareLists, groups } from "../app/data.js";
import { seriesOf, xMetric } from "../app/metrics.js";
import { convert, measured, positive, priceOf, yInterval } from "./formulas.js";
import { interpolate } from "./spline.js";

/** @typedef {{ axes: Axes, pricing: Pricing, quantities: Quantities }} Terms */
/** @typedef {{ series: Series, price: Price, placed: Placed[], unplaced: number }} Curve */
/** @typedef {{ mark: Mark, x: number, y: number, secondX: number }} Candidate */

/**
 * In the store's order of series.
 * @param {Point[]} points
 */
export function bySeries(points) {
  const all = groups(points, (point) => JSON.stringify(seriesOf(point, point.workload)));
  const named = all.map((points) => ({ series: seriesOf(points[0], points[0].workload), points }));
  return named.sort((a, b) => compareSeries(a.series, b.series));
}

/**
 * @param {Series} a
 * @param {Series} b
 */
export function compareSeries(a, b) {
  const key = (/** @type {Series} */ series) => Object.values(series).map((part) => part ?? "");
  return compareLists(key(a), key(b));
}

/**
 * @param {Point[]} points
 * @param {Terms} terms
 * @returns {Curve[]}
 */
export function curves(points, terms) {
  return bySeries(points).map(({ series, points }) => {
    const { axes } = terms;
    const [price, metric, peakOf] = [
      priceOf(terms.pricing, series.hardware),
      xMetric(axes.x, axes.stat),
      peaks(points),
    ];
    const placed = points.flatMap((point) => {
      const [x, y] = [positive(point, metric), convert(axes.y, measured(axes.y, axes.tokens, point), price)];
      if (x === null || y === null) return [];
      const intervals = { x_interval: point.intervals[metric] ?? null, y_interval: yInterval(axes, point, price) };
      const mark = { point: point.id, x, y, ...intervals, optimal: false, peak: peakOf.get(point) ?? null };
      return [{ series, point, mark }];
    });
    placed.sort((a, b) => a.mark.x - b.mark.x);
    markOptimal(placed, terms);
    return { series, price, placed, unplaced: points.length - placed.length };
  });
}

/**
 * Interpolates the measured figure and converts that. Null outside the frontier.
 * @param {Curve} curve
 * @param {Axes} axes
 * @param {number} x
 */
export function valueAt({ placed, price }, { y, tokens }, x) {
  const optimal = placed.filter(({ mark }) => mark.optimal);
  const knots = optimal.map(({ mark, point }) => ({ x: mark.x, y: measured(y, tokens, point) ?? NaN }));
  return convert(y, interpolate(knots, x), price);
}

/**
 * @param {Placed[]} placed
 * @param {Terms} terms
 */
function markOptimal(placed, { axes, quantities }) {
  // Signs are turned so that more is better on both axes.
  const sign = (/** @type {XName | YName} */ name) => (quantities[name].higher_is_better ? 1 : -1);
  const normalised = (/** @type {Placed} */ { point }) =>
    point.workload === "agentic" ? positive(point, xMetric("normalised-interactivity", axes.stat)) : null;
  const candidates = placed.map((each) => ({
    mark: each.mark,
    x: sign(axes.x) * each.mark.x,
    y: sign(axes.y) * each.mark.y,
    secondX: normalised(each) ?? 0,
  }));
  const swapped = candidates.filter(({ secondX }) => secondX > 0).map((c) => ({ ...c, x: c.secondX, secondX: c.x }));
  const also = new Set(undominated(swapped, false));
  for (const mark of undominated(candidates, sign(axes.y) > 0 && sign(axes.x) < 0)) {
    mark.optimal = swapped.length === 0 || also.has(mark);
  }
}

/**
 * @param {Candidate[]} candidates
 * @param {boolean} keepsEqualY
 */
function undominated(candidates, keepsEqualY) {
  let [bestY, lastX] = [-Infinity, NaN];
  const kept = [];
  for (const { mark, x, y } of candidates.toSorted((a, b) => b.x - a.x || b.y - a.y || b.secondX - a.secondX)) {
    if (x !== lastX && (y > bestY || (keepsEqualY && y === bestY))) {
      kept.push(mark);
      bestY = y;
    }
    lastX = x;
  }
  return kept;
}

/**
 * The point of the highest throughput of each topology that was measured at several concurrencies.
 * @param {Point[]} points
 */
function peaks(points) {
  const rate = (/** @type {Point} */ point) =>
    measured("throughput", "total", point) ?? measured("total-throughput", "total", point) ?? 0;
  const topology = (/** @type {Point} */ p) =>
    JSON.stringify([p.topology, p.gpus, p.disagg, p.is_multinode, p.kv_offload]);
  /** @type {Map<Point, Mark["peak"]>} */
  const peakOf = new Map();
  for (const alike of groups(points.filter(rate), topology)) {
    const best = alike.reduce((a, b) => ((rate(b) - rate(a) || a.conc - b.conc) > 0 ? b : a));
    if (alike.every(({ conc }) => conc === best.conc)) continue;
    peakOf.set(best, alike.some(({ conc }) => conc > best.conc) ? "reached" : "at_last_point");
  }
  return peakOf;
}
