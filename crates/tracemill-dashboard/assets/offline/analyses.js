// The answers of the routes that compute: frontier, history and best.

import { compareLists, distinct, groups } from "../app/data.js";
import { usualStat, X_NAMES, xMetric } from "../app/metrics.js";
import { convert, measured, positive, priceOf } from "./formulas.js";
import { bySeries, compareSeries, curves, valueAt } from "./pareto.js";
import { latestOn, matching, pointsOf, pricingOf } from "./scope.js";

/**
 * @param {Snapshot} snapshot
 * @param {URLSearchParams} query
 * @returns {import("./pareto.js").Terms}
 */
function termsOf(snapshot, query) {
  const workload = query.get("workload") ?? "";
  const axes = /** @type {Axes} */ ({
    x: query.get("x") ?? (workload === "agentic" ? "normalised-interactivity" : "interactivity"),
    stat: query.get("stat") ?? usualStat(workload),
    y: query.get("y") ?? "throughput",
    tokens: query.get("tokens") ?? "total",
  });
  return { axes, pricing: pricingOf(snapshot, query), quantities: snapshot.overview.quantities };
}

/**
 * @param {Snapshot} snapshot
 * @param {URLSearchParams} query
 * @returns {Answers["frontier"]}
 */
export function frontier(snapshot, query) {
  const terms = termsOf(snapshot, query);
  const all = curves(pointsOf(snapshot, query), terms);
  const placed = all.flatMap((curve) => curve.placed);
  const notable = placed.length > snapshot.max_marks ? placed.filter(({ mark }) => mark.optimal || mark.peak) : placed;
  const kept = new Set(notable.filter((_, index) => index % Math.ceil(notable.length / snapshot.max_marks) === 0));
  const frontiers = all.map(({ series, price, placed, unplaced }) => {
    const marks = placed.filter((each) => kept.has(each)).map(({ mark }) => mark);
    return { series, axes: terms.axes, price, marks, unplaced };
  });
  const points = [...kept].map(({ point }) => point);
  return { axes: terms.axes, tier: terms.pricing.tier, frontiers, points, omitted: placed.length - kept.size };
}

/**
 * @param {Snapshot} snapshot
 * @param {URLSearchParams} query
 * @returns {Answers["history"]}
 */
export function history(snapshot, query) {
  const [terms, held] = [termsOf(snapshot, query), matching(snapshot, query)];
  const changelogs = new Map([...snapshot.runs, ...snapshot.other_runs].map((run) => [run.id, run.changelog]));
  /** @type {Map<string, { series: Series, size: number }>} */
  const drawn = new Map();
  /** @type {Point[]} */
  let before = [];
  const steps = snapshot.dates.toReversed().flatMap((date) => {
    const latest = latestOn(held, date);
    const kept = new Set(latest);
    const changed = [...latest.filter((point) => point.date === date), ...before.filter((point) => !kept.has(point))];
    const changedChips = new Set(changed.map(({ hardware }) => hardware));
    before = latest;
    const candidates = latest.filter(({ hardware }) => changedChips.has(hardware));
    const gone = new Map([...drawn].filter(([, { series }]) => changedChips.has(series.hardware)));
    const moved = curves(candidates, terms).flatMap((curve) => {
      const [key, size] = [JSON.stringify(curve.series), curve.placed.length];
      if (size === 0) return [];
      const sizeBefore = drawn.get(key)?.size;
      drawn.set(key, { series: curve.series, size });
      gone.delete(key);
      const fresh = curve.placed.map(({ point }) => point).filter((point) => point.date === date);
      if (fresh.length === 0 && sizeBefore === size) return [];
      const xs = curve.placed.filter(({ mark }) => mark.optimal).map(({ mark }) => mark.x);
      const runs = distinct(fresh.map(({ run }) => run));
      /** @type {Step} */
      const step = {
        date,
        y: valueAt(curve, terms.axes, Number(query.get("at"))),
        x_range: xs.length > 0 ? [Math.min(...xs), Math.max(...xs)] : null,
        runs,
        images: distinct(fresh.flatMap(({ image }) => image ?? [])),
        changes: runs.flatMap((run) => concerning(changelogs.get(run) ?? [], curve.series.hardware)),
      };
      return [{ series: curve.series, step }];
    });
    gone.forEach((_, key) => drawn.delete(key));
    /** @type {Step} */
    const end = { date, y: null, x_range: null, runs: [], images: [], changes: [] };
    return [...moved, ...[...gone.values()].map(({ series }) => ({ series, step: end }))];
  });
  const histories = groups(steps, ({ series }) => JSON.stringify(series))
    .map((group) => ({ series: group[0].series, steps: group.map(({ step }) => step) }))
    .sort((a, b) => compareSeries(a.series, b.series));
  const room = steps.length > snapshot.max_steps ? Math.ceil(snapshot.max_steps / histories.length) : Infinity;
  const dropped = histories.flatMap((each) => each.steps.splice(0, each.steps.length - room));
  return { axes: terms.axes, tier: terms.pricing.tier, histories, omitted: dropped.length };
}

