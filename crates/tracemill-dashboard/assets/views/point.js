// Everything that is known of one point.

import { chosenTier, X_TITLES } from "../app/axes.js";
import { usualStat, X_NAMES, xMetric } from "../app/metrics.js";
import { cautions, pointBadges, pointName, summaryColumns, withInterval } from "../app/quality.js";
import { FRESH_START, heading, subjectName } from "../app/selection.js";
import { deploymentName } from "../app/series.js";
import { ask, askIfHeld } from "../app/source.js";
import { linkTo, state } from "../app/state.js";
import { card, el, facts, notice, outsideLink, tiles } from "../shared/dom.js";
import { counted, figure, moment, percent, range } from "../shared/format.js";
import { table } from "../shared/table.js";
import { distributions } from "./distributions.js";
import { cacheHits, overTime } from "./over-time.js";
import { timeline } from "./timeline.js";

const STATS = ["mean", "median", "p75", "p90", "p95", "p99"];

/** @param {Overview} overview */
export async function pointView(overview) {
  const { point, run, provenance, detail } = await ask("point", { id: state().get("id") });
  const { model, workload, hardware, framework, precision, spec_method } = point;
  const ofSeries = { model, workload, hardware, framework, precision, spec_method, run: run.id };
  // A frontier places only the points that have its x.
  const [placedBy] = X_NAMES.flatMap((x) =>
    STATS.filter((stat) => (point.metrics[xMetric(x, stat)] ?? 0) > 0).map((stat) => ({ x, stat })),
  );
  const [costs, siblings] = await Promise.all([
    askIfHeld("frontier", { ...ofSeries, ...placedBy, y: "cost", tier: chosenTier(overview) }),
    askIfHeld("points", { ...ofSeries, limit: 500 }),
  ]);
  const ofRun = { ...FRESH_START, model, workload, run: run.id };
  const frontierLink = el("a", { href: linkTo("frontier", ofRun) }, subjectName(point));
  const runLink = el("a", { href: linkTo("run", { id: run.id }) }, run.name ?? run.id);
  const lacking = point.has_detail
    ? "This report had no room for the charts of this point. The server has them."
    : "This point has no charts, because the files of its run were not ingested with it.";
  return [
    heading(
      `${deploymentName(point)}, ${pointName(point)}`,
      [frontierLink, ". From run ", runLink, ` of ${run.date}.`],
      pointBadges(point),
    ),
    doubts(point),
    headline(point, usualStat(workload), costs, overview.quantities),
    detail ? [cacheHits(detail), overTime(detail), distributions(detail), timeline(detail)] : notice("info", lacking),
    card(
      "Latency",
      table(
        "Latency",
        latencyColumns(point, overview.quantities),
        X_NAMES.filter((x) => STATS.some((each) => xMetric(x, each) in point.metrics)),
      ),
    ),
    siblings && otherLevels(point, siblings.items),
    el(
      "div",
      { class: "grid" },
      card(
        "Provenance",
        facts([
          ["point", point.id],
          ["run", run.url ? outsideLink(run.url, run.id) : run.id],
          ["attempt", point.attempt],
          ["started", moment(run.started_at)],
          ["branch", run.branch],
          ["commit", run.commit],
          ["image", point.image],
          ["recipe", point.recipe_fingerprint],
          ["GPUs", point.gpus],
          ...flattened(provenance, ""),
        ]),
      ),
      card("All figures", facts(Object.entries(point.metrics).map(([name, value]) => [name, figure(value)]))),
    ),
  ];
}

/** @param {Point} point */
function doubts(point) {
  const lag =
    point.warnings.find(({ code }) => code === "client_bound")?.message ??
    "The client's own delays distort these figures.";
  const simulation = "Simulated: these figures come from a model of an engine, not from hardware.";
  const faults = [...point.invalid_reasons, ...(point.client_bound ? [lag] : [])];
  const remarks = [...(point.simulated ? [simulation] : []), ...cautions(point)];
  const lines = (/** @type {string[]} */ texts) => texts.map((text) => el("p", {}, text));
  return [faults.length > 0 && notice("bad", lines(faults)), remarks.length > 0 && notice("warn", lines(remarks))];
}

/**
 * @param {Point} point
 * @param {string} stat
 * @param {Answers["frontier"] | null} costs
 * @param {Quantities} quantities
 */
function headline(point, stat, costs, quantities) {
  const note = (/** @type {Interval | null | undefined} */ interval) =>
    interval ? `95%: ${range(interval)}` : "no interval";
  const tile = (/** @type {string} */ label, /** @type {string} */ metric, /** @type {string} */ unit) =>
    metric in point.metrics
      ? [{ label, value: figure(point.metrics[metric]), unit, note: note(point.intervals[metric]) }]
      : [];
  const cost = costs?.frontiers.flatMap(({ marks }) => marks).find((mark) => mark.point === point.id);
  const endings = Object.entries(point.requests ?? {}).filter(([ending, count]) => count || ending === "failed");
  return tiles([
    ...("tput_per_gpu" in point.metrics
      ? tile("Throughput", "tput_per_gpu", "tok/s/GPU")
      : tile("Throughput", "total_tput_tps", "tok/s")),
    ...X_NAMES.flatMap((x) => tile(`${X_TITLES[x]}, ${stat}`, xMetric(x, stat), quantities[x].unit)),
    ...(cost
      ? [{ label: `Cost, ${costs?.tier}`, value: figure(cost.y), unit: "$/M tok", note: note(cost.y_interval) }]
      : []),
    {
      label: "Error rate",
      value: percent(point.error_rate),
      note: endings.map(([ending, count]) => `${figure(count)} ${ending}`).join(", ") || "not reported",
    },
  ]);
}

/**
 * @param {Point} point
 * @param {Quantities} quantities
 * @returns {Column<XName>[]}
 */
function latencyColumns({ metrics, intervals }, quantities) {
  /** @type {(stat: string) => Column<XName>} */
  const column = (stat) => ({
    title: stat,
    numeric: true,
    value: (x) => metrics[xMetric(x, stat)],
    cell: (x) => withInterval(metrics[xMetric(x, stat)], intervals[xMetric(x, stat)]),
  });
  const known = STATS.filter((stat) => X_NAMES.some((x) => xMetric(x, stat) in metrics));
  return [{ title: "Figure", value: (x) => `${X_TITLES[x]} (${quantities[x].unit})` }, ...known.map(column)];
}

/**
 * @param {Point} point
 * @param {Point[]} ofSeries
 */
function otherLevels(point, ofSeries) {
  const rows = ofSeries.filter(({ layout }) => layout === point.layout).map((each) => ({ point: each }));
  return (
    rows.length > 1 &&
    card(
      `This layout at ${counted(rows.length, "level")} of concurrency`,
      table("Concurrencies", summaryColumns(point), rows),
    )
  );
}

/**
 * Names nested values by their path.
 * @param {unknown} value
 * @param {string} path
 * @returns {[string, string][]}
 */
function flattened(value, path) {
  if (value === null || typeof value !== "object") return [[path, String(value ?? "")]];
  if (Array.isArray(value))
    return [[path, value.map((item) => (typeof item === "string" ? item : JSON.stringify(item))).join(", ")]];
  return Object.entries(value).flatMap(([name, member]) => flattened(member, path ? `${path}.${name}` : name));
}