/**
 * Leaves out the entries for other chips, where that leaves any.
 * @param {Change[]} changelog
 * @param {string} hardware
 */
function concerning(changelog, hardware) {
  const namesChip = (/** @type {string} */ key) => key.includes("*") || key.split("-").includes(hardware);
  const ofChip = changelog.filter((change) => change.config_keys.some(namesChip));
  return ofChip.length > 0 ? ofChip : changelog;
}

/**
 * @param {Snapshot} snapshot
 * @param {URLSearchParams} query
 * @returns {Answers["best"]}
 */
export function best(snapshot, query) {
  const terms = termsOf(snapshot, query);
  const { stat, tokens } = terms.axes;
  const targets = X_NAMES.filter((x) => query.has(x)).map((x) => ({ x, limit: Number(query.get(x)) }));
  const meetsTargets = (/** @type {Point} */ point) =>
    targets.every(({ x, limit }) => {
      const value = positive(point, xMetric(x, stat));
      return value !== null && (terms.quantities[x].higher_is_better ? value >= limit : value <= limit);
    });
  const rates = (/** @type {Point} */ point) => [
    measured("throughput", tokens, point) ?? 0,
    measured("total-throughput", tokens, point) ?? 0,
  ];
  const fasterFirst = (/** @type {Point} */ a, /** @type {Point} */ b) => compareLists(rates(b), rates(a));
  const interpolatedCost = (/** @type {Point[]} */ points) => {
    const [target, another] = targets;
    if (!target || another) return null;
    const axes = /** @type {Axes} */ ({ x: target.x, stat, y: "cost", tokens });
    return curves(points, { ...terms, axes }).map((curve) => valueAt(curve, axes, target.limit))[0] ?? null;
  };

  /** @type {Answers["best"]} */
  const ranking = { choices: [], out_of_reach: [] };
  for (const { series, points } of bySeries(pointsOf(snapshot, query))) {
    const [point] = points.filter(meetsTargets).sort(fasterFirst);
    if (!point) {
      ranking.out_of_reach.push(series);
      continue;
    }
    const value = (/** @type {YName} */ y) =>
      convert(y, measured(y, tokens, point), priceOf(terms.pricing, point.hardware));
    ranking.choices.push({
      series,
      point,
      throughput_per_gpu: value("throughput"),
      dollars_per_million_tokens: value("cost"),
      throughput_per_megawatt: value("throughput-per-mw"),
      interpolated_dollars_per_million_tokens: interpolatedCost(points),
    });
  }
  const cost = (/** @type {Choice} */ choice) => choice.dollars_per_million_tokens ?? Number.MAX_VALUE;
  ranking.choices.sort((a, b) => cost(a) - cost(b) || fasterFirst(a.point, b.point));
  return ranking;
}
